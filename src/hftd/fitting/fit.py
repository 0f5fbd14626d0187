"""`fit`: one value model from the logs of many sites, all in this process."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

# SciPy has a BLAS of its own, whose threads can only be limited once it is loaded.
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_limits

from hftd.errors import InputError, StorageError
from hftd.fitting import stored
from hftd.fitting.coordinator import coordinate
from hftd.fitting.fit_result import FitResult, fit_result, with_account
from hftd.fitting.keywords import FitKeywords
from hftd.fitting.options import FitOptions, fit_options
from hftd.fitting.site import Site
from hftd.fitting.whole_names import with_whole_names
from hftd.logs.reading import read_logs
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Data, Source, is_path, named_sources
from hftd.protocol.local_sites import LocalSites
from hftd.storage.jobs import JobKind, Resources
from hftd.threads import available_threads
from hftd.types import Json, PathLike, Progress

ROWS_WORTH_THREADS = 5_000


def fit(
    data: Data = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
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
    settings, configured = fit_options(config, options)
    sources = named_sources(configured if data is None else data)
    paths = {
        name: str(Path(source).resolve()) if is_path(source) else None
        for name, source in sources.items()
    }
    job = {"options": settings.as_json(), "data": paths}
    # A data frame is not part of the stored job, so the sources are handed over as they are.
    with_sources = replace(JOB, perform=partial(_fit, sources, settings))
    return with_sources.start(job, out, Resources(threads, progress))


def log_format(options: FitOptions) -> LogFormat:
    return LogFormat(options, options.state_columns, options, shrinks_levels=bool(options.ridge))


def _fit(
    sources: dict[str, Source], options: FitOptions, job: Json, resources: Resources
) -> FitResult:
    options, (logs, account) = with_whole_names(
        options, lambda own: read_logs(sources, log_format(own))
    )
    threads = resources.threads or available_threads()
    if sum(log.rows for log in logs) <= ROWS_WORTH_THREADS * len(logs):
        threads = 1
    sites = LocalSites({log.name: Site.holding(log) for log in logs}, threads)
    # One BLAS thread keeps every sum in one order, whatever the number of cores.
    with threadpool_limits(1):
        findings = coordinate(sites, options, resources.checkpoint, resources.progress)
    return fit_result(findings, job, **with_account(findings, account))


def _perform(job: Json, resources: Resources) -> FitResult:
    if "study" in job:
        raise InputError("This is a study's result. Go on with it by `hftd study serve`.")
    if None in job["data"].values():
        raise StorageError("This fit read a data frame, which is not stored. Call hftd.fit again.")
    return _fit(job["data"], FitOptions.checked(job["options"]), job, resources)


JOB = JobKind(stored.KIND, FitResult, _perform, stored.files, stored.fields_in, stored.Job)
