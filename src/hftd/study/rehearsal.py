"""`rehearse`: a whole study on loopback, with a real node for each site and nothing left behind."""

import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from hftd import limits
from hftd.errors import HftdError
from hftd.logs.account import Account
from hftd.options.fit import FitOptions
from hftd.options.keywords import StudyKeywords
from hftd.options.log_format import log_format
from hftd.protocol.masks import fingerprint
from hftd.runtime.threads import available_threads
from hftd.settings.table import read_toml, toml_bytes
from hftd.solvers.choice import may_train_in_rounds
from hftd.storage.files import write_atomically
from hftd.storage.folders import require_new
from hftd.study.enrolment import enrol, init
from hftd.study.flower.processes import Child, free_port, require_flower
from hftd.study.own_keys import keygen
from hftd.study.plans import note_as_previewed
from hftd.study.rosters import Roster
from hftd.study.serving import POLL_SECONDS, serve
from hftd.study.settings import (
    DEFAULT_MIN_CELL,
    DEFAULT_MIN_EPISODES,
    SITE_FILE,
    STUDY_FILE,
    SiteSettings,
)
from hftd.study.site_state import SiteState
from hftd.tasks.configuration import fit_options
from hftd.tasks.log_task import with_account
from hftd.types import Json, PathLike, Progress

if TYPE_CHECKING:
    from hftd.logs.site_shares import SiteShare

SECONDS_PER_SITE = 60.0
# With more at work, a task may take longer to start than the 30 s that Flower allows.
SITES_PER_CORE = 2


def rehearse(
    data: Any = None,
    *,
    config: PathLike | None = None,
    time_budget: float | None = None,
    secure: bool = True,
    min_cell: int = DEFAULT_MIN_CELL,
    min_episodes: int = DEFAULT_MIN_EPISODES,
    own_levels: bool = False,
    out: PathLike | None = None,
    progress: Progress | None = None,
    tell: Callable[[str], None] | None = None,
    **options: Unpack[StudyKeywords],
) -> Any:
    """Run a whole study on this machine. Each site is a process that has only its own rows.

    The sites have the settings that `init` drafts. Where those would refuse the plan outright,
    such as one with clusters, they allow it, and `tell` hears what real sites would have to set.

    Args:
        data: The logs of all sites, as for `hftd.fit`.
        config: A TOML file with the options of a fit. Keywords override it.
        time_budget: The seconds in which each site takes as many local steps as it manages.
        secure: Whether sites mask their sums. The result then has no rows of sites.
        min_cell: No sum of outcomes or features rests on fewer episodes.
        min_episodes: A site with fewer refuses.
        own_levels: Whether the sites allow totals for a level that fewer than three of them hold.
        out: A new folder for the result.
        progress: Called with how much is done, and of how much.
        tell: Hears what happens, a sentence at a time.
        **options: The options of a fit or an evaluation, or with `learn=True` those of `learn`.

    Returns:
        What `hftd.fit` would return, or with policies `hftd.evaluate`.

    Examples:
        >>> import polars as pl
        >>> log = pl.DataFrame({"stay": range(10), "ward": ["a", "b"] * 5, "cost": [2, 8] * 5})
        >>> result = hftd.study.rehearse(
        ...     {"north": log}, secure=False,
        ...     episode="stay", reward="cost", features=["ward"], gamma=1, ends="terminal",
        ... )
        >>> round(result.start_value, 6)
        5.0
    """
    require_flower()
    settings, configured = fit_options(config, options)
    if out is not None:
        require_new(Path(out))
    settings, rows, account = _rows_by_site(configured if data is None else data, settings)
    names = sorted(rows)
    remedy = "Each takes three processes."
    limits.check("sites to rehearse", len(names), limits.REHEARSED_SITES, remedy)

    patience = SECONDS_PER_SITE * (len(names) + 1) + (time_budget or 0)
    keywords: Json = {"deadline": patience, "wait": patience, "time_budget": time_budget}
    keywords |= {"secure": secure, "min_cell": min_cell, "min_episodes": min_episodes}
    consent = _needed_consent(settings, secure, time_budget)
    with tempfile.TemporaryDirectory(prefix="hftd-study-", ignore_cleanup_errors=True) as scratch:
        study = Path(scratch) / "study"
        folders = init(study, names, port=free_port(), **keywords, **settings.as_json())
        enrol(study, {name: keygen(folder) for name, folder in folders.items()})
        if consent and tell:
            tell(f"Real sites would have to set this in their {SITE_FILE}: {_as_keys(consent)}.")
        at_once = SITES_PER_CORE * available_threads()
        _amend(study / STUDY_FILE, {"at_once": at_once})
        for name, folder in folders.items():
            reading = rows[name].write(folder / "log")
            _amend(
                folder / SITE_FILE, reading | consent | {"data": "log", "own_levels": own_levels}
            )
            _agree(folder, settings)
        result = _serve_with_sites(study, folders, at_once, progress, tell)
    result = with_account(result, account)
    if out is not None:
        result.save(out)
    return result


def _rows_by_site(
    data: Any, options: FitOptions
) -> tuple[FitOptions, dict[str, "SiteShare"], Account]:
    """Return the options with whole column names, the rows, and how the files were read."""
    from hftd.logs.log_files import typed_files
    from hftd.logs.reading import TypedLog
    from hftd.logs.site_shares import shares
    from hftd.logs.sources import named_sources
    from hftd.tasks.configuration import with_whole_names

    sources = named_sources(data)
    options, files = with_whole_names(
        options, lambda tried: list(typed_files(sources, log_format(tried)))
    )
    # Here, a mistake in the data can be shown in full. A site would keep the details to itself.
    account = Account()
    logs = TypedLog.of_whole(files, log_format(options)).site_logs(account)
    return options, shares(files, log_format(options), [log.name for log in logs]), account


def _needed_consent(options: FitOptions, secure: bool, time_budget: float | None) -> Json:
    """Return the settings without which a site would refuse this plan."""
    steps_by_size = (
        may_train_in_rounds(options, time_budget is not None) and not options.local_steps
    )
    consent: Json = {} if secure else {"secure": False}
    if secure and (steps_by_size or options.weights == "sites"):
        consent["show_size"] = True
    if options.cluster:
        consent["cluster_sums"] = True
    return consent


def _as_keys(settings: Json) -> str:
    return ", ".join(toml_bytes(settings).decode().splitlines())


def _agree(folder: Path, options: FitOptions) -> None:
    """Do what a site's operator does by `preview` and `--fingerprint`."""
    note_as_previewed(folder, options)
    if (roster := Roster(folder, SiteSettings.read(folder, None))).keys:
        roster.confirm(fingerprint(roster.keys))


def _amend(path: Path, changes: Json) -> None:
    write_atomically(path, toml_bytes(read_toml(path) | changes))


@contextmanager
def _joining(folders: Mapping[str, Path], at_once: int) -> Iterator[dict[str, Child]]:
    """Starts the sites in the background, no more than so many `at_once` until they have joined."""
    sites: dict[str, Child] = {}
    is_over = threading.Event()

    def is_starting(name: str) -> bool:
        return sites[name].running and not SiteState(folders[name]).joined.exists()

    def start_sites() -> None:
        for name, folder in folders.items():
            while sum(map(is_starting, sites)) >= at_once:
                if is_over.wait(POLL_SECONDS):
                    return
            command = [sys.executable, "-m", "hftd", "study", "join", folder]
            sites[name] = stack.enter_context(Child(command, folder / "join.log"))

    with ExitStack() as stack, ThreadPoolExecutor(1) as background:
        background.submit(start_sites)
        try:
            yield sites
        finally:
            is_over.set()


def _serve_with_sites(
    study: Path,
    folders: Mapping[str, Path],
    at_once: int,
    progress: Progress | None,
    tell: Callable[[str], None] | None,
) -> Any:
    with _joining(folders, at_once) as sites:
        try:
            return serve(study, progress=progress, tell=tell)
        except HftdError as error:
            outputs = {name: site.output().strip() for name, site in dict(sites).items()}
            complaints = [
                f"Site '{name}': {output.splitlines()[-1]}"
                for name, output in outputs.items()
                if "Error" in output or "Could not" in output or "Refused" in output
            ]
            raise type(error)("\n".join([str(error), *complaints])) from None
