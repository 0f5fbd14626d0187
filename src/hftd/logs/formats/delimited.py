"""CSV and its relatives. Every cell stays text here; `cells` decides what it means."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.formats.quotes import count_lines, has_stray_quotes, in_standard_quotes
from hftd.logs.sheets import (
    HEADER_SEARCH_ROWS,
    Sheet,
    Wanted,
    check_filled,
    empty_rows,
    header_score,
)
from hftd.types import Ints

STYLES = {
    ",": "CSV",
    ";": "CSV with semicolons",
    "\t": "text with tabs",
    "|": "text with bars",
    " ": "text with spaces",
}
HEADER_SEARCH_CHARACTERS = 2_000_000
# So many stay in the processor's cache.
_BYTES_AT_ONCE = 2**17


class _TextHeader(NamedTuple):
    """It stands in `lines[start:end]`. Rows may have so many `spare` cells, if those are empty."""

    names: list[str]
    start: int
    end: int
    delimiter: str
    spare: int = 1
    is_quoted: bool = False
    rows_read: int = 0

    @property
    def next_row(self) -> int:
        """The number in the file of the first row that has not been read."""
        return self.start + 2 + self.rows_read


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    """Python's own reader, which finds the header and faulty rows, would stop at a long cell."""
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


def read_delimited(name: str, text: str, wanted: Wanted) -> Sheet:
    return DelimitedText(name, wanted).sheet(text)


class DelimitedText:
    """Reads one text, whole or in blocks of whole rows. The first block has the header."""

    def __init__(self, name: str, wanted: Wanted) -> None:
        self._name = name
        self._wanted = wanted
        self._header: _TextHeader | None = None

    @_cells_of_any_length()
    def sheet(self, text: str) -> Sheet:
        """Read the next block."""
        if self._header is None:
            self._header, text = _header_and_body(self._name, text, self._wanted)
        if self._header is None:
            return Sheet.of(self._name, "text", [], pl.DataFrame())
        body = text
        if not body.endswith("\n") or body[-2:].isspace():
            body = body.rstrip("\n ")  # Blank lines at the end are no rows.
        sheet, rows = _rows(self._name, body, self._header, self._wanted)
        blank_lines = max(0, text.count("\n", len(body)) - bool(body))
        self._header = self._header._replace(rows_read=self._header.rows_read + rows + blank_lines)
        return sheet


def _header_and_body(name: str, text: str, wanted: Wanted) -> tuple[_TextHeader | None, str]:
    lines = text[:HEADER_SEARCH_CHARACTERS].split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    header = _likeliest_header(lines, wanted)
    if header is None and text.strip('\n\t ,;|"'):
        raise InputError(
            f"{name} has no header within the limit of its first {HEADER_SEARCH_ROWS} rows. Remove "
            "the blank ones."
        )
    if header is None:
        return None, ""
    # Rows may end in more delimiters than the header, as long as those cells are empty.
    spare = 1 + max(_surplus_empty_cells(line, header) for line in lines[header.start :])
    header = header._replace(spare=spare, is_quoted=lines[header.start].startswith('"'))
    return header, text[sum(len(line) + 1 for line in lines[: header.end]) :]


def _rows(name: str, body: str, header: _TextHeader, wanted: Wanted) -> tuple[Sheet, int]:
    """Return the rows that are not empty, and the number of all."""
    width = len(header.names)
    _check_filled(name, body, header)
    frame, data, with_stray_quotes = _cells(name, body, header, width + header.spare)
    surplus = [column.str.contains(r"\S").any() for column in frame[:, width:]]
    # Unquoted decimal commas also give rows a cell more than the header.
    may_be_from_r = header.is_quoted or header.delimiter != ","
    one_more = surplus[0] and not any(surplus[1:])
    has_row_names = may_be_from_r and one_more and _has_row_names(frame, header.is_quoted)
    if any(surplus) and not has_row_names:
        raise _irregular_row(name, body, header)

    cells = frame[:, 1 : width + 1] if has_row_names else frame[:, :width]
    sheet = Sheet.of(name, STYLES[header.delimiter], header.names, cells, header.next_row)
    sheet.delimiter = header.delimiter if width > 1 else None
    if header.start:
        sheet.account.style.append(f"header in row {header.start + 1}")
    if has_row_names:
        _note_row_names(sheet, frame.to_series(0), header)
    if width > 1:
        sheet.short_rows = _short_rows(sheet, data, has_row_names, not with_stray_quotes)
        sheet.drop(empty_rows(sheet.frame))
    if with_stray_quotes:
        _require_no_quotes(sheet, wanted)
    if header.delimiter == " ":
        _require_no_gaps(sheet)
    return sheet, frame.height


def _likeliest_header(lines: list[str], wanted: Wanted) -> _TextHeader | None:
    """Spaces part the words of any title, so they delimit only where nothing else will do."""

    def score(header: _TextHeader) -> tuple[int, bool, int]:
        hits, width = header_score(header.names, wanted.names)
        is_spaced = header.delimiter == " "
        if is_spaced and hits < len(wanted.names):
            return -1, False, 0
        return hits, not is_spaced, width

    best = max((row for row in _possible_headers(lines) if any(row.names)), key=score, default=None)
    if best is None or len(best.names) > 1:
        return best
    if not wanted.names and (spaced := _spaced_like_its_rows(best, lines)):
        return spaced
    has_decimal_commas = any(re.search(r"\d,\d", line) for line in lines[best.end :])
    return best._replace(delimiter="\t") if has_decimal_commas else best


def _spaced_like_its_rows(header: _TextHeader, lines: list[str]) -> _TextHeader | None:
    """Tell `a b c` from the name of one column, by the rows, if there are no names to look for."""
    names = _split(lines[header.start :], " ")[0]
    rows = [line.split() for line in lines[header.end : -1] if line.strip()]
    if len(names) > 2 and rows and all(len(row) >= len(names) for row in rows):
        return header._replace(names=names, delimiter=" ")
    return None


def _possible_headers(lines: list[str]) -> Iterator[_TextHeader]:
    """Each line under each delimiter, since titles and notes may stand above the header."""
    for start in range(len(lines)):
        for delimiter in STYLES:
            with suppress(csv.Error):
                names, length = _split(lines[start:], delimiter)
                yield _TextHeader(names, start, start + length, delimiter)


def _split(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """The names in the first row, and how many lines it takes."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    names = next(reader)
    if delimiter == " " and names[:1] == ["#"]:
        del names[0]  # NumPy writes its header as a comment.
    return names, reader.line_num


def _check_filled(name: str, body: str, header: _TextHeader) -> None:
    width = len(header.names)
    if len(body) * width <= limits.SPARSE_CELLS:
        return
    rows = count_lines(body)
    # An empty cell takes three characters at most, with its quotes.
    if len(body) <= 3 * rows * width:
        blanks = sum(map(body.count, {header.delimiter, " ", '"'}))
        check_filled(name, rows, width, len(body) - rows - blanks)


def _surplus_empty_cells(line: str, header: _TextHeader) -> int:
    trailing = line[len(line.rstrip(header.delimiter + " ")) :].count(header.delimiter)
    return max(0, min(trailing, line.count(header.delimiter) + 1 - len(header.names)))


def _cells(
    name: str, body: str, header: _TextHeader, columns: int
) -> tuple[pl.DataFrame, bytes, bool]:
    """Return the cells, the text that they are from, and whether its quotes are characters."""
    delimiter = header.delimiter
    numbered = (delimiter.join(map(str, range(columns))) + "\n").encode()
    data = numbered + in_standard_quotes(body, delimiter).encode()
    frame = _split_by_polars(data, delimiter)
    are_stray = has_stray_quotes(body, delimiter, range(len(header.names), columns + 1), frame)
    if are_stray:
        data = numbered + body.encode()
        frame = _split_by_polars(data, delimiter, quote=None)
    if frame is None:
        raise _irregular_row(name, body, header)
    return frame, data, are_stray


def _split_by_polars(data: bytes, delimiter: str, quote: str | None = '"') -> pl.DataFrame | None:
    try:
        return pl.read_csv(data, separator=delimiter, quote_char=quote, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None


def _short_rows(
    sheet: Sheet, data: bytes, has_row_names: bool, has_quoting: bool
) -> pl.DataFrame | None:
    """Count the cells of rows that may lack some, since Polars fills them up without a word."""
    width = max(position for position, title in enumerate(sheet.header, 1) if title)
    if not sheet.frame.to_series(width - 1).has_nulls():
        return None
    assert sheet.delimiter is not None
    counts = _cells_per_row(data, sheet.delimiter, has_quoting)
    cells = counts[: sheet.frame.height] - has_row_names
    return pl.DataFrame({"row": sheet.rows, "cells": cells}).filter(pl.col("cells") < width)


def _cells_per_row(data: bytes, delimiter: str, has_quoting: bool) -> Ints:
    """Return their number in each row after the first."""
    is_line_end = []
    in_quotes = False
    for start in range(0, len(data), _BYTES_AT_ONCE):
        characters = np.frombuffer(data, np.uint8)[start : start + _BYTES_AT_ONCE]
        ends_a_cell = (characters == ord(delimiter)) | (characters == ord("\n"))
        if has_quoting and ((is_quote := characters == ord('"')).any() or in_quotes):
            is_quoted = np.logical_xor.accumulate(is_quote) ^ in_quotes
            ends_a_cell &= ~is_quoted
            in_quotes = is_quoted[-1]
        is_line_end.append(characters.compress(ends_a_cell) == ord("\n"))
    return np.diff(np.flatnonzero(np.concatenate([*is_line_end, [True]])))


def _has_row_names(frame: pl.DataFrame, quoted_header: bool) -> bool:
    """R's `write.table` begins each row with a name of its own, which has no heading."""
    frame = frame.filter(~empty_rows(frame))
    names = frame.to_series(0)
    are_numbers = not names.cast(pl.Int64, strict=False).has_nulls()
    return (quoted_header or are_numbers) and names.is_unique().all() and frame.height > 1


def _note_row_names(sheet: Sheet, names: pl.Series, header: _TextHeader) -> None:
    """Without R's quotes, only its numbering from 1 tells row names from a column of IDs."""
    numbers = names.drop_nulls().cast(pl.Int64, strict=False)
    counting = header.rows_read + pl.int_range(1, len(numbers) + 1, eager=True)
    if not (header.is_quoted or numbers.equals(counting)):
        raise InputError(
            f"{sheet.name} has rows with one cell more than the header. Their first may be a row "
            "name, as R writes it, or the last heading may be missing. Add the missing heading."
        )
    sheet.account.style.append("row names")


def _require_no_quotes(sheet: Sheet, wanted: Wanted) -> None:
    """Refuse a quote in a used column, since nothing tells whether it is a character."""
    for name in wanted.names:
        is_quoted = sheet.column(name).str.starts_with('"')
        if is_quoted.any():
            raise InputError(
                f"{sheet.name}, row {sheet.rows[int(is_quoted.arg_true()[0])]} has a quote in "
                f"'{name}', and the file has a quote that never closes. Save it as CSV again."
            )


def _require_no_gaps(sheet: Sheet) -> None:
    """Refuse an empty cell, which between spaces cannot be told from padding."""
    has_gap = sheet.frame.select(pl.any_horizontal(pl.all().is_null())).to_series()
    if has_gap.any():
        raise InputError(
            f"{sheet.name}, row {sheet.rows[int(has_gap.arg_true()[0])]} does not have one space "
            "between each two cells. Save the file with commas or tabs."
        )


def _irregular_row(name: str, body: str, header: _TextHeader) -> InputError:
    """Names the row that Polars refused, which its own message does not."""
    width = len(header.names)
    row = header.next_row - 1
    widest = (width, row)
    for cells in csv.reader(io.StringIO(body), delimiter=header.delimiter, skipinitialspace=True):
        row += 1
        if any(cell.strip() for cell in cells[width:]):
            return _too_many_cells(name, row, len(cells), header)
        widest = max(widest, (len(cells), row))
    if body.count('"') % 2:
        return InputError(f"{name}, row {row} opens a quote that never closes.")
    if widest[0] > width:
        return _too_many_cells(name, widest[1], widest[0], header)
    return InputError(f"{name} has stray quotes or spaces between its cells. Save it as CSV again.")


def _too_many_cells(name: str, row: int, cells: int, header: _TextHeader) -> InputError:
    return InputError(
        f"{name}, row {row} has {cells} cells, but the header has {len(header.names)}. "
        f"Put quotes around cells that hold a '{header.delimiter}'."
    )
