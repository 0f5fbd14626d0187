"""`compare`: several methods on the same federation, with the same samples."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from hftd.errors import InputError, TooCostlyError, listing
from hftd.methods.algorithm import Algorithm
from hftd.methods.catalogue import BUILT_IN, MADE_FOR_EQUAL_STEPS
from hftd.methods.schedule import Schedule
from hftd.results.simulations import frames
from hftd.results.simulations.comparison import Comparison, MethodResult
from hftd.runtime.threads import one_blas_thread
from hftd.settings.table import toml_bytes
from hftd.simulate.analyze import limit_of_run
from hftd.simulate.config import Config, ConfigSource, checked_config, config_values, overridden
from hftd.simulate.points import simulate_points
from hftd.simulate.problem import Federations, require_sampling
from hftd.storage.jobs import JobKind, Resources
from hftd.text.escaping import csv_bytes
from hftd.theory.system import federation_system, own_solutions
from hftd.types import Json, PathLike, Progress
from hftd.user_code.files import anchored

DEFAULT_REPEATS = 20


def compare(
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    methods: Sequence[str] | None = None,
    step_sizes: Mapping[str, float | str] | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Train several methods on the same federation and the same samples.

    Args:
        config: A TOML file, or a mapping like one. `repeats` is 20 unless it says otherwise.
        overrides: Values for dotted keys, such as "training.rounds".
        methods: Their names, or `file.py:name` for your own; by default, all built-in ones.
        step_sizes: Step sizes of their own, for some of the methods.
        out: A new folder for the results, from which the work can also be resumed.
        threads: At most this many threads; by default, one per core.
        progress: Called with how much is done, and of how much.

    Returns:
        Each method's errors and costs. A method that diverges is marked so, and raises nothing.

    Examples:
        >>> comparison = hftd.compare(methods=["hftd", "fedtd"], step_sizes={"fedtd": 0.1})
        >>> [(row.method, row.step_size) for row in comparison.methods]
        [('hftd', 0.05), ('fedtd', 0.1)]
    """
    base = checked_config({"repeats": DEFAULT_REPEATS, **config_values(config, overrides)})
    usable = [line.name for line in BUILT_IN if _can_run(line, base)]
    names = list(dict.fromkeys(map(str, methods or usable)))
    own_steps = dict(step_sizes or {})
    if strangers := own_steps.keys() - set(names):
        raise InputError(f"A step size is given for '{min(strangers)}', which is not compared.")
    job = {
        "config": base.as_json(),
        "step_sizes": {name: own_steps.get(name, base.training.step_size) for name in names},
        "references": {name: anchored(name, Path.cwd()) for name in names},
    }
    _configs(job)  # A mistake should show before a folder is made.
    return JOB.start(job, out, Resources(threads, progress))


def _can_run(method: Algorithm, config: Config) -> bool:
    has_no_traces = method.solves or (method.centralised and config.environment.is_live)
    return not (has_no_traces and config.training.trace)


def _configs(job: Json) -> list[Config]:
    references = job.get("references", {})
    changes = [
        {"training.method": references.get(name, name), "training.step_size": step_size}
        for name, step_size in job["step_sizes"].items()
    ]
    return [checked_config(overridden(job["config"], change)) for change in changes]


@one_blas_thread()
def _perform(job: Json, resources: Resources) -> Comparison:
    configs = _configs(job)
    federations = Federations()
    federation = federations.get(configs[0].environment)
    schedule = configs[0].training.schedule(federation.agents, federation.features.size)
    require_sampling(federation, schedule.sampling)
    warnings = [*federation.warnings, *_unfair_to(job["step_sizes"], schedule)]
    try:
        system = federation_system(federation, federation.noise_follows(schedule.sampling))
        limit = limit_of_run(system, schedule)
    except TooCostlyError as error:
        limit = None
        warnings.append(f"The statistical limit is left out. {error}")
    own_targets = None
    with suppress(TooCostlyError):
        own_targets = own_solutions(federation, schedule.trace)
    rows = []
    outcomes = simulate_points(configs, resources, federations, own_targets=own_targets)
    for name, config, outcome in zip(job["step_sizes"], configs, outcomes, strict=True):
        if "diverged" in outcome:
            warnings.append(f"{name}: {outcome['diverged']}")
            rows.append(MethodResult(method=name, diverged=True))
            continue
        own_warnings = [text for text in outcome["warnings"] if text not in federation.warnings]
        warnings += [f"{name}: {text}" for text in own_warnings]
        derived = {
            "method": name,
            "error_se": (outcome["curve"]["error_se"] or [None])[-1],
            "times_limit": outcome["error"] / limit if limit else None,
            "transitions": outcome["updates"] / config.repeats,
        }
        rows.append(MethodResult.model_validate(outcome | derived))
    return Comparison(
        methods=rows, statistical_limit=limit, warnings=warnings, config=job["config"]
    )


def _unfair_to(names: Sequence[str], schedule: Schedule) -> list[str]:
    """A warning, if methods are compared in a setting that they were not made for."""
    out_of_place = [name for name in names if name in MADE_FOR_EQUAL_STEPS]
    steps = schedule.local_steps.mean
    if not out_of_place or steps.min() == steps.max():
        return []
    return [
        f"{listing(out_of_place)}: Made for equal local steps, which these agents do not take. "
        "For a fair verdict, also compare with one number as 'training.local_steps'."
    ]


def _files(result: Comparison) -> dict[str, bytes]:
    from hftd.reports.page import figure_files
    from hftd.reports.simulations import plots

    columns = [name for name in MethodResult.model_fields if name != "curve"]
    rows = [[getattr(line, name) for name in columns] for line in result.methods]
    points = [
        (line.method, *row) for line in result.methods for row in frames.curve_rows(line.curve)
    ]
    return {
        "config.toml": toml_bytes(result.config),
        "comparison.csv": csv_bytes(columns, rows),
        "curves.csv": csv_bytes(["method", *frames.CURVE_COLUMNS], points),
        **figure_files(plots.compare(result)),
    }


class _ComparisonJob(BaseModel, defer_build=True, strict=True):
    config: Json
    step_sizes: Json = Field(min_length=1)
    references: dict[str, str] = {}


JOB = JobKind("compare", Comparison, _perform, _files, job_shape=_ComparisonJob)
