"""The pieces of a large file, read alike.

What a cell means can depend on its whole column: whether the day comes first, say. So each piece
is read below the same few rows, the witnesses, and they must come out the same each time. If a
piece changes them, those of its rows that do so become witnesses too, and the file is read again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from hftd.errors import HftdError, InputError
from hftd.logs.large_files import LargeFile
from hftd.logs.sheets import Sheet
from hftd.logs.sources import TableFile
from hftd.runtime.spill import Spill

Read = TypeVar("Read")
# The numbers of the rows that are witnesses, besides a sample.
Deciding = tuple[range, ...]

FEW_ROWS = 16
MOST_DECIDING_ROWS = 50_000


class Unsettled(HftdError):
    """The pieces so far may have been misread. With these `rows` as witnesses, they will not be."""

    def __init__(self, rows: Deciding) -> None:
        super().__init__(rows)
        self.rows = rows


class Share(NamedTuple):
    """One of so many `readers`, which each take a stretch of the pieces."""

    reader: int = 0
    readers: int = 1

    def of(self, pieces: int) -> range:
        return range(
            pieces * self.reader // self.readers, pieces * (self.reader + 1) // self.readers
        )


ALL_PIECES = Share()


# Yields what it makes of each piece in a share of a file. It raises `Unsettled`.
OfPieces = Callable[[TableFile, Spill, Deciding, Share], Iterable[Read]]


class Piece(NamedTuple, Generic[Read]):
    """What was `read` from a sheet whose first so many rows are `witnesses`."""

    read: Read
    witnesses: int


@dataclass(frozen=True)
class AlikeReading(Generic[Read]):
    """`read` gives a sheet's cells their meaning. `typed` gives its first rows as a table."""

    read: Callable[[Sheet], Read]
    typed: Callable[[Read, int], pl.DataFrame]

    def pieces(self, file: LargeFile, deciding: Deciding, share: Share) -> Iterator[Piece[Read]]:
        """Yield each piece of the share that has rows. Raises `Unsettled` at their end."""
        witnesses = Sheet.stacked([file.sample, *map(file.rows_numbered, deciding)])
        expected = self._meaning(witnesses)[0]
        further: list[range] = []
        for position in share.of(file.pieces):
            piece = file.piece(position)
            if not piece.frame.height:
                continue
            while (found := self._meaning(witnesses, piece))[0] != expected:
                rows = self._deciding_rows(witnesses, piece, expected)
                further.append(range(rows.rows[0], rows.rows[-1] + 1))
                _require_few([*deciding, *further], piece)
                witnesses = Sheet.stacked([witnesses, rows])
                expected = self._meaning(witnesses)[0]
            if not further:
                yield Piece(found[1], witnesses.frame.height)
            del found, piece  # They need not stay in memory while the next is read.
        if further:
            raise Unsettled(tuple(further))

    def _meaning(self, witnesses: Sheet, piece: Sheet | None = None) -> tuple["_Meaning", Read]:
        """Read the piece below the witnesses."""
        sheet = Sheet.stacked([witnesses, piece] if piece else [witnesses])
        if piece:
            sheet.account.style = list(piece.account.style)
            sheet.account.skipped = list(piece.account.skipped)
            sheet.account.rows = piece.frame.height
        read = self.read(sheet)
        account = sheet.account
        choices = (
            account.decimal_marks,
            account.order,
            account.missing_markers,
            account.doubtful_levels,
        )
        return _Meaning(self.typed(read, witnesses.frame.height), choices), read

    def _deciding_rows(self, witnesses: Sheet, piece: Sheet, expected: "_Meaning") -> Sheet:
        """Halve the piece, as long as a half is enough to change the witnesses."""

        def changes(rows: Sheet) -> bool:
            try:
                return self._meaning(witnesses, rows)[0] != expected
            except InputError:
                return False

        while piece.frame.height > FEW_ROWS:
            middle = piece.frame.height // 2
            sides = (slice(middle), slice(middle, None))
            halves = (piece.having(piece.frame[side], piece.rows[side]) for side in sides)
            if (half := next(filter(changes, halves), None)) is None:
                break
            piece = half
        return piece


@dataclass(frozen=True, eq=False)
class _Meaning:
    """The witnesses' typed cells, and the choices that were made in reading them."""

    table: pl.DataFrame
    choices: tuple[object, ...]

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _Meaning)
        is_alike = (self.choices, self.table.schema) == (other.choices, other.table.schema)
        return is_alike and self.table.equals(other.table)


def _require_few(deciding: list[range], piece: Sheet) -> None:
    if sum(max(FEW_ROWS, len(rows)) for rows in deciding) > MOST_DECIDING_ROWS:
        raise InputError(
            f"{piece.name} is read in pieces, and near row {piece.rows[0]} its cells are written "
            "unlike the others. Say what they mean, with --categorical, --decimal, --date-format "
            "or --missing-values, or give enough --memory to read it at once."
        )


def settled(read: Callable[[Deciding], Read]) -> Read:
    """Read a file with more and more deciding rows, until its pieces come out alike."""
    deciding: Deciding = ()
    while True:
        try:
            return read(deciding)
        except Unsettled as unsettled:
            deciding = tuple(dict.fromkeys(deciding + unsettled.rows))
