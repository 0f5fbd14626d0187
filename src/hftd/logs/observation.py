"""What was seen of each episode: nothing after `until`, and nothing before an origin."""

from dataclasses import replace

import numpy as np
import polars as pl

from hftd.logs.columns import NO_CAUSE
from hftd.logs.events import with_one_per_episode
from hftd.logs.options import EpisodeOptions
from hftd.logs.periods import SAME_TIME, end_times
from hftd.logs.rows import RowTable
from hftd.logs.site_log import LeftOut, SiteLog


def up_to_until(rows: RowTable, options: EpisodeOptions) -> tuple[RowTable, LeftOut]:
    """Leave out the rows that begin later. A period that goes on then is `cut` there."""
    if options.until is None:
        return rows, LeftOut()
    if options.time:
        is_later = pl.col("time") > pl.col("until")
    else:
        if options.until_column:
            rows = with_one_per_episode(rows, "until", options.until_column)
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
    is_cut = (pl.col("stop") > pl.col("until")).fill_null(False)
    unseen = {"reward": 0.0, "terminal": False, "truncated": True, "cause": NO_CAUSE}
    changed = [
        pl.when(is_cut).then(value).otherwise(role).alias(role)
        for role, value in unseen.items()
        if role in rows.table.columns
    ]
    return rows.with_columns(*changed, cut=is_cut, stop=pl.min_horizontal("stop", "until"))


def from_the_origin(log: SiteLog, horizon: float | None) -> SiteLog:
    """Return what is at risk after time 0 and before the horizon, of periods on that clock."""
    entries = np.maximum(0.0, log.elapsed[log.starts])
    is_outside = end_times(log) <= entries
    if horizon:
        is_outside |= entries >= horizon * (1 - SAME_TIME)
    log = log.without(is_outside)
    assert log.duration is not None
    stops = log.elapsed + log.duration
    begins = np.maximum(0.0, log.elapsed)
    left_out = replace(log.left_out, never_at_risk=int(is_outside.sum()))
    clipped = replace(log, time=begins, duration=stops - begins, left_out=left_out)
    return clipped.taking(np.flatnonzero(stops > entries[~is_outside][log.episode]))
