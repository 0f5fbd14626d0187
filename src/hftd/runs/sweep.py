"""`sweep`: a grid over configuration keys."""

import io
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from hftd.core import limits
from hftd.core.errors import InputError, listing
from hftd.core.settings import PathLike, plain, toml_bytes
from hftd.core.types import Json, Progress
from hftd.runs.config import Config, ConfigSource, checked_config, config_values, overridden
from hftd.runs.jobs import JobKind, Resources
from hftd.runs.points import simulate_points
from hftd.runs.results import Sweep, SweepPoint

MOST_CURVES = 64


def sweep(
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Run every combination of `grid`, and of the configuration's `[sweep]` table.

    `ray` is the address of a Ray cluster, or "local" to start one.
    """
    values = config_values(config, overrides)
    configured = values.pop("sweep", {})
    axes = (configured if isinstance(configured, dict) else {}) | plain(grid or {})
    if not axes:
        raise InputError(
            "There is nothing to sweep. Give a grid, like training.step_size=0.01,0.1."
        )
    for key, choices in axes.items():
        if not isinstance(choices, list) or not choices:
            raise InputError(f"The sweep over '{key}' needs a list of values.")
    count = math.prod(len(choices) for choices in axes.values())
    limits.check("points", count, limits.SWEEP_POINTS, "Sweep fewer values.")
    # Overriding here makes paths absolute while the working folder is still known.
    if "environment.path" in axes:
        paths = [overridden({}, {"environment.path": path}) for path in axes["environment.path"]]
        axes["environment.path"] = [path["environment"]["path"] for path in paths]
    job = {"config": values, "grid": axes}
    _points(job)
    return JOB.start(job, out, Resources(threads, progress, ray))


def _points(job: Json) -> tuple[list[Json], list[Config]]:
    grid = job["grid"]
    settings = [
        dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
    ]
    return settings, [checked_config(overridden(job["config"], point)) for point in settings]


def _perform(job: Json, resources: Resources) -> Sweep:
    settings, configs = _points(job)
    left_out = ("value_map",) if len(configs) <= MOST_CURVES else ("value_map", "curve")
    # Points that share an environment run one after the other, so that it is made once.
    order = sorted(range(len(configs)), key=lambda i: configs[i].environment.model_dump_json())
    found = simulate_points([configs[i] for i in order], resources, left_out=left_out)
    outcomes = [
        outcome for _, outcome in sorted(zip(order, found, strict=True), key=lambda x: x[0])
    ]
    points = [
        SweepPoint.model_validate({**outcome, "settings": point, "diverged": "diverged" in outcome})
        for point, outcome in zip(settings, outcomes, strict=True)
    ]
    warnings = list(dict.fromkeys(text for o in outcomes for text in o.get("warnings", [])))
    if diverged := [str(point.settings) for point in points if point.diverged]:
        warnings.append(f"These points diverged and have no errors: {listing(diverged, 4)}.")
    config = {"version": 1, "repeats": 1, **job["config"], "sweep": job["grid"]}
    return Sweep(keys=list(job["grid"]), points=points, warnings=warnings, config=config)


def _files(result: Sweep) -> dict[str, bytes]:
    table = io.BytesIO()
    result.table().write_parquet(table)
    return {"config.toml": toml_bytes(result.config), "sweep.parquet": table.getvalue()}


JOB = JobKind("sweep", Sweep, _perform, _files)
