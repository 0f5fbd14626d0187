"""Lengths of time that have a unit: a type of their own, or text as pandas and R write them."""

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import missing
from hftd.logs.cells.text import faulty_cell, stripped
from hftd.logs.sheets import Sheet

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
# A year has 365.25 days, and a month is a twelfth of that.
SECONDS |= {"months": 2_629_800, "years": 31_557_600}
_UNITS = {unit[:3]: seconds for unit, seconds in SECONDS.items()}
_COUNT = r"(?<count>-?\d+(?:\.\d+)?) ?(?<unit>sec|min|hou|day|wee)(?:ond|ute|r|k)?s?"
_CLOCK = r"\+?(?<hours>\d+):(?<minutes>\d\d):(?<seconds>\d\d(?:\.\d+)?)"
_DURATION = rf"^(?:{_COUNT})?,? ?(?:{_CLOCK})?$"
_SAMPLE = 1000


def are_written_out(column: pl.Series, for_certain: bool = False) -> bool:
    """Whether most cells are like `2 days` or `27:00:00`. `03:00:00` may be a time of day too."""
    if column.dtype not in (pl.String, pl.Time):
        return False
    sample = column.drop_nulls().head(_SAMPLE).cast(pl.String).str.strip_chars()
    sample = sample.filter(~sample.is_in(["", *missing.MARKERS]))
    if 2 * sample.str.contains(_DURATION).sum() <= len(sample):
        return False
    parts = sample.str.extract_groups(_DURATION).struct
    is_beyond_a_day = parts.field("hours").cast(pl.Float64) > 24
    return not for_certain or parts.field("unit").count() > 0 or is_beyond_a_day.any()


def from_text(sheet: Sheet, name: str) -> pl.Series:
    text = missing.among_numbers(sheet, name, stripped(sheet, name))
    if (unreadable := ~text.str.contains(_DURATION)).any():
        raise faulty_cell(sheet, name, unreadable, "is not a duration like the others. Correct it.")
    parts = text.str.extract_groups(_DURATION).struct.unnest()
    counted = pl.col("count").cast(pl.Float64) * pl.col("unit").replace_strict(_UNITS, default=None)
    clock = [
        pl.col(unit).cast(pl.Float64) * SECONDS[unit] for unit in ("hours", "minutes", "seconds")
    ]
    seconds = parts.select(pl.sum_horizontal(counted, *clock)).to_series()
    return (seconds * 1e6).round().set(text.is_null(), None).cast(pl.Int64).cast(pl.Duration("us"))


def in_unit(sheet: Sheet, name: str, column: pl.Series) -> pl.Series:
    """A column of the type `Duration` as numbers."""
    if sheet.reading.time_unit is None:
        raise InputError(
            f"{sheet.name}, column '{name}' holds durations. Say in which unit to count them, as "
            "with --time-unit days."
        )
    return column.dt.total_seconds(fractional=True) / SECONDS[sheet.reading.time_unit]
