"""`run`: train one method on one federation."""

import itertools
from collections.abc import Mapping
from typing import Any

from hftd.core.settings import PathLike, toml_bytes
from hftd.core.types import Json, Progress
from hftd.runs.config import ConfigSource, checked_config, config_values
from hftd.runs.jobs import JobKind, Resources
from hftd.runs.results import RunResult
from hftd.storage.files import csv_bytes, npz_bytes


def run(
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """`config` is a TOML file or a mapping like one. `overrides` has dotted keys."""
    settings = checked_config(config_values(config, overrides))
    return JOB.start(settings.as_json(), out, Resources(threads, progress))


def _perform(job: Json, resources: Resources) -> RunResult:
    from hftd.runs.simulate import simulate

    config = checked_config(job)
    federation = config.environment.federation()
    return simulate(config, federation, resources.checkpoint, resources.threads, resources.progress)


def _files(result: RunResult) -> dict[str, bytes]:
    from hftd.reports.figures import figure_files

    curve = result.curve
    rows = itertools.zip_longest(curve.round, curve.error, curve.error_se or [])
    target = {} if result.target is None else {"target": result.target}
    return {
        "config.toml": toml_bytes(result.config),
        "curve.csv": csv_bytes(["round", "error", "error_se"], rows),
        "model.npz": npz_bytes({"theta": result.theta, **target}),
        **figure_files("run", result.to_dict(), only="error"),
    }


JOB = JobKind("run", RunResult, _perform, _files)
