"""`load`, `resume` and `report`: a folder of any kind of work, finished or interrupted."""

import itertools
from pathlib import Path
from typing import Any

from hftd.display.summary import Summarised
from hftd.errors import InputError, StorageError
from hftd.paper import reproduce
from hftd.results.evaluation.result import Evaluation
from hftd.results.fit.result import FitResult
from hftd.results.learning.result import Learning
from hftd.simulate import compare, run, sweep
from hftd.storage.files import locked, require_unused, write_atomically
from hftd.storage.folders import Folder
from hftd.storage.jobs import JobKind, Resources
from hftd.tasks.catalogue import LOG_TASKS
from hftd.types import PathLike, Progress
from hftd.types.result import Result

KINDS: tuple[JobKind[Any], ...] = (
    run.JOB,
    compare.JOB,
    sweep.JOB,
    reproduce.JOB,
    *(task.job for task in LOG_TASKS.values()),
)
REPORT_FOLDER = "hftd-report"


def load(folder: PathLike) -> Any:
    """Read a stored result. Nothing is computed or written.

    Args:
        folder: The `out` of a finished `run`, `compare`, `sweep`, `reproduce`, `fit`,
            `evaluate` or `learn`, or the result of a study.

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
    memory: int | str | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Summarised:
    """Finish whatever was interrupted in a folder. A finished folder is only read.

    Args:
        folder: The `out` of an earlier call.
        threads: At most this many threads; by default, one per core.
        memory: For work on logs, about how much their rows may take, in bytes or like "2GB".
        ray: The address of a Ray cluster, or "local" to start one.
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
    resources = Resources(threads, progress, ray, memory)
    stored = Folder.open(Path(folder))
    kind: JobKind[Summarised] = _kind_of(stored)
    if stored.finished:
        return kind.load(stored)
    with locked(stored.path):
        # Another process may have finished it in the meantime.
        return kind.finish(Folder.open(stored.path), resources)


def report(folder: PathLike | Result, out: PathLike | None = None) -> Path:
    """Write one HTML page that needs nothing else, and the figures as PNG and PDF.

    Args:
        folder: The result of `run`, `compare`, `sweep`, `reproduce`, `fit`, `evaluate`,
            `learn` or a study, or the folder that it is stored in.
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
    from hftd.reports.evaluation import evaluation_report
    from hftd.reports.fit.page import fit_report
    from hftd.reports.learning import learning_report
    from hftd.reports.simulations.page import Simulated, simulation_report

    if isinstance(result, FitResult):
        return fit_report(result)
    if isinstance(result, Learning):
        return learning_report(result)
    if isinstance(result, Evaluation):
        return evaluation_report(result)
    if isinstance(result, Simulated):
        return simulation_report(result)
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
