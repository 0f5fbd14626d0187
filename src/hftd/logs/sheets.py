"""A table as it stands in a user's file, and the search for its header."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from hftd.errors import InputError, suggestion

HEADER_SEARCH_ROWS = 60


def comparable(name: object) -> str:
    """A header without regard to letter case or stray spaces."""
    text = unicodedata.normalize("NFKC", str(name)).replace("\ufeff", "")
    return " ".join(text.casefold().split())


@dataclass
class Sheet:
    """`rows` holds each row's number in the file. `site` is the column that names a row's site."""

    name: str
    header: list[str]
    frame: pl.DataFrame
    rows: pl.Series
    delimiter: str | None = None
    site: str | None = None
    decimal: str | None = None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        name: str,
        header: Sequence[str],
        frame: pl.DataFrame,
        first_row: int,
        delimiter: str | None = None,
    ) -> "Sheet":
        """Leaves out rows that are empty throughout."""
        frame = frame.rename({old: str(index) for index, old in enumerate(frame.columns)})
        rows = pl.int_range(first_row, first_row + frame.height, dtype=pl.UInt32, eager=True)
        blank = pl.repeat(True, frame.height, eager=True)
        for column in frame.iter_columns():
            if not blank.any():
                break
            blank &= _empty(column)
        if blank.any():
            frame = frame.filter(~blank)
            rows = rows.filter(~blank)
        return cls(name, list(header), frame, rows, delimiter)

    def column(self, name: str) -> pl.Series:
        return self.frame.to_series(find_column(self.name, self.header, name))

    def has_column(self, name: str) -> bool:
        return comparable(name) in map(comparable, self.header)

    def unused_name(self, name: str) -> str:
        """For a column of predictions to be added."""
        while self.has_column(name):
            name = "predicted_" + name
        return name

    def place(self, index: int, column: str) -> str:
        """Where a cell is, for a message."""
        site = self.column(self.site)[index] if self.site else None
        at_site = "" if site is None else f", site '{str(site).strip()}'"
        return f"{self.name}, row {self.rows[index]}{at_site}, column '{column}'"


def _empty(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return (column.str.strip_chars() == "").fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def find_column(source: str, header: Sequence[str], name: str) -> int:
    found = [index for index, own in enumerate(header) if own.strip() == name]
    if not found:
        found = [index for index, own in enumerate(header) if comparable(own) == comparable(name)]
    if not found:
        known = [own.strip() for own in header if own.strip()]
        raise InputError(f"{source} has no column '{name}'. {suggestion(name, known)}")
    if len(found) > 1:
        raise InputError(f"{source} has {len(found)} columns called '{name}'. Rename all but one.")
    return found[0]


def header_score(cells: Sequence[object], wanted: Sequence[str]) -> tuple[int, int]:
    """A header holds the wanted names. Of two such rows, the fuller one is no title."""
    names = {comparable(cell) for cell in cells if cell is not None} - {""}
    hits = len(names & {comparable(name) for name in wanted})
    return hits, len(names) if hits else min(len(names), 3)
