"""The roster of a secure study: the sites and keys whose fingerprint the operator has confirmed."""

from collections.abc import Collection, Mapping
from pathlib import Path

from hftd.errors import InputError, listing
from hftd.protocol.masks import Token, fingerprint
from hftd.protocol.query import Refusal
from hftd.settings.table import Settings, Version, read_toml, toml_bytes
from hftd.site.small_cells.rules import FEWEST_SITES
from hftd.storage.files import write_atomically
from hftd.study.settings import MOST_NAMED_SITES, SITE_FILE, SiteSettings

PINS_FILE = "peers.toml"


class Pins(Settings):
    """The keys of `peers.toml`, which only the site itself writes."""

    version: Version = 1
    roster: dict[str, Token]
    confirmed: bool = False


class Roster:
    """The roster of the site whose folder this is.

    Attributes:
        keys: By site, its public key, or nothing if that is not known yet.
    """

    def __init__(self, folder: Path, settings: SiteSettings) -> None:
        self._path = folder / PINS_FILE
        self._settings = settings
        self._pins = Pins.checked(read_toml(self._path) if self._path.exists() else {"roster": {}})
        self.keys = {
            name: key or self._pins.roster.get(name, "") for name, key in settings.roster.items()
        }

    @property
    def is_confirmed(self) -> bool:
        return self._pins.confirmed and self._pins.roster == self.keys

    def describe(self) -> str:
        """Return what the operator must know of it."""
        if keyless := sorted(name for name, key in self.keys.items() if not key):
            names = listing(keyless, MOST_NAMED_SITES)
            return (
                f"The roster lacks the keys of {names}. Once all sites have "
                f"sent theirs, the coordinator runs `hftd study enrol`, and sends {SITE_FILE} anew."
            )
        names = listing(sorted(self.keys), MOST_NAMED_SITES)
        told = f"The roster of {names} has the fingerprint {fingerprint(self.keys)}"
        if self.is_confirmed:
            return f"{told}, which you have confirmed."
        return (
            f"{told}. Compare it with the other sites directly, and not through the coordinator. "
            "If all have the same, give it to join as --fingerprint."
        )

    def confirm(self, compared: str | None) -> None:
        """Note that the operator has `compared` this fingerprint, or require that they did."""
        if not all(self.keys.values()) or (compared is None and not self.is_confirmed):
            raise InputError(self.describe())
        if compared is None:
            return
        if _digits(compared) != _digits(fingerprint(self.keys)):
            raise InputError(
                f"The roster in {SITE_FILE} has another fingerprint than {compared}. Unless that "
                "is mistyped, the sites were given different keys: do not join."
            )
        if objection := self._objection_to_fewer(self._pins.roster.keys() - self.keys.keys()):
            raise InputError(f"The roster is smaller than in the last study. {objection}")
        self._pins = Pins(roster=self.keys, confirmed=True)
        write_atomically(self._path, toml_bytes(self._pins.as_json()))

    def keys_of(self, names: Collection[str]) -> dict[str, str]:
        """Return the keys of a study's sites, or refuse to mask with them."""
        if not self.is_confirmed:
            raise Refusal("its operator has not confirmed the roster's fingerprint")
        if self._settings.name not in names or len(set(names)) < FEWEST_SITES:
            raise Refusal(f"it masks only as one of {FEWEST_SITES} or more sites")
        if strangers := sorted(set(names) - self.keys.keys()):
            raise Refusal(
                "the roster has a site that it has not agreed to",
                details=f"{SITE_FILE} lacks {listing(strangers)}.",
            )
        if objection := self._objection_to_fewer(self.keys.keys() - set(names)):
            raise Refusal("the roster is smaller than the one that it agreed to", objection)
        return {name: self.keys[name] for name in names}

    def require_same(self, keys: Mapping[str, str]) -> None:
        """Refuse to mask with other keys than those that were confirmed."""
        for name, agreed in self.keys_of(keys).items():
            if keys[name] != agreed:
                raise Refusal(
                    f"the key of site '{name}' has changed",
                    details="Ask that site directly. A new key makes a new roster to confirm.",
                )

    def _objection_to_fewer(self, absent: Collection[str]) -> str | None:
        if not absent or self._settings.fewer_sites:
            return None
        return (
            f"It lacks {listing(sorted(absent))}, whose sums are the difference between the two "
            f"studies. If they agree, set fewer_sites = true in {SITE_FILE}."
        )


def _digits(text: str) -> str:
    return "".join(filter(str.isalnum, text)).lower()
