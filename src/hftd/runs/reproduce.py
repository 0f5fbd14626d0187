"""`reproduce`: the paper's experiments, two of our own, and a test of the paper's claims."""

import itertools

from hftd.analysis.constants import constants
from hftd.analysis.prediction import NoPredictionError, Prediction
from hftd.analysis.rounds import settling_point
from hftd.analysis.system import AFFORDABLE, System
from hftd.core.errors import DivergenceError, InputError
from hftd.core.settings import PathLike
from hftd.core.types import Json, Progress
from hftd.methods.schedule import Schedule, recorded_rounds
from hftd.runs.analyze import trained_system
from hftd.runs.claims import verdicts
from hftd.runs.config import Config, checked_config, overridden
from hftd.runs.jobs import JobKind, Resources
from hftd.runs.points import simulate_points
from hftd.runs.problem import Federations, make_problem
from hftd.runs.results import Reproduction
from hftd.storage.files import csv_bytes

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
    """With `out`, the figures and a report are written there."""
    job = {"seed": seed, "repeats": repeats}
    if checked_config(job).repeats < 2:
        raise InputError("Bands and verdicts need at least 2 repeats.")
    return JOB.start(job, out, Resources(threads, progress))


def _experiments(job: Json) -> dict[tuple[str, str, str], Config]:
    """Keyed by figure, panel and line."""
    changes: dict[tuple[str, str, str], Json] = {}
    for (kind, (_, rounds)), sampling in itertools.product(TASKS.items(), ("iid", "markov")):
        task = {"environment.kind": kind, "training.rounds": rounds, "training.sampling": sampling}
        for panel, lines in PANELS.items():
            for label, change in lines.items():
                changes[f"{kind}-{sampling}", panel, label] = MIDDLE | task | change
    for method in ("hftd", "fedtd"):
        changes["averaging", "", method] = UNEQUAL | {"training.method": method}
    for (label, change), agents in itertools.product(SPEED_UP.items(), SPEED_UP_AGENTS):
        task = {"environment.kind": "garnet", "environment.agents": agents, "training.rounds": 3000}
        changes["speed-up", label, str(agents)] = task | change
    return {key: checked_config(overridden(job, change)) for key, change in changes.items()}


def _perform(job: Json, resources: Resources) -> Reproduction:
    experiments, federations = _experiments(job), Federations(most=20)
    names = {
        key: config.model_dump_json(serialize_as_any=True) for key, config in experiments.items()
    }
    distinct = {names[key]: config for key, config in experiments.items()}
    outcomes = simulate_points(list(distinct.values()), resources, federations)
    lines, tasks, middle = {}, [], checked_config(overridden(job, MIDDLE)).training
    for (name, config), outcome in zip(distinct.items(), outcomes, strict=True):
        if "diverged" in outcome:
            raise DivergenceError(outcome["diverged"])
        problem = make_problem(federations.get(config.environment), config.training)
        system = trained_system(problem)
        lines[name] = {"curve": outcome["curve"], **_foresight(system, problem.schedule)}
        environment, training = config.environment, config.training
        like_middle = training.model_copy(update={"rounds": middle.rounds}) == middle
        if like_middle and environment.agents == MIDDLE["environment.agents"]:
            found = constants(system)
            measured = {
                "dissimilarity": found.dissimilarity,
                "kappa2": found.kappa2,
                "lambda": found.lambda_,
            }
            tasks.append({"task": environment.kind, **measured, "value_map": outcome["value_map"]})

    tree: Json = {}
    for (figure, panel, label), name in names.items():
        tree.setdefault(figure, {}).setdefault(panel, []).append({"label": label, **lines[name]})
    speed_up = [
        {
            "method": method,
            "agents": int(line["label"]),
            "error": line["curve"]["error"][-1],
            "error_se": line["curve"]["error_se"][-1],
            "predicted": line["prediction"]["error"][-1],
        }
        for method, points in tree.pop("speed-up").items()
        for line in points
    ]
    titles = {
        f"{k}-{s}": f"{name}, {s} sampling"
        for k, (name, _) in TASKS.items()
        for s in ("iid", "markov")
    }
    titles["averaging"] = "HFTD against plain averaging (Garnet; 2 agents take 60 steps, 8 take 2)"
    figures = [
        {"name": name, "title": titles[name], "panels": panels} for name, panels in tree.items()
    ]
    return Reproduction(
        verdicts=verdicts(tree),
        figures=figures,
        speed_up=speed_up,
        tasks=tasks,
        warnings=[],
        config=job,
    )


def _foresight(system: System, schedule: Schedule) -> Json:
    miss = settling_point(system, schedule) - system.target
    fields = {"limit_error": float(miss @ system.metric @ miss), "prediction": None}
    try:
        prediction, marks = (
            Prediction(system, schedule, AFFORDABLE / 5),
            recorded_rounds(schedule.rounds, 80),
        )
    except NoPredictionError:
        return fields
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
