"""Columns that put rows in order: numbers, dates or times."""

import itertools

import polars as pl

from hftd.errors import InputError
from hftd.logs import cells
from hftd.logs.sheets import Sheet

_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_AFTER_DATE = ("", *(f" {clock}" for clock in _CLOCKS), " %H:%M:%S%.f%#z", " %H:%M%#z")
_DATES = {
    "year first": ("%Y-%m-%d",),
    "day first": ("%d-%m-%Y",),
    "month first": ("%m-%d-%Y",),
    "day first, short year": ("%d-%m-%y",),
    "month first, short year": ("%m-%d-%y",),
    "month by name": ("%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y"),
}
_SHAPES = {
    "year first": r"^\d{4}-",
    "day first": r"^\d\d?-\d\d?-\d{4}",
    "month first": r"^\d\d?-\d\d?-\d{4}",
    "day first, short year": r"^\d\d?-\d\d?-\d\d\b",
    "month first, short year": r"^\d\d?-\d\d?-\d\d\b",
    "month by name": r"[A-Za-z]{3}",
}


def positions(sheet: Sheet, name: str, date_format: str | None) -> pl.Series:
    """Numbers that sort as the column's values do. Dates become microseconds."""
    column = sheet.column(name)
    if column.dtype.is_integer():
        return column.cast(pl.Int64)
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us")
    if column.dtype.is_temporal():
        return column.to_physical()
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        return cells.numbers(sheet, name)
    text = cells.labels(sheet, name)
    if date_format is None:
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return whole
        if text.str.contains(r"^[+\-−]?\d*[.,]?\d+([eE][+-]?\d+)?$").sum() * 2 >= len(text):
            return cells.numbers(sheet, name)
    distinct = text.drop_nulls().unique()
    readings = _readings(distinct, date_format)
    complete = {way: values for way, values in readings.items() if not values.has_nulls()}
    if not complete:
        closest = min(readings.values(), key=lambda values: values.null_count())
        at = cells.first(text.is_in(distinct.filter(closest.is_null()).to_list()).fill_null(False))
        raise InputError(
            f"{sheet.place(at, name)}: '{text[at]}' is not a number, nor a date or time like the "
            "others. Correct it, or give --date-format."
        )
    values, *others = complete.values()
    if any(not other.rank().equals(values.rank()) for other in others):
        at = cells.first(text == distinct[cells.first(values != others[0])])
        raise InputError(
            f"{sheet.place(at, name)}: the date '{text[at]}' is ambiguous, since the day or the "
            "month may come first. Give --date-format, such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    return text.replace_strict(distinct, values, default=None, return_dtype=pl.Int64)


def position_of(value: str, date_format: str | None) -> float | None:
    """One number, ISO date or time, on the scale of `positions`."""
    try:
        return float(value)
    except ValueError:
        readings = _readings(pl.Series([value]), None)
        readings |= _readings(pl.Series([value]), date_format) if date_format else {}
        found = (readings[way][0] for way in ("given", "year first", "time") if way in readings)
        return next((position for position in found if position is not None), None)


def _readings(text: pl.Series, date_format: str | None) -> dict[str, pl.Series]:
    if date_format:
        try:
            return {"given": _first_match(text, [date_format])}
        except pl.exceptions.PolarsError:
            raise InputError(f"'{date_format}' is not a date format, such as '%d/%m/%Y'.") from None
    text = text.str.replace(r"^(\d{1,4})[./](\d\d?)[./](\d{1,4})", "${1}-${2}-${3}")
    text = text.str.replace(r"(\d)(T|,? +)(\d\d?:)", "${1} ${3}").str.replace(r" ?UTC$", "Z")
    text = text.str.replace(r"^(\d{4}-\d\d)$", "${1}-01").str.replace(r" ([+-]\d\d)", "${1}")
    readings = {"time": _first_match("1970-01-01 " + text, [f"%Y-%m-%d {c}" for c in _CLOCKS])}
    for way, dates in _DATES.items():
        fitting = text.set(~text.str.contains(_SHAPES[way]), None)
        formats = [date + clock for date, clock in itertools.product(dates, _AFTER_DATE)]
        readings[way] = _first_match(fitting, formats)
    return readings


def _first_match(text: pl.Series, formats: list[str]) -> pl.Series:
    found = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for pattern in formats:
        if found.null_count() > text.null_count():
            moments = text.str.to_datetime(pattern, time_unit="us", strict=False)
            found = found.fill_null(moments.dt.epoch("us"))
    return found
