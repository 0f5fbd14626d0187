"""When each row begins and ends."""

from dataclasses import replace

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.observation import from_the_origin
from hftd.logs.options import EpisodeOptions
from hftd.logs.periods import SAME_TIME, within_horizon
from hftd.logs.reading_options import DEFAULT_TIME_UNIT
from hftd.logs.roles import LogFormat
from hftd.logs.rows import RowTable
from hftd.logs.sequence import Steps
from hftd.logs.site_log import SiteLog
from hftd.logs.time_scale import microseconds_in_unit
from hftd.types import Floats

# Months differ in length, and so do the days on which clocks change.
UNEVEN_UNITS = 0.1


def timed(log: SiteLog, rows: RowTable, options: EpisodeOptions) -> SiteLog:
    """The log of these rows, with their times if the options need them."""
    if options.has_periods:
        log = _as_periods(log, rows, options)
    elif options.horizon:
        order = rows.table["order"].cast(pl.Float64).to_numpy() if options.order else None
        log = replace(log, time=_times_of_steps(log), written_time=order)
    if options.origin is not None:
        log = from_the_origin(log, options.horizon)
    # With a history, the horizon counts from every moment, so all of an episode teaches something.
    return within_horizon(log, options.horizon) if options.horizon and not options.history else log


def _as_periods(log: SiteLog, rows: RowTable, options: EpisodeOptions) -> SiteLog:
    scale = rows.scale
    stop = rows.table["stop"].to_numpy()
    start = np.roll(stop, 1)
    start[log.starts] = 0.0
    written = rows.table["start"].to_numpy() if "start" in rows.table.columns else None
    if written is not None:
        start[log.starts] = written[log.starts]
        _require_adjoining(rows, written, start, options)
    if (backwards := stop < start).any():
        at = int(np.argmax(backwards))
        raise InputError(
            f"{rows.place(backwards)}, column '{options.stop}': the period stops at "
            f"{scale.shown(stop[at])}, before it starts at {scale.shown(start[at])}. Correct it."
        )
    zero = start[log.starts][log.episode] if scale.origin is None else scale.origin
    return replace(
        log,
        duration=(stop - start) / scale.per_unit,
        time=(start - zero) / scale.per_unit,
        written_time=written if options.time_column else None,
        periods=True,
    )


def _require_adjoining(
    rows: RowTable, start: Floats, previous_stop: Floats, options: EpisodeOptions
) -> None:
    apart = ~np.isclose(start, previous_stop, rtol=0 if rows.scale.dated else SAME_TIME, atol=0)
    if not apart.any():
        return
    at = int(np.argmax(apart))
    remedy = "Add a row for the gap" if start[at] > previous_stop[at] else "Remove the overlap"
    raise InputError(
        f"{rows.place(apart)}, column '{options.start}': the period starts at "
        f"{rows.scale.shown(start[at])}, but the one before it stops at "
        f"{rows.scale.shown(previous_stop[at])}. {remedy}, or make them two episodes."
    )


def require_steps_of_one_unit(steps: Steps, log_format: LogFormat) -> None:
    """Refuse a horizon on rows with dates, where so many rows are not so many units of time."""
    options = log_format.episodes
    gaps = steps.rows.table["order"].diff().fill_null(0).to_numpy()
    is_off = abs(gaps / microseconds_in_unit(log_format.reading) - 1) > UNEVEN_UNITS
    if (uneven := steps.goes_on & is_off).any():
        unit = log_format.reading.time_unit or DEFAULT_TIME_UNIT
        raise InputError(
            f"{steps.rows.place(uneven)}: the dates in '{options.order}' are not each one "
            f"{unit.removesuffix('s')} apart, so --horizon {options.horizon:g} would count rows, "
            f"not {unit}. If rows are events, give --time {options.order} and --until, not "
            "--order. If they are even steps, name their --time-unit. To count rows, order them "
            "by a number."
        )


def _times_of_steps(log: SiteLog) -> Floats:
    if log.duration is None:
        return log.elapsed
    # Summed within each episode, so that earlier episodes add no rounding error.
    table = pl.DataFrame({"episode": log.episode, "duration": log.duration})
    before = pl.col("duration").shift(fill_value=0).cum_sum().over("episode")
    return table.select(before).to_series().to_numpy()
