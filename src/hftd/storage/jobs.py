"""Work that can be stored in a folder and resumed from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from hftd.errors import InputError
from hftd.runtime.memory import bytes_allowed
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.folders import MANIFEST, Folder, damaged, new_folder
from hftd.types import Json, PathLike, Progress
from hftd.types.result import Result

Outcome = TypeVar("Outcome", bound=Result)


@dataclass(frozen=True)
class Resources:
    """What a job may use. None of it changes the result."""

    threads: int | None = None
    progress: Progress | None = None
    ray: str | None = None
    memory: int | str | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads is {self.threads}, but it must be at least 1.")
        if self.memory is not None:
            bytes_allowed(self.memory)


@dataclass(frozen=True)
class JobKind(Generic[Outcome]):
    """One kind of work.

    Attributes:
        name: What manifests call it.
        result: The class of its result.
        perform: Does the work that a manifest's job describes.
        files: Gives what is stored beside the result's JSON.
        stored: Reads the result's fields back from a finished folder.
        job_shape: The type of a job, as far as `perform` does not check it.
    """

    name: str
    result: type[Outcome]
    perform: Callable[[Json, Resources], Outcome]
    files: Callable[[Outcome], dict[str, bytes]]
    stored: Callable[[Folder], Json] = Folder.result
    job_shape: Any = Json

    def start(self, job: Json, out: PathLike | None, resources: Resources) -> Outcome:
        if out is None:
            return self.perform(job, resources)
        with new_folder(Path(out), self.name, job) as folder:
            return self.finish(folder, resources)

    def finish(self, folder: Folder, resources: Resources) -> Outcome:
        """The caller holds the folder's lock."""
        if folder.finished:
            return self.load(folder)
        folder.require_job(self.job_shape)
        outcome = self.perform(folder.job, replace(resources, checkpoint=folder.checkpoint))
        folder.finish(outcome.to_dict(), self.files(outcome))
        return outcome

    def load(self, folder: Folder) -> Outcome:
        folder.require_job(self.job_shape)
        try:
            return self.result.model_validate(self.stored(folder))
        except ValidationError as error:
            # The files have their checksums, so the manifest names another kind or other files.
            raise damaged(folder.path / MANIFEST) from error
