"""Compressed files and zip archives. What they unpack to is limited as it comes."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from hftd import limits
from hftd.errors import InputError, listing

ZIP = b"PK\x03\x04"
ERRORS = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)
TABLE_EXTENSIONS = (
    "csv|tsv|txt|tab|parquet|pq|jsonl|ndjson|json|xlsx?|xlsm|ods|gz|"
    "bz2|xz|zip|arrow|feather|ipc|dta|z?sav|sas7bdat|xpt"
)
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d(1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\0", lzma.open),
}
_PARTS_OF_WORKBOOKS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_PIECE_BYTES = 2**16
_MOST_LAYERS = 3


def unpacked(name: str, data: bytes) -> tuple[bytes, list[str]]:
    """The content, and the names of the layers that were around it. A workbook stays as it is."""
    layers: list[str] = []
    while True:
        packed = io.BytesIO(data)
        if not (layer := _outer_layer(name, data, packed)):
            return data, layers
        layers.append(layer[0])
        limits.check(f"layers of packing in {name}", len(layers), _MOST_LAYERS, "Unpack it.")
        with layer[1] as content:
            unpacked = io.BytesIO()
            unpacked.writelines(_within_limit(name, content, packed))
        data = unpacked.getvalue()


def is_packed(beginning: bytes) -> bool:
    signatures = (signature for signature, _ in _COMPRESSIONS.values())
    return beginning.startswith(ZIP) or any(re.match(each, beginning) for each in signatures)


def layer_around(name: str, path: Path) -> str | None:
    """Return the name of a file's outer packing, if it has one."""
    with path.open("rb") as packed:
        layer = _outer_layer(name, packed.peek(), packed)
    return layer[0] if layer else None


def content_of(name: str, path: Path) -> Iterator[bytes]:
    """Yield a file's bytes a few at a time, without their outer packing."""
    with path.open("rb") as packed:
        layer = _outer_layer(name, packed.peek(), packed)
        if layer is None:
            packed.seek(0)
        yield from _within_limit(name, layer[1] if layer else packed, packed)


def _outer_layer(name: str, data: bytes, packed: IO[bytes]) -> tuple[str, Any] | None:
    for compression, (signature, opened) in _COMPRESSIONS.items():
        if re.match(signature, data):
            return compression, opened(packed)
    if not data.startswith(ZIP):
        return None
    archive = zipfile.ZipFile(packed)
    if _PARTS_OF_WORKBOOKS & set(archive.namelist()):
        return None
    table = archive.getinfo(_only_table(name, archive))
    _check_size(name, table.file_size, table.compress_size)
    try:
        return "zip", archive.open(table)
    except RuntimeError as error:
        raise InputError(
            f"{name} has a password, or a compression that cannot be read. Unpack it first."
        ) from error


def _only_table(name: str, archive: zipfile.ZipFile) -> str:
    files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    files = [entry for entry in files if not PurePosixPath(entry).name.startswith(".")]
    tables = [entry for entry in files if re.search(rf"(?i)\.({TABLE_EXTENSIONS})$", entry)]
    without_notes = [entry for entry in tables if not entry.lower().endswith(".txt")]
    candidates = without_notes or tables or files
    if len(candidates) != 1:
        raise InputError(
            f"{name} holds {len(candidates):,} files, not one table: {listing(candidates)}. "
            "Unpack it, and name the files."
        )
    return candidates[0]


def _within_limit(name: str, content: Any, packed: IO[bytes]) -> Iterator[bytes]:
    start = packed.tell()
    size = 0
    while piece := content.read(_PIECE_BYTES):
        size += len(piece)
        _check_size(name, size, packed.tell() - start)
        yield piece


def _check_size(name: str, unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(limits.UNPACKED_BYTES, limits.PACKING_RATIO * packed_bytes):
        raise InputError(
            f"{name} unpacks to more than the limit of {limits.UNPACKED_BYTES // 10**6} MB, or "
            f"{limits.PACKING_RATIO} times its size. If it is a real log, unpack it first."
        )
