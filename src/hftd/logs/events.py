"""An event table as periods. Each event ends one, and a quiet one leads to the end of observation.

The rows are sorted, and their column `first` flags each episode's first.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.account import ReadingWarning
from hftd.logs.columns import MISSING_LEVEL, NO_CAUSE
from hftd.logs.roles import LogFormat
from hftd.logs.rows import RowTable
from hftd.logs.time_scale import Scaling

EPISODE = pl.col("first").cum_sum()
# What a row has, by role, that ends with no event.
NOTHING_HAPPENS: dict[str, object] = {
    "event": False,
    "terminal": False,
    "reward": 0.0,
    "cause": NO_CAUSE,
}
# A silence is suspect if so many events came in as long a time before it.
EVENTS_BEFORE_A_SILENCE = 30
KEPT_TIMES = 10_000


def from_their_starts(rows: RowTable, log_format: LogFormat) -> RowTable:
    """Return the rows with one at each episode's start. The column `event` flags the others."""
    options = log_format.episodes
    of_first_row = [*log_format.group_roles.values(), *["held"] * bool(options.holdout_rule)]
    rows = rows.with_columns(
        *(pl.col(role).first().over(EPISODE) for role in of_first_row),
        event=pl.col("time").is_not_null(),
        terminal=pl.col("terminal") if options.terminal else pl.lit(False),
    )
    if not options.start:
        return rows.with_columns(start=pl.col("time").min().over(EPISODE))
    rows = with_one_per_episode(rows, "start", options.start)
    _require_events_after_start(rows, log_format)
    # A row without a time is no event, unless something happens in it.
    reward = pl.col("reward").fill_null(0) if "reward" in rows.table.columns else pl.lit(0)
    is_idle = (reward == 0) & ~pl.col("terminal").fill_null(False)
    rows = rows.with_columns(time=pl.col("time").fill_null(pl.when(is_idle).then("start")))
    return _with_rows_at_starts(rows, log_format)


def with_one_per_episode(rows: RowTable, role: str, column: str) -> RowTable:
    """Return the rows with an episode's one value in all of them. Some may have left it empty."""
    rows = rows.with_columns(agreed=pl.col(role).max().over(EPISODE))
    if (differs := (rows.table[role] != rows.table["agreed"]).fill_null(False).to_numpy()).any():
        raise InputError(
            f"{rows.place(differs)}, column '{column}': another row of the episode has another "
            "time. An episode has only one. Correct it."
        )
    return rows.with_columns(pl.col("agreed").alias(role))


def _require_events_after_start(rows: RowTable, log_format: LogFormat) -> None:
    table = rows.table
    if (early := (table["time"] < table["start"]).fill_null(False).to_numpy()).any():
        row = table.row(int(np.argmax(early)), named=True)
        raise InputError(
            f"{rows.place(early)}: the event at {rows.scale.shown(row['time'])} is before its "
            f"'{log_format.episodes.start}', {rows.scale.shown(row['start'])}. Correct it."
        )


def _with_rows_at_starts(rows: RowTable, log_format: LogFormat) -> RowTable:
    """Before an episode's first event, only what never changes is known."""
    options = log_format.episodes
    table = rows.table
    is_late = (table["first"] & (table["time"] > table["start"])).fill_null(False).to_numpy()
    if not is_late.any():
        return rows
    holding = dict(log_format.state_roles)
    if options.rate_column:
        holding[options.rate_column] = "rate_column"
    unknown = {}
    for column, role in holding.items():
        if not table.select((pl.col(role).drop_nulls().n_unique().over(EPISODE) > 1).any()).item():
            continue
        if options.missing != "impute" or role == "rate_column":
            raise InputError(
                f"{rows.place(is_late)}: '{column}' changes from event to event, so it is not "
                f"known between '{options.start}' and the first one. Add a row without a "
                f"'{options.time}' that has it, or leave it out."
            )
        unknown[role] = MISSING_LEVEL if table[role].dtype == pl.String else None

    source = np.repeat(np.arange(table.height), 1 + is_late)
    is_added = pl.Series(np.diff(source, append=-1) == 0)
    longer = rows.having(table[source]).overwritten(is_added, NOTHING_HAPPENS | unknown)
    return longer.with_columns(
        time=pl.when(is_added).then("start").otherwise("time"),
        first=pl.col("first") & ~is_added.shift(fill_value=False),
    )


def as_periods(rows: RowTable) -> RowTable:
    """Return periods, each with the features of one event and the reward of the next."""
    moments = _merged(rows)
    first = moments["first"].to_numpy()
    ends_quietly = np.roll(first, -1) & ~moments["terminal"].to_numpy()
    closing = np.repeat(np.arange(moments.height), 1 + ends_quietly)
    is_quiet = np.diff(closing, prepend=-1) == 0
    opening = np.where(is_quiet | first[closing], closing, closing - 1)

    at_the_end = {"first": False, **NOTHING_HAPPENS}
    closed_by = moments.select(role for role in at_the_end if role in moments.columns)[closing]
    stop = pl.when(pl.Series(is_quiet)).then("until").otherwise(moments["time"].gather(closing))
    periods = moments[opening].with_columns(*closed_by, start="time", stop=stop)
    return rows.having(periods).overwritten(pl.Series(is_quiet), at_the_end)


def _merged(rows: RowTable) -> pl.DataFrame:
    """Return one row for each time of an episode. It has the features of the last one there."""
    table = rows.table
    begins = rows.flag("first") | rows.changes("time")
    firsts = np.flatnonzero(begins)
    is_terminal = rows.flag("terminal")
    together = {
        "first": rows.flag("first")[firsts],
        "terminal": np.logical_or.reduceat(is_terminal, firsts),
        "event": np.logical_or.reduceat(rows.flag("event") & ~is_terminal, firsts),
    }
    if "reward" in table.columns:
        together["reward"] = np.add.reduceat(table["reward"].fill_null(0).to_numpy(), firsts)
    if "cause" in table.columns:
        causes = table["cause"].to_numpy()
        together["cause"] = np.maximum.reduceat(causes, firsts)
        if (rival := is_terminal & (causes != together["cause"][np.cumsum(begins) - 1])).any():
            raise InputError(f"{rows.place(rival)}: the episode ends by two causes. Keep one.")
    return table.filter(np.roll(begins, -1)).with_columns(**together)


def telling_times(times: pl.Series) -> pl.Series:
    """Return enough of the events' times for `silence_warnings`."""
    times = times.drop_nulls().sort()
    earlier = times.head(-EVENTS_BEFORE_A_SILENCE)
    thinned = earlier.gather_every(len(earlier) // KEPT_TIMES + 1)
    return pl.concat([thinned, times.tail(EVENTS_BEFORE_A_SILENCE)])


def silence_warnings(
    events: pl.Series, scaling: Scaling, log_format: LogFormat
) -> Iterator[ReadingWarning]:
    """Warn if all events stop well before `until`, as they do where an export ended earlier."""
    times = events.sort().to_numpy()
    if scaling.until is None or len(times) < EVENTS_BEFORE_A_SILENCE:
        return
    silence = scaling.until - times[-1]
    is_busy_before = times[-1] - times[-EVENTS_BEFORE_A_SILENCE] < silence
    if is_busy_before and silence > np.diff(times).max():
        yield ReadingWarning(
            f"No event comes after {scaling.scale.shown(times[-1])}, so every episode counts as "
            "quiet from then to --until. If the records end there, give that as --until.",
            log_format.episodes.time,
        )
