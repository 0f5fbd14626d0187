"""Whole files or none, and the byte formats that we store."""

import csv
import hashlib
import io
import json
import os
import secrets
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from hftd.core.errors import InputError, StorageError
from hftd.core.text import inert_cell
from hftd.core.types import Arrays

PARTIAL = ".partial"


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """After a crash or a full disk, `path` holds either its old bytes or the new ones."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def cannot_write(path: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write {path}: {error.strerror}. Nothing written earlier is harmed. "
        "Free some space or choose another place."
    )


def require_unused(path: Path) -> None:
    """Refuse anything but a new path or an empty folder."""
    if path.exists() and (
        not path.is_dir() or any(not p.name.endswith(PARTIAL) for p in path.iterdir())
    ):
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second process out. The lock ends with this process, however that ends."""
    if sys.platform == "win32" or not folder.is_dir():
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(f"Another process is working in {folder}.") from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield
    finally:
        os.close(handle)


def digest(*parts: Any) -> str:
    """A SHA-256 of bytes, arrays and JSON values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(
                part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
            )
    return state.hexdigest()


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [inert_cell(cell) if isinstance(cell, str) else cell for cell in row]
        for row in [header, *rows]
    )
    return text.getvalue().encode()


def npz_bytes(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def npz_arrays(data: bytes, name: Path | str) -> Arrays:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile) as error:
        raise StorageError(f"{name} is damaged.") from error
