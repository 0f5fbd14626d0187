"""Any column of a file, read as a fit would read it without being told more."""

from collections import Counter
from typing import Literal, NamedTuple

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import durations, keys, labels, numbers, times
from hftd.logs.cells.text import stripped
from hftd.logs.cells.value_labels import Variable
from hftd.logs.sheets import Sheet

Holds = Literal["numbers", "flags", "levels", "times", "durations", "nothing", "unreadable"]

_LIKE_A_TIME = r"^(\d{1,4}[-./]\d\d?[-./]\d{1,4}\b|\d\d?:\d\d|\d\d?[ -]?[A-Za-z]{3,9}[ -]?\d\d)"
_LEADING_ZERO = r"^0\d+$"
_SAMPLE = 1000


class Surveyed(NamedTuple):
    """One column of one file.

    Attributes:
        holds: Its kind.
        description: How it was read, in words.
        values: Numbers, positions in time, or the names of levels.
        shown: Its values for people to read.
        problem: Why a fit could not use it as it is.
        has_codes: Whether its numbers are written like codes, as 007 is.
        is_labelled: Whether it has value labels.
    """

    holds: Holds
    description: str
    values: pl.Series
    shown: pl.Series
    problem: str | None = None
    has_codes: bool = False
    is_labelled: bool = False


def named_columns(sheet: Sheet) -> list[str]:
    """The columns that can be asked for by name."""
    counts = Counter(name.strip() for name in sheet.header)
    return [name for name, count in counts.items() if name and count == 1]


def surveyed(sheet: Sheet, name: str, is_key: bool = False) -> Surveyed:
    """A key names a site or an episode."""
    try:
        found = _as_key(sheet, name) if is_key else _by_its_cells(sheet, name)
    except InputError as error:
        nothing = pl.Series(dtype=pl.String).clear(sheet.frame.height)
        return Surveyed("unreadable", "unreadable", nothing, nothing, str(error))
    return found if found.values.count() else found._replace(holds="nothing", description="empty")


def _as_key(sheet: Sheet, name: str) -> Surveyed:
    values = keys.keys(sheet, name).cast(pl.String)
    return Surveyed("levels", "IDs", values, values)


def _by_its_cells(sheet: Sheet, name: str) -> Surveyed:
    column = sheet.column(name)
    if variable := Variable.of(sheet, name):
        return _labelled(variable)
    if column.dtype == pl.Duration or durations.are_written_out(column, for_certain=True):
        values = numbers.lengths_of_time(sheet, name)
        return Surveyed("durations", f"durations in {sheet.reading.time_unit}", values, values)
    sample = stripped(sheet, name).drop_nulls().head(_SAMPLE)
    if column.dtype.is_temporal() or 2 * sample.str.contains(_LIKE_A_TIME).sum() > len(sample):
        positions = times.positions(sheet, name)
        if positions.scale != "numbers":
            ways = [positions.description, *(way for way in positions.rivals if "dates" in way)]
            return Surveyed("times", "; or ".join(ways), positions.values, stripped(sheet, name))
    values = labels.numbers_or_labels(sheet, name)
    if values.dtype == pl.String:
        description = "declared category" if sheet.declares_category(name) else "category"
        return Surveyed("levels", description, values, values)
    if values.drop_nulls().is_in([0.0, 1.0]).all():
        return Surveyed("flags", "flags, as 0 and 1", values, values)
    if sample.str.contains(_LEADING_ZERO).any():
        codes = labels.labels(sheet, name)
        return Surveyed("numbers", "numbers, like codes", values, codes, has_codes=True)
    is_whole = (values == values.round()).all()
    description = "whole numbers" if is_whole else "numbers"
    if currency := sheet.account.currencies.get(name):
        description = f"amounts in {currency}"
    elif column.dtype == pl.Float32:
        description += ", in single precision"
    return Surveyed("numbers", description, values, values)


def _labelled(variable: Variable) -> Surveyed:
    """What it holds depends on its role, so its labels are shown with their codes."""
    values = labels.numbers_or_labels(variable.sheet, variable.name)
    holds: Holds = "levels" if values.dtype == pl.String else "numbers"
    return Surveyed(holds, f"labelled: {variable.coding}", values, values, is_labelled=True)
