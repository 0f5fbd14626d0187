"""A column's cells as text."""

import polars as pl

from hftd.errors import InputError
from hftd.logs.sheets import Sheet


def first(flags: pl.Series) -> int:
    return int(flags.arg_true()[0])


def unstripped(sheet: Sheet, name: str) -> pl.Series:
    column = sheet.column(name)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"{sheet.name}, column '{name}' holds {column.dtype.base_type()}, not single values."
        )
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    return column.cast(pl.String)


def stripped(sheet: Sheet, name: str) -> pl.Series:
    return unstripped(sheet, name).str.strip_chars()


def respelled(text: pl.Series, distinct: pl.Series, spellings: pl.Series) -> pl.Series:
    """Return the column with each of the `distinct` cells in its new spelling."""
    changed = distinct.ne_missing(spellings)
    if not changed.any():
        return text
    return text.replace(distinct.filter(changed), spellings.filter(changed))


def faulty_cell(sheet: Sheet, name: str, faulty: pl.Series, fault: str) -> InputError:
    """Return the error for the first of these cells. `fault` follows the cell's text."""
    at = first(faulty.fill_null(False))
    cell = stripped(sheet, name)[at]
    shown = cell if len(cell) <= 60 else f"{cell[:60]}…"
    return InputError(f"{sheet.place(at, name)}: '{shown}' {fault}")
