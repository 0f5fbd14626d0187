"""`load` and `resume`: a folder of any kind of work, finished or interrupted."""

from pathlib import Path
from typing import Any

from hftd.errors import StorageError
from hftd.fitting import fit
from hftd.paper import reproduce
from hftd.results import Result
from hftd.simulate import compare, run, sweep
from hftd.storage.files import locked
from hftd.storage.folders import Folder
from hftd.storage.jobs import JobKind, Resources
from hftd.types import PathLike, Progress

KINDS: tuple[JobKind[Any], ...] = (run.JOB, compare.JOB, sweep.JOB, reproduce.JOB, fit.JOB)


def load(folder: PathLike) -> Any:
    """Read a stored result. Nothing is computed or written.

    Args:
        folder: The `out` of a finished `run`, `compare`, `sweep`, `reproduce` or `fit`, or the
            result of a study.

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
        ray: For a sweep, the address of a Ray cluster, or "local" to start one.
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


def _kind_of(folder: Folder) -> JobKind[Any]:
    for kind in KINDS:
        if kind.name == folder.kind:
            return kind
    raise StorageError(f"{folder.path} holds work of the unknown kind '{folder.kind}'.")
