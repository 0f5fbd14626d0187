"""`fit`: one value model from the logs of many sites, all in this process."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from threadpoolctl import threadpool_limits

from hftd.errors import InputError, StorageError
from hftd.fitting.coordinator import coordinate
from hftd.fitting.keywords import FitKeywords
from hftd.fitting.model import Model
from hftd.fitting.options import FitOptions, fit_options
from hftd.fitting.results import FitResult, SiteResult
from hftd.fitting.site import Site
from hftd.logs.reading import read_logs
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Data, Source, is_path, named_sources
from hftd.protocol.local_sites import LocalSites
from hftd.settings import toml_bytes
from hftd.storage.folders import Folder
from hftd.storage.jobs import JobKind, Resources
from hftd.text import csv_bytes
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
        **options: The options of a fit. It needs `reward`, `gamma`, some `features`, and either
            `ends` or `terminal`.

    Returns:
        The start value, the coefficients and the sites, with standard errors, and the model.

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
    with_sources = replace(JOB, perform=lambda _, resources: _fit(sources, settings, resources))
    return with_sources.start(job, out, Resources(threads, progress))


def log_format(options: FitOptions) -> LogFormat:
    return LogFormat(episodes=options, states=options.state_columns, reading=options)


def _fit(sources: dict[str, Source], options: FitOptions, resources: Resources) -> FitResult:
    logs, warnings = read_logs(sources, log_format(options))
    threads = resources.threads or available_threads()
    if sum(log.rows for log in logs) <= ROWS_WORTH_THREADS * len(logs):
        threads = 1
    sites = LocalSites({log.name: Site.holding(log) for log in logs}, threads)
    # One BLAS thread keeps every sum in one order, whatever the number of cores.
    with threadpool_limits(1):
        result = coordinate(sites, options, resources.checkpoint, resources.progress)
    return result.model_copy(update={"warnings": warnings + result.warnings})


def _perform(job: Json, resources: Resources) -> FitResult:
    if "study" in job:
        raise InputError("This is a study's result. Go on with it by `hftd study serve`.")
    if None in job["data"].values():
        raise StorageError("This fit read a data frame, which is not stored. Call hftd.fit again.")
    return _fit(job["data"], FitOptions.checked(job["options"]), resources)


def _files(result: FitResult) -> dict[str, bytes]:
    coefficients = [
        (name, value, result.coefficient_se.get(name))
        for name, value in result.coefficients.items()
    ]
    sites = [list(site.to_dict().values()) for site in result.sites]
    return {
        **result.model.files(),
        "config.toml": toml_bytes(result.options),
        "coefficients.csv": csv_bytes(["feature", "coefficient", "standard_error"], coefficients),
        "sites.csv": csv_bytes(list(SiteResult.model_fields), sites),
    }


def _stored(folder: Folder) -> Json:
    return {**folder.result(), "model": Model.stored_in(folder)}


JOB = JobKind("fit", FitResult, _perform, _files, _stored)
