"""Columns that put rows in order: numbers, dates, times of day or durations."""

import datetime
import re
from contextlib import suppress

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import dates, durations, marks, missing, value_labels, zones
from hftd.logs.cells.dates import Positions, Rival
from hftd.logs.cells.numbers import lengths_of_time, numbers
from hftd.logs.cells.text import faulty_cell, stripped, unstripped
from hftd.logs.cells.written_times import WrittenTimes
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Sheet

_SAMPLE = 1000
_LIKE_A_NUMBER = r"^[+\-−]?(\d*[.,]?\d+([eE][+-]?\d+)?|\d{1,3}([.,\s'’]\d{3})+([.,]\d+)?)$"
# By their number of digits: the dates that do not sort as numbers do.
_YEAR_LAST = {8: ("%m%d%Y", "%d%m%Y"), 6: ("%m%d%y", "%d%m%y")}
_YEAR_FIRST = "%Y%m%d"
_NOT_DATES = "If they are plain numbers, give --date-format ''."
# A spreadsheet stores a time of day as one on its day zero.
_DAY_ZERO = datetime.date(1899, 12, 31)


def order(sheet: Sheet, name: str) -> Positions:
    """Return the positions of a column that only has to put rows in order."""
    found = positions(value_labels.for_order(sheet, name), name)
    if found.scale != dates.CLOCK or not sheet.reading.day_starts:
        return found
    start = dates.readings(pl.Series([sheet.reading.day_starts]), None)[dates.CLOCK][0]
    return found._replace(values=(found.values - start) % dates.DAY)


def positions(sheet: Sheet, name: str) -> Positions:
    """Return a column as numbers that can be compared."""
    column = sheet.column(name)
    if durations.are_written_out(column, for_certain=True):
        column = durations.from_text(sheet, name)
    if column.dtype.is_temporal():
        return _from_temporal(sheet, name, column)
    if not _holds_numbers(sheet, name):
        text = _text(sheet, name)
        if text.head(_SAMPLE).str.starts_with(f"{_DAY_ZERO} ").any():
            text = text.str.strip_prefix(f"{_DAY_ZERO} ")
        return WrittenTimes(sheet, name, text).positions()
    if (digits := _digits_of_dates(sheet, name)) is not None:
        return WrittenTimes(sheet, name, digits).positions()
    try:
        values = _exact_numbers(sheet, name)
    except marks.AmbiguousMarkError:
        return _with_either_mark(sheet, name)
    return Positions(values, "numbers", "numbers", rivals=_as_dates(sheet, values, False))


def moments(sheet: Sheet, name: str) -> pl.Series:
    """Return when things happen, where distances matter: as numbers, days or points in time."""
    column = sheet.column(name)
    if column.dtype == pl.Duration or durations.are_written_out(column):
        return lengths_of_time(sheet, name)
    has_numbers = not column.dtype.is_temporal() and _holds_numbers(sheet, name)
    if not column.count() or (has_numbers and _digits_of_dates(sheet, name) is None):
        return _numbers_or_days(sheet, name)
    # Days stay whole days apart, whatever the clocks of a time zone do between them.
    local = positions(sheet.read_with(time_zone=None), name)
    are_days = not local.zoned and (local.values % dates.DAY == 0).all()
    found = local if are_days or not sheet.reading.time_zone else positions(sheet, name)
    _require_certain_dates(sheet, name, found)
    values = found.values.cast(pl.Datetime("us", "UTC" if found.zoned else None))
    return values.cast(pl.Date) if are_days else values


def moment(value: float | str, flag: str, reading: ReadingOptions) -> pl.Series:
    """Return one number or date that an option gives, as `moments` would a cell."""
    text = f"{value:.15g}" if isinstance(value, float | int) else value
    sheet = Sheet.of(flag, "", [flag], pl.DataFrame({flag: [text]}))
    sheet.reading = reading
    # However the files write their dates, the year may come first here.
    for date_format in (reading.date_format and None, reading.date_format):
        with suppress(InputError):
            return moments(sheet.read_with(date_format=date_format, decimal="."), flag)
    raise InputError(f"In {flag}, '{text}' is neither a number nor a date like 2024-03-31.")


def _numbers_or_days(sheet: Sheet, name: str) -> pl.Series:
    """Dates like 20240131 would be the wrong distance apart as numbers."""
    values = lengths_of_time(sheet, name)
    as_dates = _as_dates(sheet, values, True)
    if list(as_dates) == [_YEAR_FIRST]:
        return as_dates[_YEAR_FIRST].values.cast(pl.Datetime("us")).cast(pl.Date)
    for rival in as_dates.values():
        raise InputError(f"{sheet.name}, column '{name}': {rival.doubt}")
    return values


def _require_certain_dates(sheet: Sheet, name: str, found: Positions) -> None:
    if found.scale != "dates":
        raise InputError(
            f"{sheet.name}, column '{name}' holds {found.scale}, which do not tell how far apart "
            "two rows are. Write dates with them, or numbers."
        )
    for rival in found.rivals.values():
        raise InputError(f"{sheet.name}, column '{name}' is unclear: {rival.doubt}")


def possible_positions(value: str, reading: ReadingOptions) -> dict[dates.Scale, float]:
    """What one number, ISO date or time is on each scale. The date format may apply to it too."""
    cell = pl.Series([value])
    date_format = reading.date_format
    readings = dates.readings(cell, None)
    if date_format:
        readings |= dates.readings(cell, date_format)
    ways = [way for way in (dates.CLOCK, dates.ISO, dates.GIVEN) if way in readings]
    found = {
        dates.scale_of(way, date_format): readings[way][0] for way in ways if readings[way].count()
    }
    if "dates" in found and reading.time_zone and not zones.has_offset(cell).any():
        if (moment := zones.localised(pl.Series([found["dates"]]), reading.time_zone)[0]) is None:
            raise InputError(f"'{value}' {zones.NO_MOMENT}")
        found["dates"] = moment
    if (number := cell.cast(pl.Float64, strict=False)).count():
        found["numbers"] = number[0]
    return found


def _text(sheet: Sheet, name: str) -> pl.Series:
    return missing.among_numbers(sheet, name, stripped(sheet, name))


def _from_temporal(sheet: Sheet, name: str, column: pl.Series) -> Positions:
    if column.dtype == pl.Duration:
        return Positions(column.dt.total_microseconds(), "durations", "durations")
    if column.dtype == pl.Datetime and (column.dt.date() == _DAY_ZERO).all():
        column = column.dt.time()
    if column.dtype == pl.Time:
        return Positions(column.to_physical() // 1000, "times of day", dates.CLOCK)
    moments = column.dt.epoch("us")
    zoned = getattr(column.dtype, "time_zone", None) is not None
    if zoned or not sheet.reading.time_zone:
        return Positions(moments, "dates", "dates", zoned)
    in_utc = zones.localised(moments, sheet.reading.time_zone)
    if in_utc.null_count() > moments.null_count():
        raise faulty_cell(sheet, name, in_utc.is_null() & moments.is_not_null(), zones.NO_MOMENT)
    return Positions(in_utc, "dates", "dates", True)


def _with_either_mark(sheet: Sheet, name: str) -> Positions:
    text = marks.tidied(_text(sheet, name))
    with_point, with_comma = (marks.read_with(text, mark) for mark in ".,")
    doubt = "its numbers have a mark for decimals or for thousands. Give --decimal ',' or '.'."
    rivals = {"decimal commas": Rival(with_comma, "numbers", doubt)}
    return Positions(with_point, "numbers", "numbers", rivals=rivals)


def _holds_numbers(sheet: Sheet, name: str) -> bool:
    column = sheet.column(name)
    if column.dtype.is_numeric() or not column.count():
        return True
    sample = unstripped(sheet, name).drop_nulls().head(_SAMPLE).str.strip_chars()
    sample = sample.filter(sample.str.contains(r"\d"))
    return len(sample) > 0 and sample.str.contains(_LIKE_A_NUMBER).sum() * 2 >= len(sample)


def _exact_numbers(sheet: Sheet, name: str) -> pl.Series:
    """Whole numbers stay whole, since a float would round the nanoseconds of a time stamp."""
    column = sheet.column(name)
    if column.dtype.is_integer() or column.dtype == pl.String:
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() > column.null_count():
            whole = stripped(sheet, name).cast(pl.Int128, strict=False)
        if whole.null_count() == column.null_count():
            return whole
    return numbers(sheet, name)


def _digits_of_dates(sheet: Sheet, name: str) -> pl.Series | None:
    """Numbers as the dates that they stand for, if the date format is meant for them."""
    date_format = sheet.reading.date_format
    if not date_format:
        return None
    text = _text(sheet, name)
    if re.fullmatch(r"(%[YymdHMSj])+", date_format):
        # A number has lost the zero that January, or the first of a month, begins with.
        width = len(datetime.datetime(2000, 1, 1).strftime(date_format))
        text = text.str.replace(r"\.0+$", "").str.zfill(width)
    sample = text.drop_nulls().head(_SAMPLE)
    fitting = dates.readings(sample, date_format)[dates.GIVEN].count()
    return text if 2 * fitting >= len(sample) else None


def _as_dates(sheet: Sheet, values: pl.Series, as_amounts: bool) -> dict[str, Rival]:
    """Return the readings of numbers as dates, such as 12312023, that would be in another order.

    Taken `as_amounts`, any date of eight digits is misread, and six are too few to tell.
    """
    sample = values.head(_SAMPLE)
    may_be_dates = sample.is_between(10_100, 31_129_999).all() and sample.count()
    if sheet.reading.date_format == "" or not may_be_dates:
        return {}
    distinct = values.drop_nulls().unique().sort()
    width = 8 if as_amounts or distinct[-1] >= 10**6 else 6
    digits = distinct.cast(pl.String).str.strip_suffix(".0").str.zfill(width)
    rivals = {}
    for pattern in [*_YEAR_LAST[width], *[_YEAR_FIRST] * as_amounts]:
        year = r"^(19|20)\d{6}$" if pattern == _YEAR_FIRST else r"^\d{4}(19|20)\d\d$|^\d{6}$"
        if not digits.str.contains(year).all():
            continue
        if not (moments := dates.readings(digits, pattern)[dates.GIVEN]).has_nulls():
            doubt = (
                f"numbers like {digits[0]} may be dates. If they are, give --date-format, such as "
                f"'{pattern}' or '{_YEAR_FIRST if width == 8 else '%y%m%d'}'. {_NOT_DATES}"
            )
            by_row = values.replace_strict(distinct, moments, default=None)
            rivals[pattern] = Rival(by_row, "dates", doubt)
    return rivals
