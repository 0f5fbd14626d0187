"""Cells by their names: as they are spelled, and as `--recode` or value labels rename them."""

from collections.abc import Mapping

import polars as pl

from hftd.logs.single_precision import as_doubles
from hftd.logs.spellings import by_value


def spelled(cells: pl.Series) -> pl.Series:
    """Return the cells as text. A float has no spelling, and gets its shortest."""
    if not cells.dtype.is_float():
        return cells.cast(pl.String)
    distinct = cells.fill_nan(None).drop_nulls().unique()
    shortest = as_doubles(distinct).cast(pl.String).str.strip_suffix(".0")
    return cells.replace_strict(distinct, shortest, default=None, return_dtype=pl.String)


def code_of(cell: object) -> str:
    """Return the one spelling under which a code is looked up."""
    return by_value(str(cell).strip())


def renamed(cells: pl.Series, names: Mapping[str, str | None]) -> pl.Series:
    """Return the cells as text, with those that have one of the `names` under it."""
    by_code = {code_of(old): new for old, new in names.items()}
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    distinct = cells.drop_nulls().unique()
    new = pl.Series(
        [by_code.get(code_of(cell), cell) for cell in spelled(distinct)], dtype=pl.String
    )
    return cells.replace_strict(distinct, new, default=None, return_dtype=pl.String)


def recoded(cells: pl.Series, names: Mapping[str, str | None]) -> pl.Series:
    """Return what `renamed` does, but numbers stay numbers if their new names are."""
    text = renamed(cells, names)
    for kind in (pl.Int64, pl.Float64) if cells.dtype.is_numeric() else ():
        if (numbers := text.cast(kind, strict=False)).null_count() == text.null_count():
            return numbers
    return text


def relabelled(labels: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    """Return the value labels under their new `names`. Other old names are those of codes."""
    by_label = {code_of(old): new for old, new in names.items()}
    known = set(map(code_of, labels.values()))
    of_codes = {code: new for code, new in by_label.items() if code not in known}
    return {code: by_label.get(code_of(label), label) for code, label in labels.items()} | of_codes
