"""`reproduce`: the paper's experiments, two of our own, and a test of the paper's claims."""

import itertools

from hftd.errors import DivergenceError, InputError
from hftd.methods.fedtd import FEDTD
from hftd.methods.hftd import HFTD
from hftd.methods.schedule import Schedule, recorded_rounds
from hftd.paper.claims import SAMPLINGS, verdicts
from hftd.paper.results import Reproduction
from hftd.simulate.analyze import trained_system
from hftd.simulate.config import Config, checked_config, overridden
from hftd.simulate.points import simulate_points
from hftd.simulate.problem import Federations, make_problem
from hftd.storage.jobs import JobKind, Resources
from hftd.text import csv_bytes
from hftd.theory.constants import constants
from hftd.theory.prediction import NoPredictionError, Prediction
from hftd.theory.rounds import settling_point
from hftd.theory.system import AFFORDABLE, System
from hftd.threads import one_blas_thread
from hftd.types import Json, PathLike, Progress

TASKS = {"gridworld": ("Gridworld", 2000), "mountain-car": ("Mountain Car", 50_000)}
MIDDLE: Json = {
    "environment.agents": 10,
    "training.step_size": 0.1,
    "training.local_steps": {"low": 15, "high": 45},
}
PANELS: dict[str, dict[str, Json]] = {
    "Step size": {f"α = {step}": {"training.step_size": step} for step in (0.05, 0.1, 0.2)},
    "Mean local steps": {
        f"K = {mean}": {"training.local_steps": {"low": mean // 2, "high": 3 * mean // 2}}
        for mean in (10, 30, 50)
    },
    "Agents": {f"N = {agents}": {"environment.agents": agents} for agents in (1, 3, 10)},
}
UNEQUAL = {
    "environment.kind": "garnet",
    "environment.heterogeneity": 1.0,
    "training.rounds": 3000,
    "training.step_size": 0.005,
    "training.local_steps": [2] * 8 + [60] * 2,
}
SPEED_UP: dict[str, Json] = {
    "hftd, α = 0.02": {"training.step_size": 0.02},
    "hftd-cv, auto, averaged": {
        "training.method": "hftd-cv",
        "training.step_size": "auto",
        "training.average": True,
    },
}
SPEED_UP_AGENTS = (1, 4, 16, 64, 256)


def reproduce(
    out: PathLike | None = None,
    *,
    repeats: int = 20,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Run the paper's experiments, and test its claims. It takes a minute or two.

    Args:
        out: A new folder for the figures and a report, from which the work can also be resumed.
        repeats: The runs behind each curve, at least 2.
        seed: Decides the environments and the samples.
        threads: At most this many threads; by default, one per core.
        progress: Called with how many experiments are done, and of how many.

    Returns:
        The curves, and a verdict on each claim.

    Examples:
        >>> len(hftd.reproduce(repeats=2).verdicts)
        6
    """
    job = {"seed": seed, "repeats": repeats}
    if checked_config(job).repeats < 2:
        raise InputError("Bands and verdicts need at least 2 repeats.")
    return JOB.start(job, out, Resources(threads, progress))


def _experiments(job: Json) -> dict[tuple[str, str, str], Config]:
    """Keyed by figure, panel and line."""
    changes: dict[tuple[str, str, str], Json] = {}
    for (kind, (_, rounds)), sampling in itertools.product(TASKS.items(), SAMPLINGS):
        task = {"environment.kind": kind, "training.rounds": rounds, "training.sampling": sampling}
        for panel, lines in PANELS.items():
            for label, change in lines.items():
                changes[f"{kind}-{sampling}", panel, label] = MIDDLE | task | change
    for method in (HFTD.name, FEDTD.name):
        changes["averaging", "", method] = UNEQUAL | {"training.method": method}
    for (label, change), agents in itertools.product(SPEED_UP.items(), SPEED_UP_AGENTS):
        task = {"environment.kind": "garnet", "environment.agents": agents, "training.rounds": 3000}
        changes["speed-up", label, str(agents)] = task | change
    return {key: checked_config(overridden(job, change)) for key, change in changes.items()}


@one_blas_thread()
def _perform(job: Json, resources: Resources) -> Reproduction:
    experiments = _experiments(job)
    federations = Federations(most=20)
    # Panels share their middle line, which is run once.
    distinct = {_identity(config): config for config in experiments.values()}
    outcomes = simulate_points(list(distinct.values()), resources, federations)
    lines = {}
    tasks = []
    for (identity, config), outcome in zip(distinct.items(), outcomes, strict=True):
        if "diverged" in outcome:
            raise DivergenceError(outcome["diverged"])
        problem = make_problem(federations.get(config.environment), config.training)
        system = trained_system(problem)
        lines[identity] = {"curve": outcome["curve"], **_predictions(system, problem.schedule)}
        if _is_middle(config, job):
            tasks.append(_task(config, system, outcome))

    panels_by_figure: Json = {}
    for (figure, panel, label), config in experiments.items():
        own_lines = panels_by_figure.setdefault(figure, {}).setdefault(panel, [])
        own_lines.append({"label": label, **lines[_identity(config)]})
    speed_up = _speed_up(panels_by_figure.pop("speed-up"))
    figures = [
        {"name": name, "title": _title(name), "panels": panels}
        for name, panels in panels_by_figure.items()
    ]
    return Reproduction(
        verdicts=verdicts(panels_by_figure),
        figures=figures,
        speed_up=speed_up,
        tasks=tasks,
        warnings=[],
        config=job,
    )


def _identity(config: Config) -> str:
    return config.model_dump_json(serialize_as_any=True)


def _is_middle(config: Config, job: Json) -> bool:
    """Whether this is a task's middle line under iid sampling."""
    middle = checked_config(overridden(job, MIDDLE))
    training = config.training.model_copy(update={"rounds": middle.training.rounds})
    return training == middle.training and config.environment.agents == middle.environment.agents


def _task(config: Config, system: System, outcome: Json) -> Json:
    found = constants(system)
    return {
        "task": config.environment.kind,
        "dissimilarity": found.dissimilarity,
        "kappa2": found.kappa2,
        "lambda": found.lambda_,
        "value_map": outcome["value_map"],
    }


def _speed_up(lines_by_method: Json) -> list[Json]:
    return [
        {
            "method": method,
            "agents": int(line["label"]),
            "error": line["curve"]["error"][-1],
            "error_se": line["curve"]["error_se"][-1],
            "predicted": line["prediction"]["error"][-1],
        }
        for method, lines in lines_by_method.items()
        for line in lines
    ]


def _title(figure: str) -> str:
    if figure == "averaging":
        return "HFTD against plain averaging (Garnet; 2 agents take 60 steps, 8 take 2)"
    kind, _, sampling = figure.rpartition("-")
    return f"{TASKS[kind][0]}, {sampling} sampling"


def _predictions(system: System, schedule: Schedule) -> Json:
    miss = settling_point(system, schedule) - system.target
    fields = {"limit_error": float(miss @ system.metric @ miss), "prediction": None}
    try:
        prediction = Prediction(system, schedule, AFFORDABLE / 5)
    except NoPredictionError:
        return fields
    marks = recorded_rounds(schedule.rounds, 80)
    curve = {"round": marks.tolist(), "error": prediction.errors(marks).tolist()}
    return fields | {"prediction": curve | {"exact": not prediction.approximations}}


def _files(result: Reproduction) -> dict[str, bytes]:
    from hftd.reports.page import report_files

    rows = [
        (verdict.claim, verdict.holds, " ".join(verdict.evidence)) for verdict in result.verdicts
    ]
    table = csv_bytes(["claim", "holds", "evidence"], rows)
    return {"verdicts.csv": table, **report_files("reproduce", result.to_dict())}


JOB = JobKind("reproduce", Reproduction, _perform, _files)
