"""Users' rows written out again, as they stood in their files."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from hftd.logs.roles import TypedFile
from hftd.logs.sheets import Sheet
from hftd.text import FORMULA_START, PLAIN_NUMBER, csv_bytes
from hftd.types import Floats


def csv_with_columns(sheet: Sheet, added: Mapping[str, Floats]) -> bytes:
    """Text that a spreadsheet would run gets an apostrophe. NaN is an empty cell."""
    numbers = [pl.Series(values).fill_nan(None) for values in added.values()]
    columns = [*map(_inert, sheet.frame.iter_columns()), *numbers]
    table = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    return csv_bytes([*sheet.header, *added], []) + table.write_csv(include_header=False).encode()


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        column = pl.Series([_as_text(cell) for cell in column.to_list()], dtype=pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(FORMULA_START) & ~text.str.contains(PLAIN_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text)


def _as_text(cell: object) -> str | None:
    return None if cell is None else json.dumps(cell, default=str).strip('"')


@dataclass(frozen=True)
class SiteRows:
    """One site's rows as they are written, and the decimal mark that their whole file shows."""

    rows: pl.DataFrame
    decimal: str | None


def rows_by_site(files: Iterable[TypedFile], columns: Sequence[str]) -> dict[str, SiteRows]:
    parts: dict[str, list[pl.DataFrame]] = {}
    marks: dict[str, str | None] = {}
    for file in files:
        written = pl.DataFrame({column: file.sheet.column(column) for column in columns})
        sites = file.table["site"].cast(pl.String)
        for site in sites.unique():
            parts.setdefault(site, []).append(written.filter(sites == site))
            marks[site] = file.sheet.decimal if file.sheet.decimal in (".", ",") else None
    return {
        site: SiteRows(pl.concat(own, how="vertical_relaxed"), marks[site])
        for site, own in parts.items()
    }
