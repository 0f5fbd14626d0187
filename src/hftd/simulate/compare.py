"""`compare`: several methods on the same federation, with the same samples."""

from collections.abc import Mapping, Sequence
from typing import Any

from hftd.errors import InputError, TooCostlyError
from hftd.methods.catalogue import BUILT_IN
from hftd.results import Result
from hftd.settings import toml_bytes
from hftd.simulate.analyze import limit_of_run
from hftd.simulate.config import Config, ConfigSource, checked_config, config_values, overridden
from hftd.simulate.points import simulate_points
from hftd.simulate.problem import Federations
from hftd.simulate.results import Curve
from hftd.storage.jobs import JobKind, Resources
from hftd.text import csv_bytes
from hftd.theory.system import federation_system
from hftd.types import Json, PathLike, Progress

DEFAULT_REPEATS = 20


class MethodResult(Result):
    """One method of a comparison. If it diverged, its figures are None.

    Attributes:
        method: Its name.
        diverged: Whether a repeat diverged.
        step_size: Its first step size.
        error: The final parameter error, as the mean over the repeats.
        error_se: The standard error of that mean.
        value_error: The final value error.
        times_limit: The error as a multiple of the statistical limit.
        transitions: The transitions drawn in one repeat.
        bytes_sent: What one repeat sends, both ways.
        curve: The parameter error by round.

    Examples:
        >>> (row,) = hftd.compare(methods=["hftd"], step_sizes={"hftd": 50.0}).methods
        >>> row.diverged, row.error
        (True, None)
    """

    method: str
    diverged: bool = False
    step_size: float | None = None
    error: float | None = None
    error_se: float | None = None
    value_error: float | None = None
    times_limit: float | None = None
    transitions: float | None = None
    bytes_sent: int | None = None
    curve: Curve | None = None


class Comparison(Result):
    """What `compare` returns.

    Attributes:
        methods: One row per method, in the order asked for.
        statistical_limit: The least error of any method with these transitions, if affordable.
        warnings: Those of each run, after its method's name.
        config: The configuration that the methods share.

    Examples:
        >>> comparison = hftd.compare(methods=["hftd", "local"])
        >>> min(comparison.methods, key=lambda row: row.error).method
        'hftd'
    """

    methods: list[MethodResult]
    statistical_limit: float | None
    warnings: list[str]
    config: Json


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
        methods: The names of the methods; by default, all built-in ones.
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
    usable = [method.name for method in BUILT_IN if not (method.solves and base.training.trace)]
    names = list(dict.fromkeys(methods or usable))
    own_steps = dict(step_sizes or {})
    if strangers := own_steps.keys() - set(names):
        raise InputError(f"A step size is given for '{min(strangers)}', which is not compared.")
    job = {
        "config": base.as_json(),
        "step_sizes": {name: own_steps.get(name, base.training.step_size) for name in names},
    }
    _configs(job)  # A mistake should show before a folder is made.
    return JOB.start(job, out, Resources(threads, progress))


def _configs(job: Json) -> list[Config]:
    changes = [
        {"training.method": name, "training.step_size": step_size}
        for name, step_size in job["step_sizes"].items()
    ]
    return [checked_config(overridden(job["config"], change)) for change in changes]


def _perform(job: Json, resources: Resources) -> Comparison:
    configs = _configs(job)
    federations = Federations()
    federation = federations.get(configs[0].environment)
    schedule = configs[0].training.schedule(federation.agents)
    warnings = []
    try:
        limit = limit_of_run(federation_system(federation, schedule.sampling), schedule)
    except TooCostlyError as error:
        limit = None
        warnings.append(f"The statistical limit is left out. {error}")
    rows = []
    outcomes = simulate_points(configs, resources, federations)
    for config, outcome in zip(configs, outcomes, strict=True):
        name = config.training.method
        if "diverged" in outcome:
            warnings.append(f"{name}: {outcome['diverged']}")
            rows.append(MethodResult(method=name, diverged=True))
            continue
        warnings += [f"{name}: {text}" for text in outcome["warnings"]]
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


def _files(result: Comparison) -> dict[str, bytes]:
    from hftd.reports.figures import figure_files

    columns = [name for name in MethodResult.model_fields if name != "curve"]
    rows = [[getattr(method, name) for name in columns] for method in result.methods]
    return {
        "config.toml": toml_bytes(result.config),
        "comparison.csv": csv_bytes(columns, rows),
        **figure_files("compare", result.to_dict()),
    }


JOB = JobKind("compare", Comparison, _perform, _files)
