"""CSV and its relatives. Every cell stays text here; `cells` decides what it means."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from hftd.errors import InputError
from hftd.logs.sheets import HEADER_SEARCH_ROWS, Sheet, header_score

DELIMITERS = ",;\t|"
HEADER_SEARCH_CHARACTERS = 2_000_000


class _Header(NamedTuple):
    """It stands in `lines[start:end]`."""

    names: list[str]
    start: int
    end: int
    delimiter: str


def read_delimited(name: str, text: str, wanted: Sequence[str]) -> Sheet:
    lines = text[:HEADER_SEARCH_CHARACTERS].split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    candidates = list(_possible_headers(lines))
    if not any(any(candidate.names) for candidate in candidates):
        raise InputError(f"{name} is empty.")
    header = max(candidates, key=lambda candidate: header_score(candidate.names, wanted))
    body = text[sum(len(line) + 1 for line in lines[: header.end]) :]
    first_row = header.start + 2
    width = len(header.names)

    # Rows may end in more delimiters than the header, as long as those cells are empty.
    spare = 1 + max(_surplus_empty_cells(line, header) for line in lines[header.start :])
    numbered = header.delimiter.join(map(str, range(width + spare)))
    regular = f"{numbered}\n{_with_regular_quotes(body, header.delimiter)}".encode()
    try:
        frame = pl.read_csv(regular, separator=header.delimiter, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise _irregular_row(name, body, header) from error
    if any(surplus.str.contains(r"\S").any() for surplus in frame[:, width:]):
        raise _irregular_row(name, body, header)
    return Sheet.of(name, header.names, frame[:, :width], first_row, header.delimiter)


def _possible_headers(lines: list[str]) -> Iterator[_Header]:
    """Each line under each delimiter, since titles and notes may stand above the header."""
    for start in range(len(lines)):
        for delimiter in DELIMITERS:
            rest = (f"{line}\n" for line in lines[start:])
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                yield _Header(next(reader), start, start + reader.line_num, delimiter)


def _surplus_empty_cells(line: str, header: _Header) -> int:
    trailing = line[len(line.rstrip(header.delimiter + " ")) :].count(header.delimiter)
    return max(0, min(trailing, line.count(header.delimiter) + 1 - len(header.names)))


def _with_regular_quotes(body: str, delimiter: str) -> str:
    """Cells like `5" pipe` and ` "a, b" `, which Polars misreads, quoted as it expects them."""
    if '"' not in body:
        return body
    ends = re.escape(delimiter) + r"\n"
    inside = r'[^"]*+(?:""[^"]*+)*+'
    regular_cells = rf'(?:[^"]*+(?<![^{ends}])"{inside}"(?![^{ends}]))*+(?:[^"]*[{ends}])?'
    next_cell = rf' *+(?:"(?P<quoted>{inside})")?(?P<bare>[^{ends}]*+)'

    def requoted(match: re.Match[str]) -> str:
        if match["quoted"] is None and match["bare"].find('"') < 1:
            return match[0]  # The last cell of the file, or a quote that never closes.
        bare = match["bare"].replace('"', '""')
        return f'{match["regular"]}"{match["quoted"] or ""}{bare}"'

    return re.sub(f"(?P<regular>{regular_cells}){next_cell}", requoted, body)


def _irregular_row(name: str, body: str, header: _Header) -> InputError:
    """Names the row that Polars refused, which its own message does not."""
    width = len(header.names)
    row = header.start + 1
    rows = csv.reader(io.StringIO(body), delimiter=header.delimiter, skipinitialspace=True)
    widest = (width, row)
    try:
        for cells in rows:
            row += 1
            if any(cell.strip() for cell in cells[width:]):
                return _too_many_cells(name, row, len(cells), header)
            widest = max(widest, (len(cells), row))
    except csv.Error:
        row += 1
    if body.count('"') % 2 == 0 and widest[0] > width:
        return _too_many_cells(name, widest[1], widest[0], header)
    return InputError(f"{name}, row {row} opens a quote that never closes.")


def _too_many_cells(name: str, row: int, cells: int, header: _Header) -> InputError:
    return InputError(
        f"{name}, row {row} has {cells} cells, but the header has {len(header.names)}. "
        f"Put quotes around cells that hold a '{header.delimiter}'."
    )
