"""`init`: a study's folder, with a part for the coordinator and one to hand to each site."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Unpack

from hftd.errors import InputError
from hftd.options.keywords import EvaluationKeywords
from hftd.settings.table import toml_bytes
from hftd.storage.files import PRIVATE, require_unused, write_atomically
from hftd.study.flower.processes import LOOPBACK, require_flower
from hftd.study.gateway import Gateway
from hftd.study.own_keys import PublicKeys
from hftd.study.settings import (
    DEFAULT_DEADLINE,
    DEFAULT_PORT,
    DEFAULT_WAIT,
    DRAFTED_MIN_CELL,
    FEWEST_SECURE_SITES,
    PLAN_FILE,
    SITE_FILE,
    STUDY_FILE,
    SiteSettings,
    StudySettings,
)
from hftd.tasks.configuration import fit_options
from hftd.types import PathLike

_SITE_HEADER = b"""\
# This site's own settings. The coordinator cannot change them; read them before you join.
# columns: all that may be read.  min_episodes: below this, the site refuses to answer.
# cluster_sums: whether sums per value of a --cluster column may leave the site.
# recode: the cells that are read as others. The study's own list does not count here.
# min_cell: levels, bins and the like with fewer episodes are pooled or withheld.
# secure: sums leave only under masks.  share_results: our own row leaves even then.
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
    quorum: int | None = None,
    deadline: float = DEFAULT_DEADLINE,
    wait: float = DEFAULT_WAIT,
    time_budget: float | None = None,
    secure: bool = False,
    min_cell: int = DRAFTED_MIN_CELL,
    config: PathLike | None = None,
    **options: Unpack[EvaluationKeywords],
) -> dict[str, Path]:
    """Make a study's folder: its settings and certificates, and a folder for each site.

    Args:
        folder: A new or empty folder.
        sites: Sites without keys of their own. One is made for each, which you then know.
        public_keys: By site, the file that it has made with `keygen`.
        address: The host and port at which other machines reach this one, through nginx.
        port: Flower's own port, on loopback.
        quorum: The sites needed in an exchange; by default over half, or all if `secure`.
        deadline: The seconds that an exchange waits for a site.
        wait: The seconds that the start waits for all sites.
        time_budget: The seconds in which each site takes as many local steps as it manages.
        secure: Whether sites mask their sums, so that the coordinator learns totals alone. It
            is recommended, and needs three or more sites.
        min_cell: For the drafts of `site.toml`: cells of fewer episodes are pooled or withheld.
        config: A TOML file with the options of a fit. Keywords override it.
        **options: The options of a fit or an evaluation.

    Returns:
        By site, the folder to hand to it.

    Examples:
        >>> config = hftd.example() / "flights.toml"
        >>> folders = hftd.study.init("study", ["north", "south"], config=config)
        >>> sorted(path.name for path in folders["north"].iterdir())
        ['ca.crt', 'fit.toml', 'site.key', 'site.toml']
    """
    require_flower()
    place = Path(folder)
    fit, _ = fit_options(config, options)
    require_unused(place)
    public, private = _site_keys(sites, public_keys or {})
    usual_quorum = len(public) if secure else len(public) // 2 + 1
    values = {
        "port": port,
        "quorum": usual_quorum if quorum is None else quorum,
        "deadline": deadline,
        "wait": wait,
        "time_budget": time_budget,
        "secure": secure,
        "sites": {name: keys.node for name, keys in public.items()},
        "fit": fit.as_json(),
    }
    study = StudySettings.checked(values)
    gateway = Gateway.at(address, port) if address else None
    draft = {
        "coordinator": address or f"{LOOPBACK}:{port}",
        "columns": fit.site_file_columns,
        "recode": fit.recode,
        "min_cell": min_cell,
        "secure": secure,
        "roster": {name: keys.mask for name, keys in public.items()} if secure else {},
    }
    drafts = {name: SiteSettings.checked({"name": name, **draft}) for name in public}

    authority = _write_certificates(place, gateway)
    if gateway:
        write_atomically(place / "nginx.conf", gateway.configuration())
    folders = {name: place / "sites" / slug for name, slug in _slugs(list(public)).items()}
    for name, site_folder in folders.items():
        settings = drafts[name]
        write_atomically(site_folder / SITE_FILE, _SITE_HEADER + toml_bytes(settings.as_json()))
        write_atomically(site_folder / PLAN_FILE, toml_bytes(fit.as_json()))
        write_atomically(site_folder / "ca.crt", authority)
        if name in private:
            write_atomically(site_folder / settings.key, private[name], PRIVATE)
    write_atomically(place / STUDY_FILE, toml_bytes(study.as_json()))
    return folders


def advice(folder: Path) -> Iterator[str]:
    """Yield advice on what the coordinator of this study would see of single sites."""
    study = StudySettings.read(folder)
    fit, _ = fit_options(None, study.fit)
    if len(study.sites) >= FEWEST_SECURE_SITES and not study.secure:
        yield (
            f"With {len(study.sites)} sites, we recommend --secure: the coordinator then learns "
            "totals alone. As it is, the coordinator sees each site's sums."
        )
    if study.secure and fit.site and fit.site in (*fit.feature_columns, *fit.by, fit.cluster):
        yield (
            f"Warning: the study has sums by '{fit.site}', and each of those is one site's own, "
            "despite the masks. Leave that column out, or tell the sites."
        )


def _site_keys(
    sites: Sequence[str], public_keys: Mapping[str, PathLike]
) -> tuple[dict[str, PublicKeys], dict[str, bytes]]:
    """Every site's public key, and the private keys that were made here."""
    from hftd.study import keys

    public = {name: PublicKeys.read(Path(path)) for name, path in public_keys.items()}
    private: dict[str, bytes] = {}
    for name in sites:
        if name not in public:
            private[name], node = keys.new_site_key()
            public[name] = PublicKeys(node)
    if not public:
        raise InputError("Name the study's sites, with --public-key SITE=FILE or --sites A,B,C.")
    if len({keys.public_pem(name, pair.node) for name, pair in public.items()}) < len(public):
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
