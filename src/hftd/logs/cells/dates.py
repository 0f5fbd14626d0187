"""The ways in which text can be read as dates or times, each as microseconds."""

import itertools
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import polars as pl

from hftd.errors import InputError

GIVEN = "dates in the given format"
CLOCK = "times of day"
DAY = 86_400 * 10**6
ISO = "dates, year first"
SHORT_YEAR_FIRST = "dates, short year first"

_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_AFTER_DATE = ("", *(f" {form}" for form in _CLOCKS), " %H:%M:%S%.f%#z", " %H:%M%#z")
_LONG_YEAR = r"^\d\d?-\d\d?-\d{4}"
SHORT_YEAR = r"^\d\d?[-./]\d\d?[-./]\d\d?\b|^\d\d?-?[A-Za-z]{3}-?\d\d\b"
_BY_NAME = ("%d-%b-%y", "%d-%b-%Y", "%d%b%y", "%d%b%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y")
# Each way has a shape that a cell must have, and its formats.
_WAYS = {
    ISO: (r"^\d{4}-", ["%Y-%m-%d"]),
    "dates, day first": (_LONG_YEAR, ["%d-%m-%Y"]),
    "dates, month first": (_LONG_YEAR, ["%m-%d-%Y"]),
    "dates, day first and short year": (r"^\d\d?-\d\d?-\d\d\b", ["%d-%m-%y"]),
    "dates, month first and short year": (r"^\d\d?-\d\d?-\d\d\b", ["%m-%d-%y"]),
    "dates with named months": (r"[A-Za-z]{3}", _BY_NAME),
    SHORT_YEAR_FIRST: (r"^\d\d-\d\d?-\d\d?\b", ["%y-%m-%d"]),
}


# Positions can be compared only if they are on one scale.
Scale = Literal["numbers", "dates", "times of day", "durations"]


class Rival(NamedTuple):
    """Another reading that every cell of a column fits.

    Attributes:
        values: One for each row.
        scale: What they count.
        doubt: What is unclear, and the option that settles it.
    """

    values: pl.Series
    scale: Scale
    doubt: str


class Positions(NamedTuple):
    """Numbers that sort as a column's values do. All but plain numbers are microseconds.

    Attributes:
        values: One for each row.
        scale: What they count.
        description: How the cells were read, in words.
        zoned: Whether dates were turned into UTC.
        rivals: The other readings, by name. They matter only where they change an answer.
    """

    values: pl.Series
    scale: Scale
    description: str
    zoned: bool = False
    rivals: Mapping[str, Rival] = {}

    def without_rows(self) -> "Positions":
        """Return how the column was read, without its values."""
        rivals = {
            way: rival._replace(values=rival.values.clear()) for way, rival in self.rivals.items()
        }
        return self._replace(values=self.values.clear(), rivals=rivals)


def scale_of(way: str, date_format: str | None) -> Scale:
    has_date = (
        re.search(r"%-?[YymdebBjFDsGVUWxc+]", date_format or "") if way == GIVEN else way != CLOCK
    )
    return "dates" if has_date else "times of day"


def readings(text: pl.Series, date_format: str | None) -> dict[str, pl.Series]:
    """Return each way to read the dates, by its name. A cell that does not fit it is null."""
    if date_format:
        try:
            if scale_of(GIVEN, date_format) == CLOCK and re.search("%[HITR]", date_format):
                return {GIVEN: _first_match("1970-01-01 " + text, [f"%Y-%m-%d {date_format}"])}
            return {GIVEN: _first_match(text, [date_format])}
        except pl.exceptions.PolarsError:
            raise InputError(f"'{date_format}' is not a date format, such as '%d/%m/%Y'.") from None
    text = text.str.replace(r"^(\d{1,4})[./](\d\d?)[./](\d{1,4})", "${1}-${2}-${3}")
    text = text.str.replace(r"(\d)(T|,? +)(\d\d?:)", "${1} ${3}")
    text = text.str.replace(r"([A-Za-z]\d+):", "${1} ")  # SAS writes 05JAN2024:10:30:00.
    text = text.str.replace(r"^(\d{4}-\d\d)$", "${1}-01").str.replace(r" ([+-]\d\d)", "${1}")
    clocks = text.set(~text.str.contains(r"^\d\d?:"), None)
    found = {CLOCK: _first_match("1970-01-01 " + clocks, [f"%Y-%m-%d {form}" for form in _CLOCKS])}
    for way, (shape, dates) in _WAYS.items():
        fitting = text.set(~text.str.contains(shape), None)
        formats = [date + form for date, form in itertools.product(dates, _AFTER_DATE)]
        found[way] = _first_match(fitting, formats)
    return found


def _first_match(text: pl.Series, formats: list[str]) -> pl.Series:
    found = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for pattern in formats:
        if found.null_count() > text.null_count():
            moments = text.str.to_datetime(pattern, time_unit="us", strict=False)
            found = found.fill_null(moments.dt.epoch("us"))
    return found
