"""`init`: a study's folder, with a part for the coordinator and one to hand to each site."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from hftd.core.errors import InputError
from hftd.core.settings import PathLike, toml_bytes
from hftd.core.text import decode, read_bytes
from hftd.runs.fit_options import FitKeywords, fit_options
from hftd.storage.files import require_unused, write_atomically
from hftd.study.processes import LOOPBACK, require_flower
from hftd.study.settings import SITE_FILE, STUDY_FILE, SiteSettings, StudySettings

PRIVATE = 0o600
_SITE_HEADER = b"""\
# This site's own settings. The coordinator cannot change them; read them before you join.
# columns: all that may be read.  min_episodes: below this, the site refuses to answer.
# cluster_sums: whether sums per value of a --cluster column may leave the site.
"""
# Flower serves its unauthenticated control interface on the same port as its nodes.
_GATEWAY = """\
# Lets sites reach the coordinator, and nobody reach Flower's control interface.
# In this folder, run: nginx -p "$PWD" -c nginx.conf
daemon off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path nginx-temp;
    proxy_temp_path nginx-temp;
    fastcgi_temp_path nginx-temp;
    scgi_temp_path nginx-temp;
    uwsgi_temp_path nginx-temp;
    proxy_http_version 1.1;
    proxy_request_buffering off;
    proxy_max_temp_file_size 0;
    server {{
        listen {listen} ssl;
        ssl_certificate certificates/server.crt;
        ssl_certificate_key certificates/server.key;
        client_max_body_size 512m;
        location ~ ^/v1/fleet/([a-z-]+)$ {{ proxy_pass https://{loopback}:{port}/v1/fleet/$1; }}
        location / {{ return 403; }}
    }}
}}
"""


def init(
    folder: PathLike,
    sites: Sequence[str] = (),
    *,
    public_keys: Mapping[str, PathLike] | None = None,
    address: str | None = None,
    port: int = 9092,
    quorum: int | None = None,
    deadline: float = 120.0,
    wait: float = 600.0,
    time_budget: float | None = None,
    config: PathLike | None = None,
    **options: Unpack[FitKeywords],
) -> dict[str, Path]:
    """Returns the folder to hand to each site. Sites in `public_keys` keep their own private key.

    Flower listens on loopback at `port`. Other hosts reach it at `address`, through nginx.
    """
    require_flower()
    from hftd.study import keys

    place, (fit, _) = Path(folder), fit_options(config, options)
    require_unused(place)
    public = {
        name: decode(read_bytes(Path(p)), str(p)).strip() for name, p in (public_keys or {}).items()
    }
    private: dict[str, bytes] = {}
    for name in sites:
        if name not in public:
            private[name], public[name] = keys.new_site_key()
    if not public:
        raise InputError("Name the study's sites, with --sites A,B,C.")
    if len({keys.public_pem(name, key) for name, key in public.items()}) < len(public):
        raise InputError("Two sites have the same public key. Each needs its own.")
    timing = {"deadline": deadline, "wait": wait, "time_budget": time_budget}
    study = StudySettings.checked(
        {
            "port": port,
            "quorum": len(public) // 2 + 1 if quorum is None else quorum,
            **timing,
            "sites": public,
            "fit": fit.as_json(),
        }
    )
    study.check()
    if address and not (parts := re.fullmatch(r"([A-Za-z0-9.-]+):(\d{1,5})", address)):
        raise InputError(f"The address '{address}' must look like coordinator.example.org:9443.")
    if address and parts and int(parts[2]) == port:
        raise InputError(
            f"nginx and Flower cannot both use port {port}. Change --address or --port."
        )

    authority, certificate, key = keys.certificates(
        [LOOPBACK, "localhost", *([parts[1]] if address and parts else [])]
    )
    write_atomically(place / "certificates/ca.crt", authority)
    write_atomically(place / "certificates/server.crt", certificate)
    write_atomically(place / "certificates/server.key", key, PRIVATE)
    if address and parts:
        listen = address if parts[1] in (LOOPBACK, "localhost") else parts[2]
        write_atomically(
            place / "nginx.conf",
            _GATEWAY.format(listen=listen, loopback=LOOPBACK, port=port).encode(),
        )
    folders = {name: place / "sites" / slug for name, slug in _slugs(list(public)).items()}
    for name, own in folders.items():
        settings = SiteSettings(
            name=name,
            coordinator=address or f"{LOOPBACK}:{port}",
            columns=fit.at_one_site().columns,
        )
        write_atomically(own / SITE_FILE, _SITE_HEADER + toml_bytes(settings.as_json()))
        write_atomically(own / "ca.crt", authority)
        if name in private:
            write_atomically(own / settings.key, private[name], PRIVATE)
    write_atomically(place / STUDY_FILE, toml_bytes(study.as_json()))
    return folders


def _slugs(names: list[str]) -> dict[str, str]:
    """Folder names that are harmless, and distinct even where letter case does not count."""
    slugs: dict[str, str] = {}
    for name in names:
        slug = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40] or "site"
        while slug.lower() in map(str.lower, slugs.values()):
            slug += f"-{len(slugs) + 1}"
        slugs[name] = slug
    return slugs
