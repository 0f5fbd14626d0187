"""Work that can be stored in a folder and resumed from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from hftd.core.errors import InputError
from hftd.core.results import Result
from hftd.core.settings import PathLike
from hftd.core.types import Json, Progress
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.folders import Folder, new_folder

Outcome = TypeVar("Outcome", bound=Result)


@dataclass(frozen=True)
class Resources:
    """What a job may use. None of it changes the result."""

    threads: int | None = None
    progress: Progress | None = None
    ray: str | None = None
    checkpoint: Checkpoint = Checkpoint()  # noqa: RUF009

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads is {self.threads}, but it must be at least 1.")


@dataclass(frozen=True)
class JobKind(Generic[Outcome]):
    """`files` gives what is stored beside the result's JSON, and `stored` reads it all back."""

    name: str
    result: type[Outcome]
    perform: Callable[[Json, Resources], Outcome]
    files: Callable[[Outcome], dict[str, bytes]]
    stored: Callable[[Folder], Json] = Folder.result

    def start(self, job: Json, out: PathLike | None, resources: Resources) -> Outcome:
        if out is None:
            return self.perform(job, resources)
        with new_folder(Path(out), self.name, job) as folder:
            return self.finish(folder, resources)

    def finish(self, folder: Folder, resources: Resources) -> Outcome:
        if folder.files is not None:
            return self.result.model_validate(self.stored(folder))
        outcome = self.perform(folder.job, replace(resources, checkpoint=folder.checkpoint))
        folder.finish(outcome.to_dict(), self.files(outcome))
        return outcome
