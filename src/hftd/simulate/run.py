"""`run`: train one method on one federation."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from hftd.environments.workers import Workers
from hftd.errors import InputError
from hftd.results.simulations.frames import curve_columns, curve_rows
from hftd.results.simulations.run import RunResult
from hftd.runtime.threads import one_blas_thread
from hftd.settings.table import toml_bytes
from hftd.simulate.config import ConfigSource, checked_config, config_values
from hftd.simulate.posing import posed_problem
from hftd.storage.files import npz_bytes
from hftd.storage.jobs import JobKind, Resources
from hftd.text.escaping import csv_bytes
from hftd.types import Json, PathLike, Progress


def run(
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    threads: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Train one method on one simulated federation.

    Args:
        config: A TOML file, or a mapping like one. Without it, `hftd` trains on the gridworld.
        overrides: Values for dotted keys, such as "training.rounds".
        out: A new folder for the results, from which the work can also be resumed.
        threads: At most this many threads; by default, one per core. The result is the same.
        ray: For live Gymnasium agents, the address of a Ray cluster to step them on, or "local"
            to start one. The result is the same.
        progress: Called with how much is done, and of how much.

    Returns:
        The models, and their errors against the target.

    Raises:
        DivergenceError: Training diverged.

    Examples:
        >>> result = hftd.run({"environment": {"kind": "garnet"}}, {"training.rounds": 500})
        >>> result.updates
        50000
        >>> result = hftd.run({"problem": "control"})
        >>> round(result.policy_value / result.target_policy_value, 1)
        1.0
    """
    settings = checked_config(config_values(config, overrides))
    if ray and not settings.environment.is_live:
        raise InputError(
            "Ray speeds up a run only if it steps Gymnasium environments. Leave it out, or set "
            "'environment.live' to true for those."
        )
    return JOB.start(settings.as_json(), out, Resources(threads, progress, ray))


def _perform(job: Json, resources: Resources) -> RunResult:
    from hftd.simulate.training import simulate

    config = checked_config(job)
    address = resources.ray if config.environment.steps_in_python else None
    cluster: AbstractContextManager[Workers | None] = nullcontext()
    if address:
        from hftd.runtime.ray_cluster import connected

        cluster = connected(address, resources.threads)
    with one_blas_thread(), cluster as workers:
        federation = config.environment.federation(workers)
        if resources.ray and federation.live and not address:
            federation = federation.warned(
                "A compiled simulator runs on this machine's cores, so Ray was not used. For "
                "Gymnasium's own Mountain Car, set 'environment.compiled' to false."
            )
        checkpoint = resources.checkpoint
        problem = posed_problem(config, federation)
        return simulate(config, problem, checkpoint, resources.threads, resources.progress)


def _files(result: RunResult) -> dict[str, bytes]:
    from hftd.reports.page import figure_files
    from hftd.reports.simulations import plots

    columns = list(dict.fromkeys(("round", "error", "error_se", *curve_columns([result.curve]))))
    names = ("theta", "target", "iterates", "agent_errors", "agent_models", "local_targets")
    arrays = {name: array for name in names if (array := getattr(result, name)) is not None}
    return {
        "config.toml": toml_bytes(result.config),
        "curve.csv": csv_bytes(columns, curve_rows(result.curve, columns)),
        "model.npz": npz_bytes(arrays),
        **figure_files(plot for plot in plots.run(result) if plot.name == "error"),
    }


JOB = JobKind("run", RunResult, _perform, _files)
