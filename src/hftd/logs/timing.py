"""When each row begins and ends, and what a horizon leaves of an episode."""

from dataclasses import replace

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.options import EpisodeOptions
from hftd.logs.periods import SAME_TIME
from hftd.logs.rows import RowTable
from hftd.logs.site_log import SiteLog
from hftd.types import Floats


def timed(log: SiteLog, rows: RowTable, options: EpisodeOptions) -> SiteLog:
    """The log of these rows, with their times if the options need them."""
    if options.stop:
        log = _as_periods(log, rows, options)
    elif options.horizon:
        order = rows.table["order"].cast(pl.Float64).to_numpy() if options.order else None
        log = replace(log, time=_times_of_steps(log), written_time=order)
    return _within(log, options.horizon) if options.horizon else log


def _as_periods(log: SiteLog, rows: RowTable, options: EpisodeOptions) -> SiteLog:
    stop = rows.table["stop"].to_numpy()
    start = np.roll(stop, 1)
    start[log.starts] = 0.0
    written = rows.table["start"].to_numpy() if options.start else None
    if written is not None:
        start[log.starts] = written[log.starts]
        _require_adjoining(rows, written, start, options)
    if (backwards := stop < start).any():
        at = int(np.argmax(backwards))
        raise InputError(
            f"{rows.place(backwards)}, column '{options.stop}': the period stops at {stop[at]:g}, "
            f"before it starts at {start[at]:g}. Correct it."
        )
    time = start - start[log.starts][log.episode]
    return replace(log, duration=stop - start, time=time, written_time=written, periods=True)


def _require_adjoining(
    rows: RowTable, start: Floats, previous_stop: Floats, options: EpisodeOptions
) -> None:
    apart = ~np.isclose(start, previous_stop, rtol=SAME_TIME, atol=0)
    if not apart.any():
        return
    at = int(np.argmax(apart))
    remedy = "Add a row for the gap" if start[at] > previous_stop[at] else "Remove the overlap"
    raise InputError(
        f"{rows.place(apart)}, column '{options.start}': the period starts at {start[at]:.12g}, "
        f"but the one before it stops at {previous_stop[at]:.12g}. {remedy}, or make them two "
        "episodes."
    )


def _times_of_steps(log: SiteLog) -> Floats:
    if log.duration is None:
        return log.elapsed
    # Summed within each episode, so that earlier episodes add no rounding error.
    table = pl.DataFrame({"episode": log.episode, "duration": log.duration})
    before = pl.col("duration").shift(fill_value=0).cum_sum().over("episode")
    return table.select(before).to_series().to_numpy()


def _within(log: SiteLog, horizon: float) -> SiteLog:
    """An episode that is seen up to the horizon terminates there."""
    time = log.elapsed
    almost = horizon * (1 - SAME_TIME)
    seen_until = time
    reward = log.reward
    duration = log.duration
    counts = time < almost
    if duration is not None:
        if log.periods:
            seen_until = time + duration
            ends_in_time = seen_until <= horizon * (1 + SAME_TIME)
            reward = np.where(ends_in_time, reward, 0.0)
            counts |= ends_in_time
        duration = np.clip(horizon - time, 0.0, duration)
    complete = log.complete | (seen_until[log.lasts] >= almost)
    shortened = replace(log, reward=reward, duration=duration, complete=complete)
    return shortened.taking(np.flatnonzero(counts))
