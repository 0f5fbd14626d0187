"""Users' rows written out again, as they stood in their files."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from hftd.logs.roles import LogFormat, TypedFile
from hftd.logs.sheets import Sheet
from hftd.logs.spellings import known_spellings
from hftd.text.escaping import FORMULA_START, PLAIN_NUMBER, csv_bytes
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


@dataclass
class WrittenRows:
    """One site's rows as they are written, a table for each file, and their decimal marks."""

    parts: list[pl.DataFrame] = field(default_factory=list)
    decimal_marks: set[str] = field(default_factory=set)


def rows_by_site(
    files: Sequence[TypedFile], log_format: LogFormat, sites: Collection[str]
) -> dict[str, WrittenRows]:
    """`sites` are their names, which a file may spell in another way."""
    rows = {site: WrittenRows() for site in sites}
    for file in files:
        if file.table.is_empty():
            continue
        written = pl.DataFrame(
            {column: _written(file, column, log_format) for column in log_format.columns}
        )
        names = file.table["site"].cast(pl.String)
        respelled = known_spellings(names.unique(), sites)
        for name in names.unique():
            site_rows = rows[respelled.get(name, name)]
            site_rows.parts.append(written.filter(names == name))
            site_rows.decimal_marks |= file.sheet.account.decimal_marks
    return rows


def _written(file: TypedFile, column: str, log_format: LogFormat) -> pl.Series:
    """A category stays one, though the site's own share of its levels may all be numbers."""
    role = log_format.state_roles.get(column) or log_format.group_roles.get(column)
    options = log_format.episodes.model_copy(update={"by": [], "site": None, "holdout": None})
    if role and file.table[role].dtype == pl.String and column not in options.role_columns:
        return file.table[role].cast(pl.Categorical)
    return file.sheet.column(column)
