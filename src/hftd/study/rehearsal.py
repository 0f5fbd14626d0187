"""`rehearse`: a whole study on loopback, with a real node for each site and nothing left behind."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from hftd.core import limits
from hftd.core.errors import HftdError
from hftd.core.settings import PathLike, read_toml, toml_bytes
from hftd.core.types import Json, Progress
from hftd.logs.options import FitOptions
from hftd.runs.fit_options import FitKeywords, fit_options
from hftd.storage.files import require_unused, write_atomically
from hftd.storage.folders import Folder
from hftd.study.enrolment import init
from hftd.study.processes import Child, free_port, require_flower
from hftd.study.serving import serve
from hftd.study.settings import SITE_FILE

if TYPE_CHECKING:
    from hftd.fitting.results import FitResult

SECONDS_PER_SITE = 60.0


def rehearse(
    data: Any = None,
    *,
    config: PathLike | None = None,
    time_budget: float | None = None,
    out: PathLike | None = None,
    progress: Progress | None = None,
    tell: Callable[[str], None] | None = None,
    **options: Unpack[FitKeywords],
) -> "FitResult":
    """What `hftd.fit` would return, but each site is a process that has only its own rows."""
    require_flower()
    from hftd.logs.reading import read_logs
    from hftd.logs.sources import named_sources
    from hftd.runs.fit import JOB

    settings, configured = fit_options(config, options)
    sources = named_sources(configured if data is None else data)
    if out is not None:
        require_unused(Path(out))
    # Here, a mistake in the data can be shown in full. A site would keep the details to itself.
    logs, warnings = read_logs(sources, settings)
    names = [log.name for log in logs]
    limits.check(
        "sites to rehearse", len(names), limits.REHEARSED_SITES, "Each takes three processes."
    )
    with (
        tempfile.TemporaryDirectory(prefix="hftd-study-", ignore_cleanup_errors=True) as scratch,
        ExitStack() as nodes,
    ):
        study, patience = (
            Path(scratch) / "study",
            SECONDS_PER_SITE * (len(names) + 1) + (time_budget or 0),
        )
        timing: Json = {"deadline": patience, "wait": patience, "time_budget": time_budget}
        folders = init(
            study, names, port=free_port(), quorum=len(names), **timing, **settings.as_json()
        )
        _hand_out(sources, settings, folders)
        sites = {
            name: nodes.enter_context(
                Child([sys.executable, "-m", "hftd", "study", "join", own], own / "join.log")
            )
            for name, own in folders.items()
        }
        try:
            result = serve(study, progress=progress, tell=tell)
        except HftdError as error:
            told = (
                f"\nSite '{name}': {site.output().strip().splitlines()[-1]}"
                for name, site in sites.items()
                if "Error" in site.output() or "Could not" in site.output()
            )
            raise type(error)(str(error) + "".join(told)) from None
    result = result.model_copy(update={"warnings": warnings + result.warnings})
    if out is not None:
        folder = Folder.create(
            Path(out), "fit", {"study": {"sites": names, "options": result.options}}
        )
        folder.finish(result.to_dict(), JOB.files(result))
    return result


def _hand_out(sources: dict[str, Any], options: FitOptions, folders: dict[str, Path]) -> None:
    """Give each site a file with its own rows, and settings that allow everything."""
    from hftd.logs.reading import split_by_site

    for name, (rows, decimal) in split_by_site(sources, options).items():
        rows.write_parquet(folders[name] / "log.parquet")
        generous = {"data": "log.parquet", "min_episodes": 1, "cluster_sums": True}
        settings = (
            read_toml(folders[name] / SITE_FILE)
            | generous
            | ({"decimal": decimal} if decimal else {})
        )
        write_atomically(folders[name] / SITE_FILE, toml_bytes(settings))
