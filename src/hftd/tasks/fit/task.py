"""`fit`: one value model from the logs of many sites."""

from typing import Unpack

from hftd.inference.fitted import fit_model
from hftd.inference.pooling import Pooled
from hftd.inference.sandwich import PublishedErrors
from hftd.logs.sources import Data, named_sources
from hftd.options.fit import FitOptions
from hftd.options.keywords import FitKeywords
from hftd.results.fit.result import FitResult
from hftd.storage.jobs import Resources
from hftd.tasks.configuration import fit_options
from hftd.tasks.fit.assembly import fit_result
from hftd.tasks.fit.estimates import estimate_fit
from hftd.tasks.fit.holdout import shared_fit
from hftd.tasks.log_task import LogTask, Outcome
from hftd.types import PathLike, Progress


def fit(
    data: Data = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[FitKeywords],
) -> FitResult:
    """Learn one value model from the episode logs of many sites.

    Args:
        data: A path or a Polars or pandas frame, a list of them, or a mapping from site names to
            them. Without it, the data that `config` names.
        config: A TOML file with options. Keywords override it.
        out: A new folder for the results, from which the work can also be resumed.
        threads: At most this many threads; by default, one per core. The result is the same.
        memory: About how much the rows may take, in bytes or like "2GB". Beyond that they go to
            disk. By default, half of what the process may use. The result is the same.
        ray: The address of a Ray cluster to hold the rows, or "local" to start one.
        progress: Called with how much is done, and of how much.
        **options: The options of a fit. It needs `reward` or `rate`, `gamma`, some `features`,
            and either `ends` or `terminal`.

    Returns:
        What happened and what the model expects, overall and by site and group, with standard
        errors; the coefficients; and the model.

    Raises:
        InputError: An option or the data cannot be used. The message says where and why.
        DivergenceError: TD is unstable on these data, or the given step size is too large.

    Examples:
        >>> import polars as pl
        >>> north = pl.DataFrame({"stay": [1, 1], "ward": ["a", "b"], "cost": [2, 6]})
        >>> south = pl.DataFrame({"stay": [1], "ward": ["b"], "cost": [10]})
        >>> result = hftd.fit(
        ...     {"north": north, "south": south},
        ...     episode="stay", reward="cost", features=["ward"], gamma=1, ends="terminal",
        ... )
        >>> {name: round(value, 1) for name, value in result.coefficients.items()}
        {'intercept': 10.0, 'ward=b': -2.0}
    """
    settings, configured = fit_options(config, options, FitOptions)
    sources = named_sources(configured if data is None else data)
    return FIT.start(sources, settings, out, Resources(threads, progress, ray, memory))


def _coordinate(pooled: Pooled, progress: Progress) -> Outcome[FitResult]:
    logged = fit_model(pooled, progress)
    estimates = estimate_fit(pooled, logged, shared_fit(pooled, logged))
    return Outcome(
        result=fit_result(estimates),
        shared_result=lambda: fit_result(estimates.without_sites),
        published_errors=lambda: PublishedErrors(pooled.solver.inverse(pooled.equations)),
    )


FIT = LogTask(FitOptions, FitResult, _coordinate)
