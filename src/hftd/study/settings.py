"""The coordinator's `study.toml`, and each site's own `site.toml`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from hftd.core.errors import InputError
from hftd.core.settings import Settings, read_toml
from hftd.core.types import Json
from hftd.logs.options import ReadingOptions

STUDY_FILE, SITE_FILE = "study.toml", "site.toml"
SECONDS = "a number of seconds above 0"


class StudySettings(Settings):
    """`sites` maps each site's name to its public key."""

    version: Literal[1] = Field(default=1, description="1; a later version needs a newer hftd")
    port: int = Field(ge=1, le=65535, description="a port from 1 to 65535")
    quorum: int = Field(ge=1, description="a number of sites, at least 1")
    deadline: float = Field(gt=0, description=SECONDS)
    wait: float = Field(gt=0, description=SECONDS)
    time_budget: float | None = Field(default=None, gt=0, description=SECONDS)
    sites: dict[str, str] = Field(min_length=1, description="a table of at least one site")
    fit: Json = Field(description="a table with the options of a fit")

    @classmethod
    def read(cls, folder: Path) -> Self:
        settings = cls.checked(read_toml(folder / STUDY_FILE))
        settings.check()
        return settings

    def check(self) -> None:
        if self.quorum > len(self.sites):
            raise InputError(
                f"The quorum is {self.quorum}, but the study has {len(self.sites)} sites."
            )
        if self.time_budget and self.time_budget >= self.deadline:
            raise InputError("The time budget must be shorter than the deadline of a round.")
        if self.time_budget and self.fit.get("local_steps"):
            raise InputError("Give a time budget or a number of local steps, not both.")


class SiteSettings(ReadingOptions):
    """Nothing here can be changed by the coordinator. Paths are relative to the file."""

    version: Literal[1] = Field(default=1, description="1; a later version needs a newer hftd")
    name: str = Field(description="the site's name in the study")
    coordinator: str = Field(description="an address like 'host:port'")
    key: str = Field(default="site.key", description="the path of the site's private key")
    data: str | None = Field(default=None, description="the path of the site's log")
    columns: list[str] = Field(description="a list of the columns that may be read")
    min_episodes: int = Field(default=10, ge=1, description="a whole number of at least 1")
    cluster_sums: bool = Field(default=False, description="true or false")
