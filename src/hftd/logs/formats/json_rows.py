"""JSON Lines, or one array of objects."""

import io
import json
import re
from typing import Any

import polars as pl

from hftd.errors import InputError
from hftd.logs.formats.quotes import count_lines
from hftd.logs.sheets import Sheet, Wanted, check_filled, empty_rows
from hftd.text import nesting

BEGINNING = r'\s*+(\[\s*+\[|(\[\s*+)?\{\s*+")'


def read_json(name: str, text: str, wanted: Wanted, first_row: int = 1) -> Sheet:
    text = text.rstrip()
    nesting.check_json(name, text.encode())
    is_array = is_one_array(text)
    frame = _from_array(name, text) if is_array else _from_lines(name, text, first_row)
    sheet = Sheet.of(name, "JSON" if is_array else "JSON Lines", frame.columns, frame, first_row)
    if not is_array and count_lines(text) > frame.height:
        sheet.rows = _filled_lines(text, first_row)
    if not wanted.whole:
        sheet.drop(empty_rows(sheet.frame))
    return sheet


def is_one_array(text: str) -> bool:
    return re.match(r"\s*\[", text) is not None


def _from_array(name: str, text: str) -> pl.DataFrame:
    try:
        return pl.read_json(io.StringIO(text), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        return _as_text(name, _parsed(name, text))


def _from_lines(name: str, text: str, first_row: int) -> pl.DataFrame:
    lines = count_lines(text)
    check_filled(name, lines, 1, len(text) - lines)
    try:
        return pl.read_ndjson(io.StringIO(text), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        numbered = enumerate(io.StringIO(text), first_row)
        rows = [_parsed(f"{name}, row {row}", line) for row, line in numbered if line.strip()]
        return _as_text(name, rows)


def _filled_lines(text: str, first_row: int) -> pl.Series:
    """Return the numbers of the lines that are not blank."""
    lines = enumerate(io.StringIO(text), first_row)
    return pl.Series([row for row, line in lines if re.search(r"\S", line)], dtype=pl.UInt32)


def _parsed(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise InputError(f"{place} is not valid JSON.") from None


def _as_text(name: str, rows: list[Any]) -> pl.DataFrame:
    """Read what Polars refuses: Python's bare NaN, vast integers, and keys of several types."""
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{name} must hold one JSON object for each row, and nothing else.")
    keys = dict.fromkeys(key for row in rows for key in row)
    check_filled(name, len(rows), len(keys), sum(map(len, rows)))
    columns = {key: [_cell(row.get(key)) for row in rows] for key in keys}
    return pl.DataFrame(columns, dict.fromkeys(keys, pl.String))


def _cell(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
