"""`join`: a site. It answers from its own file until the study is over."""

import shlex
import stat
from collections.abc import Callable
from pathlib import Path

from hftd.errors import InputError
from hftd.storage.files import locked
from hftd.study.flower.processes import require_flower
from hftd.study.settings import SITE_FILE, SiteSettings, host_and_port
from hftd.study.site_state import SiteState
from hftd.text.decoding import read_bytes
from hftd.types import PathLike


def join(
    folder: PathLike,
    data: PathLike | None = None,
    *,
    fingerprint: str | None = None,
    key: PathLike | None = None,
    tell: Callable[[str], None] | None = None,
) -> Path:
    """Take part in a study as a site, until it is over.

    The site answers only the plan that it last previewed. It waits for a coordinator that has not
    started yet, and for one that restarts. In the end, the shared model and the site's own
    results are in `result`, within the site's folder.

    Args:
        folder: The site's folder, with its keys and what the coordinator has sent.
        data: The site's log, unless `site.toml` names it.
        fingerprint: That of the roster, once you have compared it with the other sites. A secure
            study needs it the first time. `preview` shows it.
        key: The site's own private key, if it is not the one in the folder.
        tell: Hears what happens, a sentence at a time.

    Returns:
        The path of the record of all that the site has sent.

    Raises:
        InputError: The plan has not been previewed, or the fingerprint not confirmed.
        HftdError: The coordinator refuses the key, or cannot be trusted or reached.

    Examples:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> import polars as pl
        >>> pl.DataFrame({"stay": range(20), "age": [40, 60] * 10, "cost": 3}).write_csv("log.csv")
        >>> north = hftd.study.init(
        ...     "study", ["north"], port=9193, secure=False, method="lstd",
        ...     episode="stay", reward="cost", features=["age"], gamma=1, ends="terminal",
        ... )["north"]
        >>> _ = hftd.study.enrol("study", {"north": hftd.study.keygen(north)})
        >>> rules = north / "site.toml"  # A site alone has to do without masks.
        >>> _ = rules.write_text(rules.read_text().replace("secure = true", "secure = false"))
        >>> _ = hftd.study.preview(north, "log.csv")
        >>> with ThreadPoolExecutor() as background:
        ...     coordinator = background.submit(hftd.study.serve, "study")
        ...     record = hftd.study.join(north, "log.csv")
        >>> record.name
        'sent.jsonl'
    """
    require_flower()
    from hftd.engine.stepper import compile_steppers
    from hftd.site.systems.sparse_operator import compile_kernels
    from hftd.study.flower.supernode import SuperNode
    from hftd.study.record import RECORD

    place = Path(folder).resolve()
    tell = tell or (lambda _: None)
    settings = _settings(place, data, key)
    _require_consent(place, settings, fingerprint)
    _check_log(settings)
    state = SiteState(place)
    with locked(place):
        state.begin(settings)
        columns = ", ".join(settings.columns)
        tell(f"Site '{settings.name}' offers the columns {columns} of {settings.data}.")
        # Now, so that the first round does not miss its deadline.
        compile_steppers()
        compile_kernels()
        record = place / RECORD
        tell(f"Connecting to {settings.coordinator}. All that is sent is recorded in {record}.")
        try:
            SuperNode(place, settings, tell).run()
        finally:
            state.discard_training_rows()
    tell("The study is finished.")
    if result := state.own_result():
        report = shlex.join(["hftd", "report", str(result)])
        tell(f"The shared model and this site's own results are in {result}. For a page: {report}")
    return record


def _settings(place: Path, data: PathLike | None, key: PathLike | None) -> SiteSettings:
    """Return the settings with absolute paths, and checked as far as that can be done alone."""
    from hftd.protocol.masks import public_key
    from hftd.study.keys import HOW_TO_MAKE, check_private_key
    from hftd.study.own_keys import own_key, path_beside

    settings = SiteSettings.read(place, data)
    host_and_port(settings.coordinator)
    private = Path(key).resolve() if key else place / settings.key
    read_bytes(place / "ca.crt")
    if not private.exists():
        raise InputError(f"There is no private key at {private}. {HOW_TO_MAKE}")
    check_private_key(str(private), read_bytes(private))
    for path in filter(Path.exists, (private, path_beside(private))):
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise InputError(f"Other users can read the private key {path}. Run chmod 600 on it.")
    enrolled = settings.roster.get(settings.name)
    if enrolled and public_key(own_key(private)) != enrolled:
        raise InputError(
            f"The roster in {SITE_FILE} has another key for '{settings.name}' than "
            f"{path_beside(private)}. Send the coordinator this site's public keys again."
        )
    return settings.model_copy(update={"key": str(private)})


def _require_consent(place: Path, settings: SiteSettings, fingerprint: str | None) -> None:
    from hftd.study.plans import PREVIEWED_FILE
    from hftd.study.rosters import Roster

    if not (place / PREVIEWED_FILE).exists():
        raise InputError(
            "A site answers only the plan that it has previewed. Run this first: "
            + shlex.join(["hftd", "study", "preview", str(place), str(settings.data)])
        )
    if settings.roster:
        Roster(place, settings).confirm(fingerprint)
    elif settings.secure:
        raise InputError(
            "This study has no masks, so the coordinator would see this site's own sums. To allow "
            f"that, set secure = false in {place / SITE_FILE}."
        )


def _check_log(settings: SiteSettings) -> None:
    from hftd.logs.large_files import large_file
    from hftd.logs.sheets import Sheet, Wanted
    from hftd.logs.sources import TableFile, files_of, read_whole, require_rows

    wanted = Wanted(settings.columns)
    # The study's own options may settle a doubtful row, so none is refused yet.
    lenient = settings.model_copy(update={"totals": "keep", "short_rows": "pad"})

    def some_rows(file: TableFile) -> Sheet:
        with settings.spill() as spill:
            large = large_file(file, wanted, lenient, spill)
        sheet = large.sample if large else read_whole(file, wanted, lenient)
        return sheet.having(sheet.frame.clear(min(1, sheet.frame.height)), sheet.rows[:1])

    require_rows(map(some_rows, files_of(Path(str(settings.data)))))
