"""Users' text: reading it however it was saved, and keeping it inert in what we write."""

import codecs
import re
from pathlib import Path

from hftd.core.errors import InputError

# Spreadsheets run a cell that starts like this, unless it is a plain number.
FORMULA_START = r"^[\s]*[=+\-@]|^[\t\r]"
PLAIN_NUMBER = r"^\s*[+-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*$"

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or Windows-1252, with every kind of line end turned into a newline."""
    encodings = [encoding for mark, encoding in _MARKS if data.startswith(mark)][:1]
    if not encodings and 10 * (head := data[:2000]).count(0) > len(head):
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def inert_cell(text: str) -> str:
    """The text as a CSV cell that no spreadsheet takes for a formula."""
    is_formula = re.search(FORMULA_START, text) and not re.match(PLAIN_NUMBER, text)
    return f"'{text}" if is_formula else text


def printable(text: str) -> str:
    """The text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
