"""CSV and its relatives. Every cell stays text here; `cells` decides what it means."""

import csv
import io
from collections.abc import Sequence

import polars as pl

from hftd.core.errors import InputError
from hftd.logs.sheets import HEADER_SEARCH_ROWS, Sheet, header_score

DELIMITERS = ",;\t|"


def read_delimited(name: str, text: str, wanted: Sequence[str]) -> Sheet:
    lines = text[:2_000_000].split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    candidates = []
    for start in range(len(lines)):
        for delimiter in DELIMITERS:
            reader = csv.reader(
                (f"{line}\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True
            )
            try:
                header = next(reader, [])
            except csv.Error:
                continue
            candidates.append(
                (header_score(header, wanted), header, start, reader.line_num, delimiter)
            )
    if not any(any(header) for _, header, *_ in candidates):
        raise InputError(f"{name} is empty.")
    _, header, start, length, delimiter = max(candidates, key=lambda candidate: candidate[0])
    body = text[sum(len(line) + 1 for line in lines[: start + length]) :]
    schema = {str(index): pl.String for index in range(len(header))}
    frame = _read_quickly(body, delimiter, len(header))
    if frame is None:
        rows = _read_leniently(name, body, delimiter, len(header), start + 2)
        frame = pl.DataFrame(rows, schema, orient="row")
    return Sheet.of(name, header, frame, start + 2, delimiter)


def _read_quickly(body: str, delimiter: str, width: int) -> pl.DataFrame | None:
    """None for anything irregular: stray quotes, or rows of another length."""
    if f'{delimiter} "' in body or body.count('"') % 2:
        return None
    header = delimiter.join(map(str, range(width))) + "\n"
    try:
        return pl.read_csv((header + body).encode(), separator=delimiter, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None


def _read_leniently(
    name: str, body: str, delimiter: str, width: int, first_row: int
) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(body + "\n\0"), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{name}, row {first_row + len(rows)} has {len(cells)} cells, but "
                    "the header has "
                    f"{width}. Put quotes around cells that hold a '{delimiter}'."
                )
            rows.append((cells + [""] * width)[:width])
    except csv.Error:
        rows.append([])
    # The marker after the last line comes out alone, unless an open quote has swallowed it.
    if rows[-1][:1] != ["\0"]:
        raise InputError(
            f"{name}, row {first_row + len(rows) - 1} opens a quote that never closes."
        )
    return rows[:-1]
