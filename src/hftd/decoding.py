"""Users' files as bytes, and bytes as text."""

from pathlib import Path

import charset_normalizer

from hftd.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# The library's own bound suits prose. Tables of codes and units look far messier to it.
TOLERATED_MESS = 3.0


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of the file called `name`, with every kind of line end turned into a newline."""
    try:
        text = data.decode(encoding) if encoding else _likeliest_text(data)
    except (LookupError, ValueError) as error:
        tried = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(
            f"{name} is not text in {tried}. Save it as UTF-8, or name a log's --encoding."
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _likeliest_text(data: bytes) -> str:
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=TOLERATED_MESS, preemptive_behaviour=False
    )
    # The library ranks by how natural text looks, and may put "25Â°" before "25°".
    may_be_utf_8 = b"\0" not in data
    return str(max(readings, key=lambda reading: may_be_utf_8 and reading.encoding == "utf_8"))
