"""Users' files as bytes, and bytes as text."""

import codecs
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from hftd.errors import InputError

# Nearly any bytes are text in it, so it says nothing for a file to be read as that.
FALLBACK_ENCODING = "Windows-1252"
# Python's names, and people's.
ENCODINGS = {
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_16_le": "UTF-16",
    "utf_16_be": "UTF-16",
    "utf_32": "UTF-32",
    "cp1252": FALLBACK_ENCODING,
}
# The library's own bound suits prose. Tables of codes and units look far messier to it.
TOLERATED_MESS = 3.0


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path)).text


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, name: str, encoding: str | None = None) -> Decoded:
    """The text of the file called `name`, with every kind of line end turned into a newline."""
    try:
        text, used = Decoded(data.decode(encoding), encoding) if encoding else _likeliest(data)
    except (LookupError, ValueError) as error:
        raise _not_text(name, encoding or "UTF-8, UTF-16 or Windows-1252") from error
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text.removeprefix("\ufeff"), used)


def _likeliest(data: bytes) -> Decoded:
    best = _most_likely(data)
    return Decoded(str(best), ENCODINGS[best.encoding])


def _most_likely(data: bytes) -> charset_normalizer.CharsetMatch:
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=list(ENCODINGS), threshold=TOLERATED_MESS, preemptive_behaviour=False
    )
    # The library ranks by how natural text looks, and may put "25Â°" before "25°".
    may_be_utf_8 = b"\0" not in data
    return max(readings, key=lambda reading: may_be_utf_8 and reading.encoding == "utf_8")


def decoded_gradually(
    data: Iterable[bytes], name: str, encoding: str | None, sample: bytes
) -> tuple[Iterator[str], str]:
    """Return what `decode` would, with the text in pieces. A `sample` shows its encoding."""
    used = encoding or decode(sample, name).encoding
    codec = encoding or _most_likely(sample).encoding

    def pieces() -> Iterator[str]:
        try:
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(), True)
            for position, piece in enumerate(data):
                text = decoder.decode(piece)
                yield text if position else text.removeprefix("\ufeff")
            yield decoder.decode(b"", final=True)
        except (LookupError, ValueError) as error:
            raise _not_text(name, used) from error

    return pieces(), used


def _not_text(name: str, tried: str) -> InputError:
    return InputError(
        f"{name} is not text in {tried}. Save it as UTF-8, or name a log's --encoding."
    )
