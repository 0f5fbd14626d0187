"""Columns that put rows in order: numbers, dates, times of day or durations."""

import datetime
import re

import polars as pl

from hftd.logs.account import quoted
from hftd.logs.cells import dates, durations, missing
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.numbers import numbers
from hftd.logs.cells.text import stripped, unstripped
from hftd.logs.cells.written_times import WrittenTimes
from hftd.logs.sheets import Sheet

_SAMPLE = 1000
_LIKE_A_NUMBER = r"^[+\-−]?(\d*[.,]?\d+([eE][+-]?\d+)?|\d{1,3}([.,\s'’]\d{3})+([.,]\d+)?)$"
# By their number of digits: the dates that do not sort as numbers do.
_YEAR_LAST = {8: ("%m%d%Y", "%d%m%Y"), 6: ("%m%d%y", "%d%m%y")}
# So many numbers do not all spell a date by chance.
_FEWEST_TO_JUDGE = 3
# A spreadsheet stores a time of day as one on its day zero.
_DAY_ZERO = datetime.date(1899, 12, 31)


def positions(sheet: Sheet, name: str) -> Positions:
    column = sheet.column(name)
    if durations.are_written_out(column, for_certain=True):
        column = durations.from_text(sheet, name)
    if column.dtype.is_temporal():
        return _from_temporal(column)
    if not _holds_numbers(sheet, name):
        return WrittenTimes(sheet, name, _text(sheet, name)).positions()
    if (digits := _digits_of_dates(sheet, name)) is not None:
        return WrittenTimes(sheet, name, digits).positions()
    values = _exact_numbers(sheet, name)
    _warn_of_dates_as_numbers(sheet, name, values)
    return Positions(values, "numbers", "numbers")


def possible_positions(value: str, date_format: str | None) -> dict[dates.Scale, float]:
    """What one number, ISO date or time is on each scale. A `date_format` may apply to it too."""
    cell = pl.Series([value])
    readings = dates.readings(cell, None)
    if date_format:
        readings |= dates.readings(cell, date_format)
    ways = [way for way in (dates.CLOCK, dates.ISO, dates.GIVEN) if way in readings]
    found = {
        dates.scale_of(way, date_format): readings[way][0] for way in ways if readings[way].count()
    }
    if (number := cell.cast(pl.Float64, strict=False)).count():
        found["numbers"] = number[0]
    return found


def _text(sheet: Sheet, name: str) -> pl.Series:
    return missing.among_numbers(sheet, name, stripped(sheet, name))


def _from_temporal(column: pl.Series) -> Positions:
    if column.dtype == pl.Duration:
        return Positions(column.dt.total_microseconds(), "durations", "durations")
    if column.dtype == pl.Datetime and (column.dt.date() == _DAY_ZERO).all():
        column = column.dt.time()
    if column.dtype == pl.Time:
        return Positions(column.to_physical() // 1000, "times of day", dates.CLOCK)
    zoned = getattr(column.dtype, "time_zone", None) is not None
    return Positions(column.dt.epoch("us"), "dates", "dates", zoned)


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
    if date_format is None:
        return None
    text = _text(sheet, name)
    if re.fullmatch(r"(%[YymdHMSj])+", date_format):
        # A number has lost the zero that January, or the first of a month, begins with.
        width = len(datetime.datetime(2000, 1, 1).strftime(date_format))
        text = text.str.replace(r"\.0+$", "").str.zfill(width)
    sample = text.drop_nulls().head(_SAMPLE)
    fitting = dates.readings(sample, date_format)[dates.GIVEN].count()
    return text if 2 * fitting >= len(sample) else None


def _warn_of_dates_as_numbers(sheet: Sheet, name: str, values: pl.Series) -> None:
    """Dates like 12312023 and 01012024 are out of order as numbers."""
    if not values.head(_SAMPLE).is_between(10_100, 31_129_999).all():
        return
    distinct = values.drop_nulls().unique().sort()
    if len(distinct) < _FEWEST_TO_JUDGE:
        return
    width = 8 if distinct[-1] >= 10**6 else 6
    digits = distinct.cast(pl.String).str.strip_suffix(".0").str.zfill(width)
    if width == 8 and not digits.str.contains(r"(19|20)\d\d$").all():
        return
    for pattern in _YEAR_LAST[width]:
        read = dates.readings(digits, pattern)[dates.GIVEN]
        if not read.has_nulls() and not read.is_sorted():
            sheet.account.warn(
                name,
                f"it is sorted as numbers, but {quoted(digits.head(2).to_list())} look like dates. "
                f"If they are, give --date-format, such as '{pattern}'.",
            )
            return
