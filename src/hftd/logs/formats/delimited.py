"""CSV and its relatives. Every cell stays text here; `cells` decides what it means."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.sheets import (
    HEADER_SEARCH_ROWS,
    Sheet,
    Wanted,
    check_filled,
    empty_rows,
    header_score,
)

STYLES = {
    ",": "CSV",
    ";": "CSV with semicolons",
    "\t": "text with tabs",
    "|": "text with bars",
    " ": "text with spaces",
}
HEADER_SEARCH_CHARACTERS = 2_000_000


class _TextHeader(NamedTuple):
    """It stands in `lines[start:end]`."""

    names: list[str]
    start: int
    end: int
    delimiter: str


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    """Python's own reader, which finds the header and faulty rows, would stop at a long cell."""
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


@_cells_of_any_length()
def read_delimited(name: str, text: str, wanted: Wanted) -> Sheet:
    lines = text[:HEADER_SEARCH_CHARACTERS].split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    header = _likeliest_header(lines, wanted)
    if header is None and text.strip('\n\t ,;|"'):
        raise InputError(
            f"{name} has no header within the limit of its first {HEADER_SEARCH_ROWS} rows. Remove "
            "the blank ones."
        )
    if header is None:
        return Sheet.of(name, "text", [], pl.DataFrame())
    width = len(header.names)
    body_start = sum(len(line) + 1 for line in lines[: header.end])
    body = text[body_start:]
    if not body.endswith("\n") or body[-2:].isspace():
        body = body.rstrip("\n ")  # Blank lines at the end are no rows.
    _check_filled(name, body, header)

    # Rows may end in more delimiters than the header, as long as those cells are empty.
    spare = 1 + max(_surplus_empty_cells(line, header) for line in lines[header.start :])
    frame, with_stray_quotes = _cells(name, body, header, width + spare)
    surplus = [column.str.contains(r"\S").any() for column in frame[:, width:]]
    quoted_header = lines[header.start].startswith('"')
    # Unquoted decimal commas also give rows a cell more than the header.
    may_be_from_r = quoted_header or header.delimiter != ","
    one_more = surplus[0] and not any(surplus[1:])
    has_row_names = may_be_from_r and one_more and _has_row_names(frame, quoted_header)
    if any(surplus) and not has_row_names:
        raise _irregular_row(name, body, header)

    cells = frame[:, 1 : width + 1] if has_row_names else frame[:, :width]
    sheet = Sheet.of(name, STYLES[header.delimiter], header.names, cells, header.start + 2)
    sheet.delimiter = header.delimiter if width > 1 else None
    if header.start:
        sheet.account.style.append(f"header in row {header.start + 1}")
    if has_row_names:
        _note_row_names(sheet, quoted_header)
    if width > 1:
        sheet.drop(empty_rows(sheet.frame))
    if with_stray_quotes:
        _require_no_quotes(sheet, wanted)
    if header.delimiter == " ":
        _require_no_gaps(sheet)
    return sheet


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


def _cells(name: str, body: str, header: _TextHeader, columns: int) -> tuple[pl.DataFrame, bool]:
    """Return the cells, and whether quotes were taken as characters, lest they swallow rows."""
    delimiter = header.delimiter
    frame = _split_by_polars(_in_standard_quotes(body, delimiter), delimiter, columns)
    are_stray = has_stray_quotes(body, delimiter, range(len(header.names), columns + 1), frame)
    if are_stray:
        frame = _split_by_polars(body, delimiter, columns, quote=None)
    if frame is None:
        raise _irregular_row(name, body, header)
    return frame, are_stray


def _in_standard_quotes(body: str, delimiter: str) -> str:
    """Polars refuses cells like `5" pipe` and ` "a, b"`, so Python's reader rewrites such text."""
    ends = re.escape(delimiter) + r"\n"
    standard = rf'(?:[^"]*+(?<![^{ends}])(?:"[^"]*+")++(?![^{ends}]))*+[^"]*+'
    if '"' not in body or re.fullmatch(standard, body):
        return body
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter=delimiter, lineterminator="\n")
    lines = io.StringIO(body.removesuffix("\n") + "\nend\n")
    writer.writerows(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    # A quote that never closes swallows the line that was added.
    text = rewritten.getvalue()
    return text.removesuffix("end\n") if text.endswith("\nend\n") else body


def _split_by_polars(
    body: str, delimiter: str, columns: int, quote: str | None = '"'
) -> pl.DataFrame | None:
    data = (delimiter.join(map(str, range(columns))) + "\n" + body).encode()
    try:
        return pl.read_csv(data, separator=delimiter, quote_char=quote, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None


def _has_row_names(frame: pl.DataFrame, quoted_header: bool) -> bool:
    """R's `write.table` begins each row with a name of its own, which has no heading."""
    frame = frame.filter(~empty_rows(frame))
    names = frame.to_series(0)
    are_numbers = not names.cast(pl.Int64, strict=False).has_nulls()
    return (quoted_header or are_numbers) and names.is_unique().all() and frame.height > 1


def _note_row_names(sheet: Sheet, quoted_header: bool) -> None:
    sheet.account.style.append("row names")
    if not quoted_header:
        sheet.account.warn(
            None,
            "the rows have one cell more than the header, so their first is taken for a row name, "
            "as R writes it. If it is the last heading that is missing, add it.",
        )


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
    row = header.start + 1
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


def has_stray_quotes(body: str, delimiter: str, widths: range, cells: pl.DataFrame | None) -> bool:
    """Whether quotes, such as ditto marks, have joined cells or rows that stand by themselves.

    `cells` are those that Polars found, if any, and `widths` are those that a row may have.
    """
    if '"' not in body:
        return False
    if cells is not None and delimiter == "\t":
        with_tabs = [column.filter(column.str.contains("\t", literal=True)) for column in cells]
        if any(column.str.contains("\n", literal=True).any() for column in with_tabs):
            return True
        if not any(map(len, with_tabs)):
            return False
    elif cells is not None and cells.height >= count_lines(body):
        return False
    return _every_line_is_a_row(body, delimiter, widths)


def count_lines(body: str) -> int:
    return body.count("\n") + (not body.endswith("\n"))


def _every_line_is_a_row(body: str, delimiter: str, widths: range) -> bool:
    lines = pl.Series([body]).str.split("\n").explode()
    lines = lines.filter(lines.str.contains(r"\S"))
    if delimiter != "\t":
        lines = lines.str.replace_all(r'"[^"]*"', "")
    cells = lines.str.count_matches(delimiter, literal=True) + 1
    return widths.start > 1 and cells.n_unique() == 1 and cells[0] in widths
