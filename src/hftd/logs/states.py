"""A table of states to predict for: rows without episodes, in columns of known kinds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from hftd.errors import InputError, suggestion
from hftd.logs import cells
from hftd.logs.columns import MISSING_LEVEL, Columns, Labels
from hftd.logs.options import ReadingOptions
from hftd.logs.sheets import Sheet
from hftd.logs.sources import Source, read_sheet


@dataclass(frozen=True)
class States:
    """The table as it is written, its typed columns, and each row's site if that was asked for."""

    sheet: Sheet
    columns: Columns
    sites: Labels | None

    @property
    def rows(self) -> int:
        return self.sheet.frame.height


def read_states(
    source: Source,
    reading: ReadingOptions,
    numbers: Sequence[str],
    levels: Mapping[str, list[str]],
    gaps_allowed: bool,
    site_column: str | None,
) -> States:
    """`numbers` names the numeric columns, and `levels` what each of the others may hold."""
    wanted = [*numbers, *levels, *filter(None, [site_column])]
    sheet = read_sheet(source, wanted, reading, whole=True)
    cells.settle_decimal_mark(sheet, numbers, reading.decimal)
    columns: Columns = {}
    for name in numbers:
        values = cells.numbers(sheet, name)
        if not gaps_allowed:
            _require_values(sheet, name, values)
        columns[name] = cells.as_column(values)
    for name, known in levels.items():
        columns[name] = _known_labels(sheet, name, known, gaps_allowed)
    if site_column is None:
        return States(sheet, columns, None)
    sites = cells.labels(sheet, site_column)
    _require_values(sheet, site_column, sites)
    return States(sheet, columns, cells.as_labels(sites))


def _known_labels(sheet: Sheet, name: str, known: list[str], gaps_allowed: bool) -> Labels:
    values = cells.labels(sheet, name)
    if gaps_allowed:
        values = values.fill_null(MISSING_LEVEL)
    _require_values(sheet, name, values)
    if (unknown := ~values.is_in(known)).any():
        at = cells.first(unknown)
        raise InputError(
            f"{sheet.place(at, name)}: the level '{values[at]}' was not seen in training. "
            f"{suggestion(values[at], known)}"
        )
    return cells.as_labels(values)


def _require_values(sheet: Sheet, name: str, values: pl.Series) -> None:
    if values.has_nulls():
        place = sheet.place(cells.first(values.is_null()), name)
        raise InputError(f"{place}: the value is missing.")
