"""The coordinator's `study.toml`, and each site's own `site.toml`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from hftd.logs.options import ReadingOptions
from hftd.settings import FROM_ONE, Option, Settings, Version, read_toml
from hftd.types import Json

STUDY_FILE = "study.toml"
SITE_FILE = "site.toml"
DEFAULT_PORT = 9092
DEFAULT_DEADLINE = 120.0
DEFAULT_WAIT = 600.0

Seconds = Annotated[float, Field(gt=0)]


def _seconds(purpose: str) -> Option:
    return Option(purpose, "a number of seconds above 0", "SECONDS")


class StudySettings(Settings):
    """The keys of `study.toml`."""

    version: Version = 1
    port: Annotated[
        int,
        Field(ge=1, le=65535),
        Option("Flower's own port, on loopback.", "a port from 1 to 65535", "PORT"),
    ] = DEFAULT_PORT
    quorum: Annotated[
        int,
        Field(ge=1),
        Option(
            "With fewer replies, the study stops. Unless given, init writes over half.",
            "a number of sites, at least 1",
            "N",
        ),
    ]
    deadline: Annotated[Seconds, _seconds("How long each exchange waits for a site.")] = (
        DEFAULT_DEADLINE
    )
    wait: Annotated[
        Seconds, _seconds("How long the start waits for all sites, before a quorum will do.")
    ] = DEFAULT_WAIT
    time_budget: Annotated[
        Seconds | None, _seconds("Each site takes as many local steps as it manages in this time.")
    ] = None
    sites: Annotated[
        dict[str, str],
        Field(min_length=1),
        Option("Each site's public key, by its name.", "a table of at least one site"),
    ]
    fit: Annotated[Json, Option("What to fit or evaluate.", "a table with the options of a fit")]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.checked(read_toml(folder / STUDY_FILE))

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.quorum > len(self.sites):
            raise ValueError(
                f"The quorum is {self.quorum}, but the study has {len(self.sites)} sites."
            )
        if self.time_budget and self.time_budget >= self.deadline:
            raise ValueError("The time budget must be shorter than the deadline of a round.")
        if self.time_budget and self.fit.get("local_steps"):
            raise ValueError("Give a time budget or a number of local steps, not both.")
        return self


class SiteSettings(ReadingOptions):
    """The keys of `site.toml`. The coordinator cannot change them. Paths are relative to it."""

    version: Version = 1
    name: Annotated[str, Option("The site's name in the study.", "a name")]
    coordinator: Annotated[str, Option("Where the coordinator is.", "an address like 'host:port'")]
    key: Annotated[str, Option("The site's private key.", "a path")] = "site.key"
    data: Annotated[
        str | None, Option("The one file that is read, unless `join` names it.", "a path")
    ] = None
    columns: Annotated[
        list[str],
        Option("All that may be read. A query for another is refused.", "a list of column names"),
    ]
    min_episodes: Annotated[
        int,
        Field(ge=1),
        Option(
            "The site refuses with fewer episodes, or if a holdout sets fewer apart. Sums over "
            "fewer are withheld: of a calibration bin, a group, or a time step.",
            FROM_ONE,
        ),
    ] = 10
    cluster_sums: Annotated[bool, Option("Whether sums per cluster may leave the site.")] = False
