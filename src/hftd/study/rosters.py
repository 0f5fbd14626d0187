"""The roster of a secure study, as a site checks it: the sites that it agreed to, and their keys.

It has agreed to those in its `site.toml`, and to those that it first masked with.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from hftd.errors import listing
from hftd.protocol.masks import Token, fingerprint
from hftd.protocol.query import Refusal
from hftd.settings.table import Settings, Version, read_toml, toml_bytes
from hftd.storage.files import write_atomically
from hftd.study.settings import FEWEST_SECURE_SITES, SITE_FILE, SiteSettings

PINS_FILE = "peers.toml"


class Pins(Settings):
    """The keys of `peers.toml`."""

    version: Version = 1
    roster: dict[str, Token]


class AgreedRoster:
    """The roster of the site whose folder this is."""

    def __init__(self, folder: Path, settings: SiteSettings) -> None:
        self._pins = folder / PINS_FILE
        self._settings = settings
        self._rosters = {SITE_FILE: settings.roster} if settings.roster else {}
        if self._pins.exists():
            self._rosters[PINS_FILE] = Pins.checked(read_toml(self._pins)).roster

    def check_names(self, names: Collection[str]) -> None:
        if self._settings.name not in names or len(set(names)) < FEWEST_SECURE_SITES:
            raise Refusal(f"it masks only as one of {FEWEST_SECURE_SITES} or more sites")
        for file, agreed in self._rosters.items():
            if strangers := sorted(set(names) - agreed.keys()):
                raise Refusal(
                    "the roster has a site that it has not agreed to",
                    details=f"{file} lacks {listing(strangers)}.",
                )
            if (absent := sorted(agreed.keys() - set(names))) and not self._settings.fewer_sites:
                raise Refusal(
                    "the roster is smaller than the one that it agreed to",
                    details=f"It lacks {listing(absent)}, whose sums are the difference between "
                    f"the two studies. If they agree, set fewer_sites = true in {SITE_FILE}.",
                )

    def check_and_pin(self, keys: Mapping[str, str]) -> str | None:
        """Returns a sentence for the site's operator, if these keys are the first that it sees."""
        self.check_names(keys)
        for file, agreed in self._rosters.items():
            for name, key in keys.items():
                if agreed[name] not in ("", key):
                    raise Refusal(
                        f"the key of site '{name}' has changed",
                        details=f"Ask that site directly. If it has a new key, correct {file}.",
                    )
        if PINS_FILE in self._rosters:
            return None
        # Sites that are absent now keep their place.
        known = {name: key for name, key in self._settings.roster.items() if key}
        write_atomically(self._pins, toml_bytes(Pins(roster=known | dict(keys)).as_json()))
        return about_roster(keys)


def about_roster(keys: Mapping[str, str]) -> str:
    """Describe the roster for the site's operator."""
    if not (keys and all(keys.values())):
        names = f" of {listing(sorted(keys), 30)}" if keys else ""
        return f"The keys of the roster{names} will be pinned when they are first seen."
    return (
        f"The roster of {listing(sorted(keys), 30)} has the fingerprint {fingerprint(keys)}. "
        "Compare it with the other sites directly, and not through the coordinator."
    )
