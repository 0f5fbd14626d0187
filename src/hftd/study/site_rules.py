"""A site under its own settings: what it reads, and what it refuses."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hftd.logs.account import Account
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.site_log import SiteLog
from hftd.options.fit import FitOptions
from hftd.protocol.query import Content, Query, Refusal
from hftd.site.rows import RowCache, Rows
from hftd.site.site import Site
from hftd.site.small_cells.rules import CellRule, SiteRules
from hftd.study.settings import SITE_FILE, SiteSettings

if TYPE_CHECKING:
    from hftd.logs.roles import LogFormat

TakeAccount = Callable[[Account], None]


def permitted_site(
    settings: SiteSettings,
    options: FitOptions,
    secure: bool,
    take_account: TakeAccount,
    row_cache: RowCache | None = None,
    common_secret: bytes = b"",
) -> Site:
    """Return the site, or raise `Refusal`, now or later. `take_account` hears of its reading."""
    if settings.secure and not secure:
        raise Refusal(
            "its settings allow only a study with masks",
            details=f"To let the coordinator see its own sums, set secure = false in {SITE_FILE}.",
        )
    for column in options.site_file_columns:
        if column not in settings.columns:
            raise Refusal(f"its settings do not allow the column '{column}' to be read")
    if options.cluster and not settings.cluster_sums:
        raise Refusal("its cluster_sums do not allow sums by cluster")
    # One value that is recoded as a vast number would show its row in every sum.
    if options.recode and settings.recode is None:
        raise Refusal("its settings have no 'recode', and only they may change a cell")
    read_log = partial(_checked_log, settings, options, secure, take_account)
    cells = CellRule(settings.min_cell, secure, settings.own_levels)
    rules = SiteRules(cells, settings.show_size, common_secret)
    return Site.of(Rows(settings.name, read_log, rules, row_cache))


def is_sent_openly(query: Query[Any], settings: SiteSettings) -> bool:
    """Tell whether the answer leaves the site unmasked in a secure study."""
    is_shared = query.content is Content.OWN_RESULTS and settings.share_results
    return is_shared or query.content is Content.NAMES


def _checked_log(
    settings: SiteSettings, options: FitOptions, secure: bool, take_account: TakeAccount
) -> SiteLog:
    log = _read_log(settings, options, take_account)
    least = max(settings.min_episodes, 1 if secure else settings.min_cell)
    if log.episodes < least:
        raise Refusal(f"it has fewer than its minimum of {least} episodes")
    if secure and not log.transitions:
        raise Refusal("it has no transitions, and so would be no cover for the other sites")
    return log


def site_format(settings: SiteSettings, options: FitOptions) -> "LogFormat":
    """Return how this site reads its own file."""
    from hftd.options.log_format import log_format

    of_this_site = settings.model_dump(include=set(ReadingOptions.model_fields), exclude_none=True)
    return replace(
        log_format(options),
        episodes=options.without_site_column(),
        reading=options.model_copy(update=of_this_site),
        one_site=True,
    )


def _read_log(settings: SiteSettings, options: FitOptions, take_account: TakeAccount) -> SiteLog:
    from hftd.logs.reading import read_logs

    with settings.spill() as spill:
        sources = {settings.name: settings.data}
        (log,), account = read_logs(sources, site_format(settings, options), spill)
    take_account(account)
    # The warnings may quote a cell, so only their columns leave the site.
    uncertain_columns = frozenset(warning.column or "" for warning in account.all_warnings)
    return replace(log, writing=replace(log.writing, uncertain_columns=uncertain_columns))
