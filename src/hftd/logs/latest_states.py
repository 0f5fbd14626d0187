"""Each episode of an event table at the end of observation, in the order of first appearance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.account import Account
from hftd.logs.cells import labels
from hftd.logs.columns import Past
from hftd.logs.episodes import episode_rows, log_of
from hftd.logs.periods import end_times
from hftd.logs.reading import sorted_rows
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.roles import LogFormat, typed_file
from hftd.logs.sheets import Sheet, Wanted, comparable
from hftd.logs.site_log import LeftOut
from hftd.logs.sources import Source, read_sheet
from hftd.logs.timelines import Timelines
from hftd.types import Bools, Floats


@dataclass(frozen=True)
class LatestStates:
    """One entry for each episode.

    Attributes:
        sheet: Its site and name as they are written, its last features, and its past.
        dated: Whether the table's times are dates.
    """

    sheet: Sheet
    names: list[str]
    past: Past
    has_ended: Bools
    dated: bool
    left_out: LeftOut


def latest_states(source: Source, log_format: LogFormat, marks: Sequence[str]) -> LatestStates:
    """The table need not have the column of sites. `marks` are the fit's decimal marks."""
    of_one_site = replace(log_format, episodes=log_format.episodes.without_site_column())
    site = log_format.episodes.site
    wanted = Wanted(of_one_site.columns, [site] if site else [])
    sheet = read_sheet(source, wanted, log_format.reading)
    sheet.earlier_marks = marks
    if not (site and sheet.has_column(site)):
        log_format = of_one_site
    options = log_format.episodes

    account = Account()
    written = sorted_rows([typed_file(sheet.name, sheet, log_format)], log_format, account)
    sheet.account.warnings += account.warnings
    written = written.with_columns(appears=pl.col("row").min().over("site", "episode"))
    rows, left_out, _ = episode_rows(written, log_format)
    log = log_of(sheet.name, rows, log_format)
    if not log.episodes:
        raise InputError(f"In {sheet.name}, every episode starts after --until. Give a later one.")
    order = np.argsort(rows.table["appears"].to_numpy()[log.lasts], kind="stable")
    lasts = rows.table[log.lasts[order]]
    past = Timelines(log).past(order, end_times(log)[order])

    appears = sheet.rows.search_sorted(lasts["appears"])
    columns = {
        key: sheet.column(key).gather(appears) for key in (options.site, options.episode) if key
    }
    columns |= {column: lasts[role] for column, role in log_format.state_roles.items()}
    so_far = {"age": past.age, "recency": past.quiet, "count": past.events, "total": past.total}
    taken = set(map(comparable, columns))
    for name, values in so_far.items():
        columns[f"history_{name}" if name in taken else name] = _tidy(values)
    typed = replace(
        Sheet.of(sheet.name, "", list(columns), pl.DataFrame(columns)),
        account=sheet.account,
        rows=lasts["row"],
        # Its cells are typed already, so nothing is left to say about how to read them.
        reading=ReadingOptions(missing_values=[]),
    )
    names = labels.written(sheet, str(options.episode)).gather(appears).to_list()
    return LatestStates(typed, names, past, log.complete[order], rows.scale.dated, left_out)


def _tidy(values: Floats) -> pl.Series:
    """Return sums without their rounding errors, and whole numbers as such."""
    rounded = pl.Series(values).round(6)
    return rounded.cast(pl.Int64) if (rounded % 1 == 0).all() else rounded
