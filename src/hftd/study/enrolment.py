"""`init` and `enrol`: a study's folder, with a part to hand to each site."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from hftd.errors import InputError, suggestion
from hftd.options.keywords import StudyKeywords
from hftd.settings.table import read_toml, toml_bytes
from hftd.storage.files import PRIVATE, require_unused, write_atomically
from hftd.study.flower.processes import LOOPBACK, require_flower
from hftd.study.gateway import Gateway
from hftd.study.keys import HOW_TO_MAKE, certificates, public_pem
from hftd.study.own_keys import PublicKeys
from hftd.study.settings import (
    DEFAULT_DEADLINE,
    DEFAULT_MIN_CELL,
    DEFAULT_MIN_EPISODES,
    DEFAULT_PORT,
    DEFAULT_WAIT,
    PLAN_FILE,
    PUBLIC_KEY_FILE,
    SITE_FILE,
    STUDY_FILE,
    SiteSettings,
    StudySettings,
)
from hftd.tasks.configuration import fit_options
from hftd.types import Json, PathLike

_SITE_HEADER = b"""\
# This site's own settings. The coordinator cannot change them; read them before you join.
# columns: all that may be read.  recode: the cells that are read as others.
# min_episodes: below this, the site refuses to answer.
# min_cell: no sum of outcomes or features rests on fewer episodes.
# secure: sums leave only under masks. If false, the coordinator may see this site's own.
# own_levels: totals may be of a level that fewer than three sites hold.
# show_size: totals may show this site's size.  cluster_sums: sums by cluster may leave.
# share_results: our own row goes to the coordinator.
# roster: the sites that we mask with.  fewer_sites: we also mask with only some of them.
# To see what would leave, run: hftd study preview THIS_FOLDER OUR_LOG
"""


def init(
    folder: PathLike,
    sites: Sequence[str] = (),
    *,
    public_keys: Mapping[str, PathLike] | None = None,
    address: str | None = None,
    port: int = DEFAULT_PORT,
    deadline: float = DEFAULT_DEADLINE,
    wait: float = DEFAULT_WAIT,
    time_budget: float | None = None,
    secure: bool = True,
    min_cell: int = DEFAULT_MIN_CELL,
    min_episodes: int = DEFAULT_MIN_EPISODES,
    config: PathLike | None = None,
    **options: Unpack[StudyKeywords],
) -> dict[str, Path]:
    """Make a study's folder: its settings and certificates, and a folder for each site.

    Args:
        folder: A new or empty folder.
        sites: Sites whose public keys are yet to come. `enrol` adds them.
        public_keys: By site, the file that it has made with `keygen`.
        address: The host and port at which other machines reach this one, through nginx.
        port: Flower's own port, on loopback.
        deadline: The seconds that an exchange waits for a site, before it asks again.
        wait: The seconds that the study waits for a site to join or to come back.
        time_budget: The seconds in which each site takes as many local steps as it manages.
        secure: Whether sites mask their sums, so that the coordinator learns totals alone. It
            needs three or more sites. Without it, each site must set `secure = false` itself.
        min_cell: For the drafts of `site.toml`: no sum rests on fewer episodes.
        min_episodes: Likewise: a site with fewer refuses.
        config: A TOML file with the options of a fit. Keywords override it.
        **options: The options of a fit or an evaluation, or with `learn=True` those of `learn`.

    Returns:
        By site, the folder to hand to it. Nothing in it is secret.

    Examples:
        >>> keys = {site: hftd.study.keygen(site) for site in ["north", "south", "west"]}
        >>> config = hftd.example() / "flights.toml"
        >>> folders = hftd.study.init("study", public_keys=keys, config=config)
        >>> sorted(path.name for path in folders["north"].iterdir())
        ['ca.crt', 'fit.toml', 'site.toml']
    """
    require_flower()
    place = Path(folder)
    fit, _ = fit_options(config, options)
    require_unused(place)
    public = dict.fromkeys(sites, PublicKeys("")) | _read_keys(public_keys or {}, secure)
    if not public:
        raise InputError("Name the study's sites, with --public-key SITE=FILE or --sites A,B,C.")
    values = {
        "port": port,
        "deadline": deadline,
        "wait": wait,
        "time_budget": time_budget,
        "secure": secure,
        "sites": _distinct({name: keys.node for name, keys in public.items()}),
        "fit": fit.as_json(),
    }
    study = StudySettings.checked(values)
    gateway = Gateway.at(address, port) if address else None
    draft = {
        "coordinator": address or f"{LOOPBACK}:{port}",
        "columns": fit.site_file_columns,
        "recode": fit.recode,
        "min_cell": min_cell,
        "min_episodes": min_episodes,
        "roster": {name: keys.mask for name, keys in public.items()} if secure else {},
    }
    drafts = {name: SiteSettings.checked({"name": name, **draft}) for name in public}
    authority = _write_certificates(place, gateway)
    if gateway:
        write_atomically(place / "nginx.conf", gateway.configuration())
    folders = _site_folders(place, study)
    for name, site_folder in folders.items():
        write_site_file(site_folder, drafts[name].as_json())
        write_atomically(site_folder / PLAN_FILE, toml_bytes(fit.as_json()))
        write_atomically(site_folder / "ca.crt", authority)
    write_atomically(place / STUDY_FILE, toml_bytes(study.as_json()))
    return folders


def enrol(folder: PathLike, public_keys: Mapping[str, PathLike] | None = None) -> dict[str, Path]:
    """Add the public keys that sites have sent since `init`, to the study and to each roster.

    Args:
        folder: The study's folder.
        public_keys: By site, the file that it has made with `keygen`. A `site.key.pub` that lies
            in a site's folder within the study's needs no mention.

    Returns:
        By site, the folder to hand to it.

    Examples:
        >>> config = hftd.example() / "flights.toml"
        >>> sites = list(hftd.study.init("study", ["north", "south", "west"], config=config))
        >>> folders = hftd.study.enrol("study", {site: hftd.study.keygen(site) for site in sites})
        >>> folders["north"].as_posix()
        'study/sites/north'
    """
    require_flower()
    place = Path(folder)
    study = StudySettings.read(place)
    folders = _site_folders(place, study)
    files: dict[str, PathLike] = {
        name: path for name in folders if (path := folders[name] / PUBLIC_KEY_FILE).exists()
    }
    files |= public_keys or {}
    if unknown := sorted(files.keys() - folders.keys()):
        raise InputError(f"The study has no site '{unknown[0]}'. {suggestion(unknown[0], folders)}")
    if not files:
        raise InputError("Name the sites' keys, with --public-key SITE=FILE.")
    public = _read_keys(files, study.secure)
    nodes = _distinct(study.sites | {name: keys.node for name, keys in public.items()})
    roster = {name: keys.mask for name, keys in public.items() if study.secure}
    for site_folder in folders.values():
        draft = read_toml(site_folder / SITE_FILE)
        write_site_file(site_folder, draft | {"roster": draft.get("roster", {}) | roster})
    write_atomically(place / STUDY_FILE, toml_bytes(study.as_json() | {"sites": nodes}))
    return folders


def write_site_file(site_folder: Path, settings: Json) -> None:
    write_atomically(site_folder / SITE_FILE, _SITE_HEADER + toml_bytes(settings))


def _read_keys(files: Mapping[str, PathLike], secure: bool) -> dict[str, PublicKeys]:
    public = {name: PublicKeys.read(Path(path)) for name, path in files.items()}
    for name, keys in public.items():
        public_pem(name, keys.node)
        if secure and not keys.mask:
            raise InputError(f"{files[name]} has no key for masks. {HOW_TO_MAKE}")
    return public


def _distinct(nodes: dict[str, str]) -> dict[str, str]:
    given = [public_pem(name, key) for name, key in nodes.items() if key]
    if len(set(given)) < len(given):
        raise InputError("Two sites have the same public key. Each needs its own.")
    return nodes


def _site_folders(place: Path, study: StudySettings) -> dict[str, Path]:
    return {name: place / "sites" / slug for name, slug in _slugs(list(study.sites)).items()}


def _write_certificates(place: Path, gateway: Gateway | None) -> bytes:
    """Returns the authority's certificate, which sites need too."""
    hosts = [LOOPBACK, "localhost", *([gateway.host] if gateway else [])]
    authority, certificate, key = certificates(hosts)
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
