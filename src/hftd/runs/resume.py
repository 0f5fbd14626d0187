"""`resume`: finish whatever was interrupted in a folder."""

import importlib
from pathlib import Path

from hftd.core.errors import StorageError
from hftd.core.results import Result
from hftd.core.settings import PathLike
from hftd.core.types import Progress
from hftd.runs.jobs import JobKind, Resources
from hftd.storage.files import locked
from hftd.storage.folders import Folder

KINDS = ("run", "compare", "sweep", "reproduce", "fit")


def resume(
    folder: PathLike,
    *,
    threads: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Returns what the uninterrupted call would have. A finished folder is only read."""
    with locked(Path(folder)):
        stored = Folder.open(Path(folder))
        if stored.kind not in KINDS:
            raise StorageError(f"{folder} holds work of the unknown kind '{stored.kind}'.")
        kind: JobKind[Result] = importlib.import_module(f"hftd.runs.{stored.kind}").JOB
        return kind.finish(stored, Resources(threads, progress, ray))
