"""The times of all files and options on one scale: plain numbers, or else microseconds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from hftd.errors import InputError
from hftd.logs.account import Account
from hftd.logs.cells import times, zones
from hftd.logs.cells.dates import DAY
from hftd.logs.cells.durations import SECONDS
from hftd.logs.reading_options import DEFAULT_TIME_UNIT, ReadingOptions
from hftd.logs.roles import TIMES, LogFormat
from hftd.logs.rows import TimeScale

Tables = Mapping[int, pl.DataFrame]


def microseconds_in_unit(reading: ReadingOptions) -> float:
    return SECONDS[reading.time_unit or DEFAULT_TIME_UNIT] * 1e6


@dataclass(frozen=True)
class Scaling:
    """Turns a typed table's times into floats on one `scale`, and adds the column `until`.

    Attributes:
        has_hours: Whether any file has times of day.
        until: The end of observation, if it is the same for all episodes.
    """

    scale: TimeScale
    roles: list[str]
    has_hours: bool
    zone: str | None
    until: float | None = None

    def applied(self, table: pl.DataFrame) -> pl.DataFrame:
        columns = {role: self.scaled(table[role], role == "until_column") for role in self.roles}
        if "until_column" in columns:
            return table.with_columns(**columns, until=columns["until_column"])
        until = {} if self.until is None else {"until": pl.lit(self.until)}
        return table.with_columns(**columns, **until)

    def scaled(self, values: pl.Series, is_until: bool = False) -> pl.Series:
        if self.has_hours and values.dtype == pl.Date:
            return _edge_of_day(values, self.zone, is_until)
        return (values.dt.epoch("us") if values.dtype.is_temporal() else values).cast(pl.Float64)


def one_scale(tables: Tables, log_format: LogFormat, account: Account) -> Scaling:
    """Return the scaling that suits these rows of each file, which are by the files' numbers."""
    options = log_format.episodes
    reading = log_format.reading
    roles = [role for role in TIMES if getattr(options, role)]
    given = {"origin": options.origin, "until": None if options.until_column else options.until}
    moments = {
        key: times.moment(value, f"--{key}", reading)
        for key, value in given.items()
        if value is not None
    }
    kinds = {
        f"'{getattr(options, role)}' in {account.files[number].name}": table[role].dtype
        for number, table in tables.items()
        for role in roles
        if table[role].count()
    }
    files_are_dated = any(kind.is_temporal() for kind in kinds.values())
    has_hours = any(kind == pl.Datetime for kind in kinds.values())
    if not files_are_dated:
        # A number such as 20240131 is a date only beside dates.
        numbers = {key: value for key, value in given.items() if isinstance(value, float | int)}
        moments |= {key: pl.Series([value], dtype=pl.Float64) for key, value in numbers.items()}
    _require_one_kind(kinds | {f"--{key}": value.dtype for key, value in moments.items()})
    if files_are_dated and options.stop and not options.start:
        raise InputError(
            f"'{options.stop}' holds dates, so say when each period begins, with --start. "
            "If each row is an event, give --time and --until."
        )

    scaling = Scaling(TimeScale(), roles, has_hours, reading.time_zone)
    scaled = {key: scaling.scaled(value, key == "until")[0] for key, value in moments.items()}
    per_unit = microseconds_in_unit(reading) if files_are_dated else 1.0
    scale = TimeScale(files_are_dated, per_unit, scaled.get("origin"))
    return replace(scaling, scale=scale, until=scaled.get("until"))


def _require_one_kind(kinds: Mapping[str, pl.DataType]) -> None:
    """`kinds` are by what a message calls each column or option."""
    dates = [name for name, kind in kinds.items() if kind.is_temporal()]
    numbers = [name for name in kinds if name not in dates]
    if dates and numbers:
        raise InputError(
            f"{dates[0]} is a date, but {numbers[0]} is a number. Write all times in one way."
        )
    zones_of = {
        name: kind.time_zone for name, kind in kinds.items() if isinstance(kind, pl.Datetime)
    }
    zoned = [name for name, zone in zones_of.items() if zone]
    local = [name for name, zone in zones_of.items() if not zone]
    if zoned and local:
        raise InputError(
            f"{zoned[0]} has a time zone, but {local[0]} has none. Give --time-zone, such as UTC."
        )


def _edge_of_day(days: pl.Series, zone: str | None, is_end: bool) -> pl.Series:
    """Beside times of day, a day is its first moment, or as the end of observation its last."""
    midnight = days.dt.epoch("us") + DAY * is_end
    if zone:
        # Where the clocks skip midnight, the day begins an hour later.
        skipped = zones.localised(midnight + zones.HOUR, zone)
        midnight = zones.localised(midnight, zone).fill_null(skipped)
    return (midnight - int(is_end)).cast(pl.Float64)
