"""The coordinator's `study.toml`, and each site's own `site.toml`."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hftd.errors import InputError
from hftd.logs.reading_options import ReadingOptions
from hftd.runtime.memory import bytes_allowed
from hftd.runtime.spill import Spill
from hftd.settings.table import FROM_ONE, Option, Settings, Version, read_toml
from hftd.site.small_cells.rules import FEWEST_SITES
from hftd.types import Json, PathLike

STUDY_FILE = "study.toml"
SITE_FILE = "site.toml"
DEFAULT_PORT = 9092
DEFAULT_DEADLINE = 120.0
DEFAULT_WAIT = 600.0
KEY_FILE = "site.key"
PUBLIC_KEY_FILE = "site.key.pub"
PLAN_FILE = "fit.toml"
DEFAULT_MIN_CELL = 5
DEFAULT_MIN_EPISODES = 10
MOST_NAMED_SITES = 30
LARGEST_PORT = 65535

Seconds = Annotated[float, Field(gt=0)]


def _seconds(purpose: str) -> Option:
    return Option(purpose, "a number of seconds above 0", "SECONDS")


class StudySettings(Settings):
    """The keys of `study.toml`."""

    version: Annotated[
        Literal[2],
        Option("The version of the file's format.", "1 or 2; a later version needs a newer hftd"),
    ] = 2
    port: Annotated[
        int,
        Field(ge=1, le=LARGEST_PORT),
        Option("Flower's own port, on loopback.", "a port from 1 to 65535", "PORT"),
    ] = DEFAULT_PORT
    deadline: Annotated[Seconds, _seconds("How long each exchange waits for a site.")] = (
        DEFAULT_DEADLINE
    )
    wait: Annotated[
        Seconds,
        _seconds("How long the study waits for a site to join or to come back, before it stops."),
    ] = DEFAULT_WAIT
    time_budget: Annotated[
        Seconds | None, _seconds("Each site takes as many local steps as it manages in this time.")
    ] = None
    secure: Annotated[
        bool, Option("Sites mask their sums, so that the coordinator learns totals alone.")
    ] = True
    at_once: Annotated[
        Annotated[int, Field(ge=1)] | None,
        Option("So many sites are asked at a time, if they share a machine.", FROM_ONE, "N"),
    ] = None
    sites: Annotated[
        dict[str, str],
        Field(min_length=1),
        Option(
            "Each site's public key, by its name. It is empty until `enrol`.",
            "a table of at least one site",
        ),
    ]
    fit: Annotated[Json, Option("What to fit or evaluate.", "a table with the options of a fit")]

    @classmethod
    def read(cls, folder: Path) -> Self:
        values = read_toml(folder / STUDY_FILE)
        if values.get("version", 1) == 1:
            # Version 1 had no masks unless it said so, and could go on without some sites.
            values = {"secure": False} | values | {"version": 2}
            values.pop("quorum", None)
        return cls.checked(values)

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.secure and len(self.sites) < FEWEST_SITES:
            raise ValueError(
                f"Masks need {FEWEST_SITES} or more sites, and this study has "
                f"{len(self.sites)}. With --no-secure, the coordinator sees each site's sums, "
                f"which each site must allow in its {SITE_FILE}."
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
    key: Annotated[str, Option("The site's private key.", "a path")] = KEY_FILE
    data: Annotated[
        str | None, Option("The one file that is read, unless `join` names it.", "a path")
    ] = None
    columns: Annotated[
        list[str],
        Option("All that may be read. A query for another is refused.", "a list of column names"),
    ]
    min_episodes: Annotated[
        int, Field(ge=1), Option("The site refuses if it has fewer episodes.", FROM_ONE, "N")
    ] = DEFAULT_MIN_EPISODES
    min_cell: Annotated[
        int,
        Field(ge=1),
        Option(
            "No sum of outcomes or features rests on fewer episodes. Under masks, the study keeps "
            "to the largest of its sites' values.",
            FROM_ONE,
            "N",
        ),
    ] = DEFAULT_MIN_CELL
    secure: Annotated[bool, Option("Whether the site refuses a study without masks.")] = True
    own_levels: Annotated[
        bool, Option("Allow totals for a level that fewer than three sites hold.")
    ] = False
    show_size: Annotated[
        bool, Option("Allow totals from which the site's size can be worked out.")
    ] = False
    cluster_sums: Annotated[bool, Option("Allow sums by cluster.")] = False
    share_results: Annotated[
        bool, Option("Whether its own row and model go to the coordinator of a secure study.")
    ] = False
    fewer_sites: Annotated[
        bool, Option("Whether it masks with a part of the roster, of three or more sites.")
    ] = False
    memory: Annotated[
        str | None,
        Option("What reading the log may take. Beyond that, rows go to disk.", "a size like '2GB'"),
    ] = None
    roster: Annotated[
        dict[str, Annotated[str, Field(pattern="^([0-9a-f]{64})?$")]],
        Option(
            "The sites that it masks with, each with its public key. A study without masks has "
            "none.",
            "a table of keys by name, each of 64 hexadecimal digits or empty",
        ),
    ] = {}

    @classmethod
    def read(cls, folder: Path, data: PathLike | None) -> Self:
        """Read the settings, with the whole path of the log, which `data` names if they do not."""
        settings = cls.checked(read_toml(folder / SITE_FILE))
        bytes_allowed(settings.memory)
        if not (data or settings.data):
            raise InputError(f"Name the site's log: give its path, or set data in {SITE_FILE}.")
        log = Path(data).resolve() if data else folder / str(settings.data)
        return settings.model_copy(update={"data": str(log)})

    def spill(self) -> Spill:
        """Return room for the site's rows while they are read."""
        return Spill(bytes_allowed(self.memory))


def host_and_port(address: str) -> tuple[str, int]:
    if not (parts := re.fullmatch(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\]):(\d{1,9})", address)):
        raise InputError(f"The address '{address}' must look like coordinator.example.org:9443.")
    if not 1 <= int(parts[2]) <= LARGEST_PORT:
        raise InputError(f"The port of '{address}' must be from 1 to {LARGEST_PORT}.")
    return parts[1], int(parts[2])
