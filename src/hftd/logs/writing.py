"""Users' rows written out again, as they stood in their files."""

import json
from collections.abc import Mapping

import polars as pl

from hftd.logs.sheets import Sheet, is_text
from hftd.text.escaping import FORMULA_START, PLAIN_NUMBER, csv_bytes
from hftd.types import Floats


def csv_with_columns(
    sheet: Sheet, added: Mapping[str, Floats | list[str | None]], header: bool
) -> bytes:
    """Text that a spreadsheet would run gets an apostrophe. NaN is an empty cell."""
    further = [
        pl.Series(values, dtype=pl.String)
        if isinstance(values, list)
        else pl.Series(values).fill_nan(None)
        for values in added.values()
    ]
    columns = map(_inert, [*sheet.frame.iter_columns(), *further])
    table = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    titles = csv_bytes([*sheet.header, *added], []) if header else b""
    return titles + table.write_csv(include_header=False).encode()


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        column = pl.Series([_as_text(cell) for cell in column.to_list()], dtype=pl.String)
    if not is_text(column):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(FORMULA_START) & ~text.str.contains(PLAIN_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text)


def _as_text(cell: object) -> str | None:
    return None if cell is None else json.dumps(cell, default=str).strip('"')
