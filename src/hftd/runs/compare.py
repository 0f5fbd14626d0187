"""`compare`: several methods on the same federation, with the same samples."""

from collections.abc import Mapping, Sequence
from typing import Any

from hftd.analysis.system import linear_system
from hftd.core.errors import InputError, TooCostlyError
from hftd.core.settings import PathLike, toml_bytes
from hftd.core.types import Json, Progress
from hftd.runs.analyze import limit_of_run
from hftd.runs.config import Config, ConfigSource, checked_config, config_values, overridden
from hftd.runs.jobs import JobKind, Resources
from hftd.runs.points import simulate_points
from hftd.runs.problem import Federations
from hftd.runs.results import Comparison, MethodResult
from hftd.storage.files import csv_bytes

METHODS = ("hftd-cv", "hftd", "fedtd", "scafflsa", "fedhsa", "lstd", "local", "central")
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
    """All methods by default, with 20 repeats. `step_sizes` gives some of them their own step."""
    base = checked_config({"repeats": DEFAULT_REPEATS, **config_values(config, overrides)})
    usable = [name for name in METHODS if name != "lstd" or base.training.trace == 0]
    names, steps = list(dict.fromkeys(methods or usable)), dict(step_sizes or {})
    if strangers := steps.keys() - set(names):
        raise InputError(f"A step size is given for '{min(strangers)}', which is not compared.")
    job = {
        "config": base.as_json(),
        "step_sizes": {name: steps.get(name, base.training.step_size) for name in names},
    }
    _configs(job)
    return JOB.start(job, out, Resources(threads, progress))


def _configs(job: Json) -> list[Config]:
    return [
        checked_config(
            overridden(job["config"], {"training.method": name, "training.step_size": step})
        )
        for name, step in job["step_sizes"].items()
    ]


def _perform(job: Json, resources: Resources) -> Comparison:
    configs, federations, limit = _configs(job), Federations(), None
    federation, training = federations.get(configs[0].environment), configs[0].training
    schedule, warnings = training.schedule(federation.agents), []
    try:
        limit = limit_of_run(linear_system(federation, training.sampling), schedule)
    except TooCostlyError as error:
        warnings.append(f"The statistical limit is left out. {error}")
    rows = []
    for config, outcome in zip(
        configs, simulate_points(configs, resources, federations), strict=True
    ):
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
