"""`load`, `resume` and `report`: a folder of any kind of work, finished or interrupted."""

import itertools
from pathlib import Path
from typing import Any

from hftd.errors import InputError, StorageError
from hftd.fitting.command import provenance
from hftd.fitting.fit_result import FitResult
from hftd.fitting.jobs import EVALUATION, FIT
from hftd.fitting.off_policy.evaluation import Evaluation
from hftd.paper import reproduce
from hftd.results import Result
from hftd.simulate import compare, run, sweep
from hftd.storage.files import locked, require_unused, write_atomically
from hftd.storage.folders import Folder
from hftd.storage.jobs import JobKind, Resources
from hftd.types import PathLike, Progress

KINDS: tuple[JobKind[Any], ...] = (
    run.JOB,
    compare.JOB,
    sweep.JOB,
    reproduce.JOB,
    FIT.job,
    EVALUATION.job,
)
REPORT_FOLDER = "hftd-report"


def load(folder: PathLike) -> Any:
    """Read a stored result. Nothing is computed or written.

    Args:
        folder: The `out` of a finished `run`, `compare`, `sweep`, `reproduce`, `fit` or
            `evaluate`, or the result of a study.

    Returns:
        What that call returned, such as a `RunResult`, or a `FitResult` with its model.

    Raises:
        StorageError: The work is unfinished, or a file is missing or damaged.

    Examples:
        >>> first = hftd.run(out="first")
        >>> hftd.load("first").error == first.error
        True
    """
    stored = Folder.open(Path(folder))
    return _kind_of(stored).load(stored)


def resume(
    folder: PathLike,
    *,
    threads: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Finish whatever was interrupted in a folder. A finished folder is only read.

    Args:
        folder: The `out` of an earlier call.
        threads: At most this many threads; by default, one per core.
        ray: For a sweep or live agents, the address of a Ray cluster, or "local" to start one.
        progress: Called with how much is done, and of how much.

    Returns:
        What the uninterrupted call would have returned.

    Raises:
        StorageError: The input has changed since the checkpoint, or the folder is in use.

    Examples:
        >>> def interrupt(done, total):
        ...     raise KeyboardInterrupt
        >>> try:
        ...     hftd.sweep(grid={"seed": [1, 2, 3]}, out="seeds", progress=interrupt)
        ... except KeyboardInterrupt:
        ...     print("stopped")
        stopped
        >>> len(hftd.resume("seeds").points)
        3
    """
    resources = Resources(threads, progress, ray)
    stored = Folder.open(Path(folder))
    kind: JobKind[Result] = _kind_of(stored)
    if stored.finished:
        return kind.load(stored)
    with locked(stored.path):
        # Another process may have finished it in the meantime.
        return kind.finish(Folder.open(stored.path), resources)


def report(folder: PathLike | Result, out: PathLike | None = None) -> Path:
    """Write one HTML page that needs nothing else, and the figures as PNG and PDF.

    Args:
        folder: The result of `run`, `compare`, `sweep`, `reproduce`, `fit`, `evaluate` or a
            study, or the folder that it is stored in.
        out: A new folder to write into. Without it, a stored result's own folder, or else a new
            one called hftd-report, with a number if that name is taken.

    Returns:
        The path of the page.

    Examples:
        >>> result = hftd.run(out="first")
        >>> hftd.report("first").as_posix()
        'first/report.html'
        >>> hftd.report(result).as_posix()
        'hftd-report/report.html'
    """
    from hftd.reports.page import PAGE

    if isinstance(folder, Result):
        result = folder
        stored = None
        place = Path(out) if out else _unused_report_folder()
    else:
        stored = Folder.open(Path(folder))
        result = _kind_of(stored).load(stored)
        place = Path(out or folder)
    checksummed: dict[str, str] = {}
    if stored and place.resolve() == stored.path.resolve():
        checksummed = stored.files or {}
    else:
        require_unused(place)
    for name, data in _report_files(result).items():
        if name not in checksummed or not (place / name).exists():
            write_atomically(place / name, data)
    return place / PAGE


def _report_files(result: Result) -> dict[str, bytes]:
    from hftd.reports.page import evaluation_report_files, fit_report_files, report_files

    if isinstance(result, FitResult):
        return fit_report_files(result.to_dict(), provenance(result.origin, result.options))
    if isinstance(result, Evaluation):
        source = provenance(result.origin, result.options, EVALUATION.name)
        return evaluation_report_files(result.to_dict(), source)
    for kind in KINDS:
        if type(result) is kind.result:
            return report_files(kind.name, result.to_dict())
    raise InputError(f"There is no report for this {type(result).__name__}. Use its to_dict().")


def _unused_report_folder() -> Path:
    numbered = (Path(f"{REPORT_FOLDER}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([Path(REPORT_FOLDER)], numbered)
    return next(path for path in candidates if not path.exists())


def _kind_of(folder: Folder) -> JobKind[Any]:
    for kind in KINDS:
        if kind.name == folder.kind:
            return kind
    raise StorageError(f"{folder.path} holds work of the unknown kind '{folder.kind}'.")
