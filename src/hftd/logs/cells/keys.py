"""The IDs of sites, episodes and clusters. Two that were rounded alike would count as one."""

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs import spellings
from hftd.logs.cells import labels, missing
from hftd.logs.cells.text import faulty_cell, respelled, unstripped
from hftd.logs.cells.value_labels import Variable
from hftd.logs.sheets import Sheet, is_listed
from hftd.types import Floats

_SPREADSHEET_DIGITS = 15
# Up to here, a float holds every whole number. A double may have been through a spreadsheet.
_EXACT_UP_TO: dict[object, int] = {
    pl.Float16: 2**11,
    pl.Float32: 2**24,
    pl.Float64: 10**_SPREADSHEET_DIGITS,
}
# A spreadsheet shows numbers from here on with an exponent, and saves what it shows.
_SPREADSHEET_EXPONENT = 11
# R writes 1e+05 to save characters, and would not with so many digits.
_TOO_LONG_TO_BE_SHORTER = 5


def keys(sheet: Sheet, name: str) -> pl.Series:
    """Labels, as whole numbers where they all are: those sort fast, and in their natural order."""
    if variable := Variable.of(sheet, name):
        sheet = sheet.meaning(name, variable.as_ids())
    column = sheet.column(name)
    if column.dtype.is_float():
        _check_floats(sheet, name, column)
    elif (whole := _whole(sheet, name)) is not None:
        _check_lost_digits(sheet, name, whole)
        return whole
    text = labels.written(sheet, name)
    distinct = text.drop_nulls().unique()
    tidy = missing.among_keys(sheet, name, labels.tidied(sheet, name, distinct))
    tidy = labels.with_plain_booleans(tidy)
    with_exponent = tidy.filter(tidy.str.contains(spellings.EXPONENT_FORM))
    if len(with_exponent):
        if not column.dtype.is_float():
            _refuse_rounded_text(sheet, name, with_exponent)
        tidy = tidy.replace({cell: spellings.by_value(cell) for cell in with_exponent})
    tidy = tidy.str.replace(spellings.ZERO_DECIMALS, "${1}")
    return whole_if_possible(respelled(text, distinct, tidy))


def whole_if_possible(text: pl.Series) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(text) else text


def _whole(sheet: Sheet, name: str) -> pl.Series | None:
    """The column, if it holds whole numbers of 64 bits in their shortest spelling."""
    column = sheet.column(name)
    if column.dtype.is_integer():
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == column.null_count() else None
    whole = whole_if_possible(unstripped(sheet, name))
    return whole if whole.dtype == pl.Int64 else None


def _check_floats(sheet: Sheet, name: str, column: pl.Series) -> None:
    long = column.filter(column.cast(pl.Float64).fill_nan(None).abs() >= _EXACT_UP_TO[column.dtype])
    if len(long):
        ids = long.abs().unique().sort().to_numpy()
        gaps = np.diff(ids) / np.spacing(ids[:-1])
        _suspect(sheet, name, "are stored as floating-point numbers, and too long for that", gaps)


def _check_lost_digits(sheet: Sheet, name: str, whole: pl.Series) -> None:
    """A spreadsheet keeps fifteen digits of a number, and writes zeros for the rest."""
    long = whole.filter(whole >= 10**_SPREADSHEET_DIGITS).unique().sort().cast(pl.String)
    if len(long) > 1 and long.str.contains(rf"^\d{{{_SPREADSHEET_DIGITS}}}0+$").all():
        gaps = np.diff(long.str.head(_SPREADSHEET_DIGITS).cast(pl.Int64).to_numpy())
        sign = f"all end in zeros after their {_SPREADSHEET_DIGITS}th digit"
        _suspect(sheet, name, sign, np.abs(gaps))


def _suspect(sheet: Sheet, name: str, sign: str, gaps: Floats) -> None:
    """Refuse IDs that are as close as rounding leaves them. `gaps` are in its steps."""
    if is_listed(name, sheet.reading.as_written):
        return
    text = (
        f"the IDs {sign}. If they were rounded, different ones count as one. Export them again "
        "from their source, as text."
    )
    if not len(gaps) or gaps.min() <= 1:
        raise InputError(f"{sheet.name}, column '{name}': {text} If not, give --as-written {name}.")
    sheet.account.warn(name, text)


def _refuse_rounded_text(sheet: Sheet, name: str, cells: pl.Series) -> None:
    digits = cells.str.replace_all(r"[eE].*|\D", "").str.len_chars()
    exponent = cells.str.extract(r"[eE](.*)").cast(pl.Int64)
    is_long = (exponent >= _SPREADSHEET_EXPONENT) | (digits >= _TOO_LONG_TO_BE_SHORTER)
    is_rounded = is_long & ((digits <= exponent) | (exponent >= _SPREADSHEET_DIGITS + 1))
    if is_rounded.any():
        rounded = (
            unstripped(sheet, name).str.strip_chars().is_in(cells.filter(is_rounded).implode())
        )
        fault = (
            "is an ID that has been rounded, as a spreadsheet does with long numbers, so different "
            "ones would count as one. Export the IDs again from their source, as text."
        )
        raise faulty_cell(sheet, name, rounded, fault)
