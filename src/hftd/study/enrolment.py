"""`init`: a study's folder, with a part for the coordinator and one to hand to each site."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from hftd.decoding import read_text
from hftd.errors import InputError
from hftd.fitting.keywords import EvaluationKeywords
from hftd.fitting.options import fit_options
from hftd.settings import toml_bytes
from hftd.storage.files import require_unused, write_atomically
from hftd.study.flower.processes import LOOPBACK, require_flower
from hftd.study.gateway import Gateway
from hftd.study.settings import (
    DEFAULT_DEADLINE,
    DEFAULT_PORT,
    DEFAULT_WAIT,
    SITE_FILE,
    STUDY_FILE,
    SiteSettings,
    StudySettings,
)
from hftd.types import PathLike

PRIVATE = 0o600
_SITE_HEADER = b"""\
# This site's own settings. The coordinator cannot change them; read them before you join.
# columns: all that may be read.  min_episodes: below this, the site refuses to answer.
# cluster_sums: whether sums per value of a --cluster column may leave the site.
"""


def init(
    folder: PathLike,
    sites: Sequence[str] = (),
    *,
    public_keys: Mapping[str, PathLike] | None = None,
    address: str | None = None,
    port: int = DEFAULT_PORT,
    quorum: int | None = None,
    deadline: float = DEFAULT_DEADLINE,
    wait: float = DEFAULT_WAIT,
    time_budget: float | None = None,
    config: PathLike | None = None,
    **options: Unpack[EvaluationKeywords],
) -> dict[str, Path]:
    """Make a study's folder: its settings and certificates, and a folder for each site.

    Args:
        folder: A new or empty folder.
        sites: The names of the sites to make a key for.
        public_keys: For sites that keep their own private key, the file with the public one.
        address: The host and port at which other machines reach this one, through nginx.
        port: Flower's own port, on loopback.
        quorum: The sites needed in an exchange; by default, over half.
        deadline: The seconds that an exchange waits for a site.
        wait: The seconds that the start waits for all sites.
        time_budget: The seconds in which each site takes as many local steps as it manages.
        config: A TOML file with the options of a fit. Keywords override it.
        **options: The options of a fit or an evaluation.

    Returns:
        By site, the folder to hand to it.

    Examples:
        >>> config = hftd.example() / "flights.toml"
        >>> folders = hftd.study.init("study", ["north", "south"], config=config)
        >>> sorted(path.name for path in folders["north"].iterdir())
        ['ca.crt', 'site.key', 'site.toml']
    """
    require_flower()
    place = Path(folder)
    fit, _ = fit_options(config, options)
    require_unused(place)
    public, private = _site_keys(sites, public_keys or {})
    values = {
        "port": port,
        "quorum": len(public) // 2 + 1 if quorum is None else quorum,
        "deadline": deadline,
        "wait": wait,
        "time_budget": time_budget,
        "sites": public,
        "fit": fit.as_json(),
    }
    study = StudySettings.checked(values)
    gateway = Gateway.at(address, port) if address else None

    authority = _write_certificates(place, gateway)
    if gateway:
        write_atomically(place / "nginx.conf", gateway.configuration())
    folders = {name: place / "sites" / slug for name, slug in _slugs(list(public)).items()}
    coordinator = address or f"{LOOPBACK}:{port}"
    for name, own in folders.items():
        settings = SiteSettings(name=name, coordinator=coordinator, columns=fit.site_file_columns)
        write_atomically(own / SITE_FILE, _SITE_HEADER + toml_bytes(settings.as_json()))
        write_atomically(own / "ca.crt", authority)
        if name in private:
            write_atomically(own / settings.key, private[name], PRIVATE)
    write_atomically(place / STUDY_FILE, toml_bytes(study.as_json()))
    return folders


def _site_keys(
    sites: Sequence[str], public_keys: Mapping[str, PathLike]
) -> tuple[dict[str, str], dict[str, bytes]]:
    """Every site's public key, and the private keys that were made here."""
    from hftd.study import keys

    public = {name: read_text(Path(path)).strip() for name, path in public_keys.items()}
    private: dict[str, bytes] = {}
    for name in sites:
        if name not in public:
            private[name], public[name] = keys.new_site_key()
    if not public:
        raise InputError("Name the study's sites, with --sites A,B,C.")
    if len({keys.public_pem(name, key) for name, key in public.items()}) < len(public):
        raise InputError("Two sites have the same public key. Each needs its own.")
    return public, private


def _write_certificates(place: Path, gateway: Gateway | None) -> bytes:
    """Returns the authority's certificate, which sites need too."""
    from hftd.study import keys

    hosts = [LOOPBACK, "localhost", *([gateway.host] if gateway else [])]
    authority, certificate, key = keys.certificates(hosts)
    write_atomically(place / "certificates/ca.crt", authority)
    write_atomically(place / "certificates/server.crt", certificate)
    write_atomically(place / "certificates/server.key", key, PRIVATE)
    return authority


def _slugs(names: list[str]) -> dict[str, str]:
    """Folder names that are harmless, and distinct even where letter case does not count."""
    slugs: dict[str, str] = {}
    for name in names:
        slug = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40] or "site"
        while slug.lower() in map(str.lower, slugs.values()):
            slug += f"-{len(slugs) + 1}"
        slugs[name] = slug
    return slugs
