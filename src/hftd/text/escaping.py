"""Users' text, kept inert in the CSV files and the terminal output that we write."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

# Spreadsheets run a cell that starts like this, unless it is a plain number.
FORMULA_START = r"^[\s]*[=+\-@]|^[\t\r]"
PLAIN_NUMBER = r"^\s*[+-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*$"


def inert_cell(text: str) -> str:
    """The text as a CSV cell that no spreadsheet takes for a formula."""
    is_formula = re.search(FORMULA_START, text) and not re.match(PLAIN_NUMBER, text)
    return f"'{text}" if is_formula else text


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in [header, *rows]:
        writer.writerow(inert_cell(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().encode()


def printable(text: str) -> str:
    """The text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
