"""`fit`: one value model from the logs of many sites, all in this process."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from threadpoolctl import threadpool_limits

from hftd.core.errors import InputError, StorageError
from hftd.core.machine import available_threads
from hftd.core.settings import PathLike, toml_bytes
from hftd.core.types import Json, Progress
from hftd.fitting.coordinator import coordinate
from hftd.fitting.local_sites import LocalSites
from hftd.fitting.model import Model
from hftd.fitting.results import FitResult
from hftd.fitting.site import Site
from hftd.logs.options import FitOptions
from hftd.logs.reading import read_logs
from hftd.logs.sources import Data, Source, is_path, named_sources
from hftd.runs.fit_options import FitKeywords, fit_options
from hftd.runs.jobs import JobKind, Resources
from hftd.storage.files import csv_bytes
from hftd.storage.folders import Folder


def fit(
    data: Data = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[FitKeywords],
) -> FitResult:
    """`data` is a path or a Polars or pandas frame, a list of them, or a mapping from site names.

    Keywords override the TOML file `config`, which may also name the data.
    """
    settings, configured = fit_options(config, options)
    sources = named_sources(configured if data is None else data)
    paths = {name: str(Path(s).resolve()) if is_path(s) else None for name, s in sources.items()}
    in_memory = replace(JOB, perform=lambda _, resources: _fit(sources, settings, resources))
    return in_memory.start(
        {"options": settings.as_json(), "data": paths}, out, Resources(threads, progress)
    )


def _fit(sources: dict[str, Source], options: FitOptions, resources: Resources) -> FitResult:
    logs, warnings = read_logs(sources, options)
    # One BLAS thread keeps every sum in one order, whatever the number of cores.
    with threadpool_limits(1), ThreadPoolExecutor(resources.threads or available_threads()) as pool:
        sites = LocalSites([Site(log, options) for log in logs], pool)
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
        (n, value, result.coefficient_se.get(n)) for n, value in result.coefficients.items()
    ]
    sites = [site.to_dict() for site in result.sites]
    return {
        **result.model.files(),
        "config.toml": toml_bytes(result.options),
        "coefficients.csv": csv_bytes(["feature", "coefficient", "standard_error"], coefficients),
        "sites.csv": csv_bytes(list(sites[0]), [list(site.values()) for site in sites]),
    }


def _stored(folder: Folder) -> Json:
    return {**folder.result(), "model": Model.stored_in(folder)}


JOB = JobKind("fit", FitResult, _perform, _files, _stored)
