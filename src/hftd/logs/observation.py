"""What was seen of each episode: nothing after `until`, and nothing before an origin."""

from dataclasses import replace

import numpy as np
import polars as pl

from hftd.logs.events import NOTHING_HAPPENS, with_one_per_episode
from hftd.logs.options import EpisodeOptions
from hftd.logs.periods import SAME_TIME, end_times
from hftd.logs.rows import RowTable
from hftd.logs.site_log import LeftOut, SiteLog


def up_to_until(rows: RowTable, options: EpisodeOptions) -> tuple[RowTable, LeftOut]:
    """Leave out the rows that begin later. A period that goes on then is truncated there."""
    if options.until is None:
        return rows, LeftOut()
    if options.until_column:
        rows = with_one_per_episode(rows, "until", options.until_column)
    if options.time:
        is_later = pl.col("time") > pl.col("until")
    else:
        begins = pl.col("start") if options.start else pl.lit(0.0)
        is_later = pl.when("first").then(begins > pl.col("until"))
        is_later = is_later.otherwise(pl.col("stop").shift() > pl.col("until"))
    later = rows.table.select(is_later.fill_null(False)).to_series().to_numpy()
    is_written = rows.flag("event") if options.time else True
    left_out = LeftOut(
        later_rows=int((later & is_written).sum()),
        later_episodes=int((later & rows.flag("first")).sum()),
    )
    rows = rows.having(rows.table.filter(~later))
    return (rows if options.time else _cut(rows)), left_out


def _cut(rows: RowTable) -> RowTable:
    is_cut = (rows.table["stop"] > rows.table["until"]).fill_null(False)
    truncated = is_cut | rows.table.get_column("truncated", default=is_cut)
    cut = rows.overwritten(is_cut, NOTHING_HAPPENS)
    return cut.with_columns(truncated=truncated, stop=pl.min_horizontal("stop", "until"))


def from_the_origin(log: SiteLog, horizon: float | None) -> SiteLog:
    """Return what is at risk after time 0 and before the horizon, of periods on that clock."""
    entries = np.maximum(0.0, log.elapsed[log.starts])
    is_outside = end_times(log) <= entries
    if horizon:
        is_outside |= entries >= horizon * (1 - SAME_TIME)
    log = log.without(is_outside)
    stops = log.stops
    begins = np.maximum(0.0, log.elapsed)
    left_out = replace(log.left_out, never_at_risk=int(is_outside.sum()))
    clipped = replace(log, time=begins, duration=stops - begins, left_out=left_out)
    return clipped.taking(np.flatnonzero(stops > entries[~is_outside][log.episode]))
