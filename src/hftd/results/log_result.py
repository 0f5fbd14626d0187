"""`LogResult`: what the results of a fit and of an evaluation have in common."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from pydantic import Field, InstanceOf

from hftd.display.blocks import Block, Points
from hftd.display.summary import Summarised
from hftd.options.fit import FitOptions, table_of
from hftd.results.model import Model
from hftd.settings.table import toml_bytes
from hftd.storage.folders import Folder, Origin, new_folder
from hftd.types import Json, PathLike
from hftd.types.result import Result

MORE = "For the tables and notes, add --full; in Python, summary(full=True)."


class Reading(Result):
    """How the data were read, in sentences. `hftd.inspect` shows more.

    Attributes:
        files: Their formats, the order of their rows, and what counted as missing.
        columns: Which features are numbers and which categories, and the spellings of one level.
        skipped: The rows that do not count, such as totals, or events after the end of observation.
    """

    files: list[str]
    columns: list[str]
    skipped: list[str] = []


class Deployment(Result):
    """A result's `deployment`, with types. A fit in one process has the defaults."""

    secure: bool = False
    sites: int | None = None
    site: str | None = None
    seconds_per_round: float | None = None
    bytes_per_round_and_site: int | None = None


class LogResult(Summarised):
    """The result of work on logs. Each kind of result describes these fields in its own terms."""

    # What its command and its folders are called.
    KIND: ClassVar[str]

    mean_return: float | None
    mean_return_se: float | None
    interval_factor: float
    episodes: int
    transitions: int
    censored_rows: int
    features: int | None
    ridge: float
    trace: float
    method: str
    exchanges: int | None
    bytes_sent: int
    warnings: list[str]
    notes: list[str]
    reading: Reading | None
    options: Json
    deployment: Json | None
    model: Model = Field(exclude=True, repr=False)
    origin: InstanceOf[Origin] = Field(default_factory=lambda: Origin({}), exclude=True, repr=False)

    def summary(self, full: bool = False) -> str:
        """Return what the command prints, and the warnings.

        Args:
            full: Whether to give the tables, and not only the headline and what stands out.

        Returns:
            Text, which a notebook shows as tables.
        """
        return self._summary(full)

    def save(self, folder: PathLike) -> Path:
        """Store the result, as `out` would have.

        Args:
            folder: A new folder, for `hftd.load`, `hftd predict` and `hftd report`.

        Returns:
            The folder.
        """
        with new_folder(Path(folder), self.KIND, self.origin.job) as stored:
            stored.finish(self.to_dict(), files_of(self), self.origin)
        return Path(folder)

    def _brief(self) -> list[Block]:
        headline, *others = self._answer().points
        skipped = self.reading.skipped if self.reading else []
        return [headline, Points("What stands out", others), *skipped, MORE]

    def _blocks(self) -> list[Block]:
        return [self._answer(), *self._tables()]

    @abstractmethod
    def _answer(self) -> Points:
        """Return the headline and then what stands out, in few enough sentences for a screen."""

    @abstractmethod
    def _tables(self) -> list[Block]: ...

    @abstractmethod
    def _files(self) -> dict[str, bytes]:
        """Return the files that only this kind of result stores."""

    @classmethod
    def _stored_models(cls, folder: Folder) -> Json:
        return {"model": Model.stored_in(folder)}


def options_of(result: LogResult) -> FitOptions:
    """Return a result's options, with types."""
    return table_of(result.options).checked(result.options)


def deployment_of(result: LogResult) -> Deployment:
    return Deployment.model_validate(result.deployment or {})


def files_of(result: LogResult) -> dict[str, bytes]:
    """Return what a folder holds beside the result's JSON."""
    return {**result.model.files(), "config.toml": toml_bytes(result.options), **result._files()}


def stored_fields(kind: type[LogResult], folder: Folder) -> Json:
    """Return the fields of the result in a finished folder."""
    return {**folder.result(), **kind._stored_models(folder), "origin": folder.origin}
