"""A table as it stands in a user's file, and the search for its header."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import polars as pl

from hftd import limits
from hftd.errors import InputError, listing, suggestion
from hftd.logs import recoding
from hftd.logs.account import FileAccount
from hftd.logs.reading_options import ReadingOptions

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


def is_listed(name: str, columns: Collection[str] | None) -> bool:
    """Tell whether an option names this column."""
    return comparable(name) in map(comparable, columns or ())


@dataclass(frozen=True)
class Wanted:
    """The columns to read: all `names`, and any of the `optional` ones.

    A table that is read `whole` keeps its other columns too, and its empty rows where its format
    stores them. If a result `lines_up` with it, a data frame keeps its totals and the like too.
    """

    names: Sequence[str] = ()
    optional: Sequence[str] = ()
    whole: bool = False
    lines_up: bool = False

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
        value_labels: By written name, the labels that a variable's codes have.
        lost_labels: By written name, the SAS format whose labels are in no catalog at hand.
        merged: The positions of the columns in which one cell spans several rows.
        declared_totals: The rows that the file declares to be totals.
        short_rows: The `row` of each that has too few `cells`, and their number.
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
    categories: Collection[str] = ()
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    lost_labels: Mapping[str, str] = field(default_factory=dict)
    merged: Collection[int] = ()
    declared_totals: Sequence[int] = ()
    short_rows: pl.DataFrame | None = None
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    earlier_marks: Sequence[str] = ()
    number_columns: Sequence[str] = ()
    proven_marks: set[str] | None = None
    site: str | None = None
    episode: str | None = None
    _positions: dict[str, int] = field(default_factory=dict, init=False)
    _meant: dict[int, pl.Series] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, name: str, style: str, header: Sequence[str], frame: pl.DataFrame, first_row: int = 1
    ) -> Self:
        frame = _numbered(frame)
        rows = pl.int_range(first_row, first_row + frame.height, dtype=pl.UInt32, eager=True)
        return cls(FileAccount(name, [style]), list(header), frame, rows)

    @property
    def name(self) -> str:
        return self.account.name

    @staticmethod
    def stacked(sheets: Sequence["Sheet"]) -> "Sheet":
        """Return the rows of several pieces of one file, with a blank account."""
        filled = [sheet for sheet in sheets if sheet.frame.height] or sheets[:1]
        frame = pl.concat(sheet.frame for sheet in filled)
        return filled[0].having(frame, pl.concat(sheet.rows for sheet in filled))

    def having(self, frame: pl.DataFrame, rows: pl.Series) -> Self:
        """Return other rows of the same file, with a blank account."""
        account = FileAccount(self.name, list(self.account.style))
        return replace(
            self, account=account, frame=frame, rows=rows, short_rows=None, proven_marks=None
        )

    def among(self, columns: pl.DataFrame) -> Self:
        """Return the sheet with the columns of this empty table, which has all of its own."""
        frame = pl.concat([columns, _named_frame(self)], how="diagonal_relaxed")
        return replace(self, header=frame.columns, frame=_numbered(frame))

    def drop(self, rows: pl.Series) -> None:
        if rows.any():
            self.frame = self.frame.filter(~rows)
            self.rows = self.rows.filter(~rows)
            self._meant = {}

    def skip(self, rows: pl.Series, what: str) -> None:
        """Drop rows that are no data, and say so in the account. `what` is what they hold."""
        if skipped := self.rows.filter(rows).cast(pl.String).to_list():
            self.account.skipped.append(
                f"{what} in row{'s' * (len(skipped) > 1)} {listing(skipped)}"
            )
            self.drop(rows)

    def column(self, name: str) -> pl.Series:
        """Return the cells, recoded. Those of a labelled variable are its codes."""
        position = self._position(name)
        cells = self.frame.to_series(position)
        if position not in self._meant and self._new_names(name) and not self.labels_of(name):
            self._meant[position] = recoding.recoded(cells, self._new_names(name))
        return self._meant.get(position, cells)

    def meaning(self, name: str, cells: pl.Series) -> Self:
        """Return the sheet with these cells in place of a labelled variable."""
        sheet = copy(self)
        sheet._meant = self._meant | {self._position(name): cells}
        return sheet

    def read_with(self, **changes: str | None) -> Self:
        """Return the sheet with some of the options of reading changed."""
        sheet = copy(self)
        sheet.reading = self.reading.model_copy(update=changes)
        return sheet

    def _new_names(self, name: str) -> Mapping[str, str]:
        recodings = (self.reading.recode or {}).items()
        return next((names for column, names in recodings if is_listed(name, [column])), {})

    def _position(self, name: str) -> int:
        if name not in self._positions:
            self._positions[name] = find_column(self.name, self.header, name)
        return self._positions[name]

    def labels_of(self, name: str) -> Mapping[str, str]:
        """Return a variable's labels by their codes, unless the codes are meant."""
        position = self._position(name)
        if position in self._meant or is_listed(name, self.reading.codes):
            return {}
        written = self.header[position]
        if written in self.lost_labels and not self._new_names(name):
            raise InputError(
                f"{self.name}, column '{name}' has the format {self.lost_labels[written]}, whose "
                "labels are in a catalog. Put formats.sas7bcat beside the file, or name the labels "
                f"in --recode. If the codes are meant, give --codes {name}."
            )
        labels = self.value_labels.get(written)
        return recoding.relabelled(labels, self._new_names(name)) if labels else {}

    def declares_category(self, name: str) -> bool:
        position = self._position(name)
        is_typed = self.frame.dtypes[position] in (pl.Categorical, pl.Enum)
        return is_typed or self.header[position] in self.categories

    def is_merged(self, name: str) -> bool:
        return self._position(name) in self.merged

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


def all_columns(source: str, sheets: Sequence[Sheet]) -> pl.DataFrame | None:
    """Return an empty table with the columns of all these parts, or None if they are alike."""
    kinds = [(sheet.header, sheet.frame.schema) for sheet in sheets]
    if kinds.count(kinds[0]) == len(kinds):
        return None
    try:
        return pl.concat([_named_frame(each).clear() for each in sheets], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The parts of {source} differ in their columns' types.") from error


def _named_frame(sheet: Sheet) -> pl.DataFrame:
    return sheet.frame.rename(dict(zip(sheet.frame.columns, sheet.header, strict=True)))


def _numbered(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.rename({old: str(index) for index, old in enumerate(frame.columns)})


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Tell whether each row is empty throughout."""
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame.iter_columns():
        if not blank.any():
            break
        blank &= empty_cells(column)
    return blank


def empty_cells(column: pl.Series) -> pl.Series:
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
