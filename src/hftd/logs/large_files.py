"""Files that are too large to read at once, as pieces with the same columns."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from hftd import limits
from hftd.logs.formats import json_rows, object_storage, unpacking
from hftd.logs.formats.columnar import StoredTable
from hftd.logs.formats.delimited import DelimitedText
from hftd.logs.kept_tables import KeptTable
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Sheet, Wanted, all_columns
from hftd.logs.sources import (
    TableFile,
    as_text_of,
    is_binary,
    is_path,
    reading_of,
    require_columns,
    settle_margins,
    stored_table,
)
from hftd.runtime.spill import Spill
from hftd.text.decoding import decoded_gradually, read_bytes

# The memory that reading takes, for each cell of a columnar file and each byte of a text.
BYTES_PER_CELL = 64
BYTES_PER_CHARACTER = 12
USUAL_PACKING = 10
# A piece takes this share of the memory, but a larger one is no faster.
SHARE_OF_A_PIECE = 0.4
MOST_BYTES_FOR_A_PIECE = 10**9
FEWEST_ROWS = 1_000
FEWEST_CHARACTERS = 2**16
# A sample has so many rows in each of so many places.
SAMPLED_ROWS = 64
SAMPLED_PLACES = 16
# A cell with line breaks is taken to be shorter than this.
LONGEST_CELL = 2**20


class LargeFile(ABC):
    """Its pieces have no rows of totals, notes or the like.

    Attributes:
        pieces: Their number.
        sample: Some rows from all over the file.
    """

    pieces: int
    sample: Sheet

    @abstractmethod
    def piece(self, position: int) -> Sheet: ...

    @abstractmethod
    def rows_numbered(self, numbers: range) -> Sheet:
        """Return the rows that have these numbers in the file."""


def large_file(
    file: TableFile, wanted: Wanted, reading: ReadingOptions, spill: Spill
) -> LargeFile | None:
    """Return the file in pieces, unless it fits in memory or its format allows none."""
    if not is_path(file.source) or spill.memory == math.inf:
        return None
    with reading_of(file):
        found = _in_pieces(file, wanted, reading, spill)
    return found if found and found.sample.frame.height else None


def _in_pieces(
    file: TableFile, wanted: Wanted, reading: ReadingOptions, spill: Spill
) -> LargeFile | None:
    for_a_piece = min(SHARE_OF_A_PIECE * spill.memory, MOST_BYTES_FOR_A_PIECE)
    if table := stored_table(file):
        per_row = BYTES_PER_CELL * max(1, table.columns(wanted))
        rows = max(FEWEST_ROWS, int(for_a_piece / per_row))
        if table.rows <= max(rows, min(spill.memory / per_row, limits.ROWS_AT_ONCE)):
            return None
        return _Slices(file, table, wanted, reading, rows)
    characters = max(FEWEST_CHARACTERS, int(for_a_piece / BYTES_PER_CHARACTER))
    sheets = _text_in_sheets(file, wanted, reading, spill.memory, characters)
    first = next(sheets, None)
    if first is None:
        return None
    return _SplitText(itertools.chain([first], sheets), wanted, spill)


def is_columnar(file: TableFile) -> bool:
    """Tell whether any of the file's rows can be read quickly, and without those before."""
    with reading_of(file):
        return is_path(file.source) and stored_table(file) is not None


class _Slices(LargeFile):
    def __init__(
        self,
        file: TableFile,
        table: StoredTable,
        wanted: Wanted,
        reading: ReadingOptions,
        most_rows: int,
    ) -> None:
        self._file = file
        self._table = table
        self._wanted = wanted
        self._reading = reading
        self.pieces = math.ceil(table.rows / most_rows)
        self.sample = self._sampled()

    def piece(self, position: int) -> Sheet:
        first, end = (self._table.rows * each // self.pieces for each in (position, position + 1))
        sheet = self.rows_numbered(range(first + 1, end + 1))
        if sheet.frame.height:
            settle_margins(sheet, self._wanted, position == 0, position == self.pieces - 1)
        return sheet

    def rows_numbered(self, numbers: range) -> Sheet:
        with reading_of(self._file):
            sheet = self._table.sheet(self._wanted, range(numbers.start - 1, numbers.stop - 1))
        sheet.reading = self._reading
        return sheet

    def _sampled(self) -> Sheet:
        """It keeps clear of the file's ends, where rows may be no data."""
        stride = self._table.rows // SAMPLED_PLACES
        firsts = range(stride // 4, self._table.rows - stride // 2, stride)
        count = min(SAMPLED_ROWS, stride // 4)
        return Sheet.stacked([self.rows_numbered(range(first, first + count)) for first in firsts])


class _SplitText(LargeFile):
    """Text can only be read from its beginning, so all of it is split into cells first."""

    def __init__(self, sheets: Iterator[Sheet], wanted: Wanted, spill: Spill) -> None:
        self._samples: list[Sheet] = []
        self._tables: list[KeptTable] = []
        self._numbers: list[range] = []
        self._all_columns: pl.DataFrame | None = None
        sheet: Sheet | None = next(sheets)
        while sheet is not None:
            following = next(sheets, None)
            if sheet.frame.height and sheet.delimiter:
                require_columns(sheet, wanted)
            if sheet.frame.height:
                settle_margins(sheet, wanted, not self._tables, following is None)
            self._keep(sheet, spill)
            sheet = following
        self.pieces = len(self._tables)
        self._all_columns = all_columns(self._samples[0].name, self._samples)
        sampled = Sheet.stacked([self._aligned(sample) for sample in self._samples])
        self.sample = sampled.having(sampled.frame[:: self.pieces], sampled.rows[:: self.pieces])
        if self.sample.frame.height:
            require_columns(self.sample, wanted)

    def _keep(self, sheet: Sheet, spill: Spill) -> None:
        height = sheet.frame.height
        table = sheet.frame.with_columns(row=sheet.rows) if height else sheet.frame
        self._tables.append(KeptTable(table, spill))
        self._numbers.append(range(sheet.rows[0], sheet.rows[-1] + 1) if height else range(0))
        stride = max(1, height // (SAMPLED_ROWS * SAMPLED_PLACES))
        # A text cell would keep its whole piece in memory, unless it is copied.
        sampled = pl.read_ipc(table.gather_every(stride).write_ipc(None).getvalue())
        sample = _with_table(sheet, sampled)
        sample.account = sheet.account
        self._samples.append(sample)

    def piece(self, position: int) -> Sheet:
        sample = self._samples[position]
        sheet = self._aligned(_with_table(sample, self._tables[position].get()))
        sheet.account = sample.account
        return sheet

    def rows_numbered(self, numbers: range) -> Sheet:
        position = next(at for at, own in enumerate(self._numbers) if numbers.start in own)
        sheet = self.piece(position)
        sheet.drop(~sheet.rows.is_between(numbers.start, numbers.stop - 1))
        return sheet

    def _aligned(self, sheet: Sheet) -> Sheet:
        """The pieces of a JSON file may differ in their columns."""
        return sheet if self._all_columns is None else sheet.among(self._all_columns)


def _with_table(sheet: Sheet, table: pl.DataFrame) -> Sheet:
    """The table has the rows' numbers in a column, unless it is empty."""
    if "row" not in table.columns:
        return sheet.having(table, sheet.rows.clear())
    return sheet.having(table.drop("row"), table["row"])


def _text_in_sheets(
    file: TableFile, wanted: Wanted, reading: ReadingOptions, memory: float, characters: int
) -> Iterator[Sheet]:
    """Yield nothing if the file fits in memory, or is no text with a row in each line."""
    layer = None
    if file.is_remote:
        text = object_storage.text_of(file.source)
        encoding = "UTF-8"
    else:
        path = Path(file.source)
        if not path.is_file():
            return
        is_packed = unpacking.is_packed(read_bytes(path, FEWEST_CHARACTERS))
        size = path.stat().st_size * (USUAL_PACKING if is_packed else 1)
        if size * BYTES_PER_CHARACTER <= memory:
            return
        if is_binary(next(unpacking.content_of(file.name, path), b"")):
            return
        layer = unpacking.layer_around(file.name, path)
        sample = b"" if reading.encoding else _telling_bytes(unpacking.content_of(file.name, path))
        content = unpacking.content_of(file.name, path)
        text, encoding = decoded_gradually(content, file.name, reading.encoding, sample)
    for sheet in _sheets(file.name, _blocks(text, characters), wanted):
        sheet.reading = reading
        as_text_of(file, sheet, encoding, reading).account.style += [f"in {layer}"] * bool(layer)
        yield sheet


def _telling_bytes(content: Iterator[bytes]) -> bytes:
    """Return whole characters that show the encoding: the first that are not plain ASCII."""
    first = next(content, b"")
    if b"\0" in first:
        return first
    before = b""
    for piece in itertools.chain([first], content):
        if not piece.isascii():
            return before + piece + next(content, b"").partition(b"\n")[0]
        before = piece
    return first


def _sheets(name: str, blocks: Iterator[str], wanted: Wanted) -> Iterator[Sheet]:
    first = next(blocks)
    all_blocks = itertools.chain([first], blocks)
    if not re.match(json_rows.BEGINNING, first):
        yield from map(DelimitedText(name, wanted).sheet, all_blocks)
    elif not json_rows.is_one_array(first):
        first_row = 1
        for block in all_blocks:
            yield json_rows.read_json(name, block, wanted, first_row)
            first_row += block.count("\n")


def _blocks(text: Iterable[str], characters: int) -> Iterator[str]:
    """Yield blocks of whole rows. The last is no shorter than half of the others."""
    waiting: list[str] = []
    length = 0
    for some in text:
        waiting.append(some)
        length += len(some)
        if length >= 1.5 * characters and "\n" in some:
            joined = "".join(waiting)
            end = _end_of_a_row(joined, characters)
            yield joined[:end]
            waiting = [joined[end:]]
            length = len(joined) - end
    yield "".join(waiting)


def _end_of_a_row(text: str, near: int) -> int:
    """A line break ends a row only outside quotes. A quote that stays open is a character."""
    first = end = text.rfind("\n", 0, near) + 1 or text.find("\n") + 1
    quotes = text.count('"', 0, end)
    while quotes % 2:
        earlier = text.rfind("\n", 0, end - 1) + 1
        if not earlier or first - earlier > LONGEST_CELL:
            return first
        quotes -= text.count('"', earlier, end)
        end = earlier
    return end
