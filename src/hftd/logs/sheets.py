"""A table as it stands in a user's file, and the search for its header."""

import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Self

import polars as pl

from hftd import limits
from hftd.errors import InputError, suggestion
from hftd.logs.account import FileAccount
from hftd.logs.options import ReadingOptions

HEADER_SEARCH_ROWS = 60
WORDS_OF_NO_TITLE = 5


class MissingColumnError(InputError):
    """A column is not in the `header` in which it was sought."""

    header: Sequence[str] = ()


@lru_cache(maxsize=2**16)
def comparable(name: Hashable) -> str:
    """A header without regard to letter case or stray spaces."""
    text = unicodedata.normalize("NFKC", str(name)).replace("\ufeff", "")
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class Wanted:
    """The columns to read: all `names`, and any of the `optional` ones.

    A table that is read `whole` keeps its other columns too, and its empty rows where its format
    stores them, so that predictions line up with it.
    """

    names: Sequence[str] = ()
    optional: Sequence[str] = ()
    whole: bool = False

    def includes(self, name: Hashable) -> bool:
        """Tell whether it is asked for by name."""
        return comparable(name) in self._comparable_names

    @cached_property
    def _comparable_names(self) -> set[str]:
        return {comparable(name) for name in [*self.names, *self.optional]}

    def adds(self, index_name: Hashable) -> bool:
        """Tell whether an index is to be a column: if it is asked for, or if no column is."""
        return self.includes(index_name) or not self.names

    def positions(self, source: str, header: Sequence[str]) -> list[int]:
        for name in self.names:
            find_column(source, header, name)
        return [index for index, name in enumerate(header) if self.whole or self.includes(name)]


@dataclass
class Sheet:
    """Cells in columns, and all that bears on their meaning.

    Attributes:
        account: The file's name, and how it has been read so far.
        header: The names of the frame's columns, as they are written.
        frame: The cells, as text or in the types that the file gives them.
        rows: Each row's number in the file.
        delimiter: That of a text file.
        assumed_encoding: Whether text was taken for Windows-1252, which nearly any bytes are.
        categories: The columns that the file declares to be categories, by their written names.
            Each has the labels of its codes, if those have any.
        reading: What the user has said about the file.
        earlier_marks: The decimal marks of the files that a model was fitted on.
        number_columns: Those whose cells may show the file's decimal mark.
        proven_marks: The decimal marks that those cells prove, once that has been asked.
        site: The column that names a row's site.
        episode: The column that names a row's episode.
    """

    account: FileAccount
    header: list[str]
    frame: pl.DataFrame
    rows: pl.Series
    delimiter: str | None = None
    assumed_encoding: bool = False
    categories: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    earlier_marks: Sequence[str] = ()
    number_columns: Sequence[str] = ()
    proven_marks: set[str] | None = None
    site: str | None = None
    episode: str | None = None
    _positions: dict[str, int] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, name: str, style: str, header: Sequence[str], frame: pl.DataFrame, first_row: int = 1
    ) -> Self:
        frame = frame.rename({old: str(index) for index, old in enumerate(frame.columns)})
        rows = pl.int_range(first_row, first_row + frame.height, dtype=pl.UInt32, eager=True)
        return cls(FileAccount(name, [style]), list(header), frame, rows)

    @property
    def name(self) -> str:
        return self.account.name

    def drop(self, rows: pl.Series) -> None:
        if rows.any():
            self.frame = self.frame.filter(~rows)
            self.rows = self.rows.filter(~rows)

    def column(self, name: str) -> pl.Series:
        return self.frame.to_series(self._position(name))

    def _position(self, name: str) -> int:
        if name not in self._positions:
            self._positions[name] = find_column(self.name, self.header, name)
        return self._positions[name]

    def value_labels(self, name: str) -> Mapping[float, str] | None:
        """Return the labels of a column that the file declares a category, or else None."""
        return self.categories.get(self.header[self._position(name)])

    def declares_category(self, name: str) -> bool:
        is_typed = self.column(name).dtype in (pl.Categorical, pl.Enum)
        return is_typed or self.value_labels(name) is not None

    def has_column(self, name: str) -> bool:
        return comparable(name) in map(comparable, self.header)

    def unused_name(self, name: str) -> str:
        """Return a free name for a column of predictions to be added."""
        while self.has_column(name):
            name = "predicted_" + name
        return name

    def place(self, index: int, column: str) -> str:
        """Say where a cell is, for a message."""
        site = self.column(self.site)[index] if self.site else None
        at_site = "" if site is None else f", site '{str(site).strip()[:60]}'"
        return f"{self.name}, row {self.rows[index]}{at_site}, column '{column}'"


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Tell whether each row is empty throughout."""
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame.iter_columns():
        if not blank.any():
            break
        blank &= _empty(column)
    return blank


def _empty(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return (column.str.strip_chars() == "").fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def check_filled(name: str, rows: int, columns: int, characters: int) -> None:
    """Refuse a vast table with next to nothing in it, since an empty cell takes memory too."""
    cells = rows * columns
    if cells > max(limits.SPARSE_CELLS, limits.CELLS_PER_CHARACTER * characters):
        raise InputError(
            f"{name} has {rows:,} rows, nearly all of them blank. Their {cells:,} cells are more "
            f"than the limit of {limits.SPARSE_CELLS:,} for so empty a table. Remove them."
        )


def find_column(source: str, header: Sequence[str], name: str) -> int:
    found = [index for index, title in enumerate(header) if title.strip() == name]
    if not found:
        found = [
            index for index, title in enumerate(header) if comparable(title) == comparable(name)
        ]
    if not found and header and comparable(header[0]) == comparable(f"# {name}"):
        found = [0]  # NumPy writes its header as a comment.
    if not found:
        raise _missing_column(source, header, name)
    if len(found) > 1:
        raise InputError(f"{source} has {len(found)} columns called '{name}'. Rename all but one.")
    return found[0]


def _missing_column(source: str, header: Sequence[str], name: str) -> MissingColumnError:
    known = [title.strip()[:200] for title in header if title.strip()]
    advice = suggestion(name, known)
    if split := [title for title in known if name in map(str.strip, re.split("[,:]", title))]:
        advice = f"""If you mean '{split[0]}', put it in double quotes: '"{split[0]}"'."""
    error = MissingColumnError(f"{source} has no column '{name}'. {advice}")
    error.header = header
    return error


def header_score(cells: Sequence[str], wanted: Sequence[str]) -> tuple[int, int]:
    """A header holds the wanted names. Of two such rows, the fuller one is no title.

    If none is wanted or found, it is the first row with enough words, or else with the most.
    """
    names = {comparable(cell) for cell in cells} - {""}
    if hits := len(names & {comparable(name) for name in wanted}):
        return hits, len(names)
    words = [name for name in names if not re.search(r"^[\d\W]+$|[;|]", name)]
    return 0, min(len(words), WORDS_OF_NO_TITLE)
