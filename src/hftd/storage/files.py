"""Whole files or none, and the byte formats that we store."""

import hashlib
import io
import json
import os
import secrets
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from hftd.errors import InputError, StorageError
from hftd.types import Arrays

PARTIAL = ".partial"
LOCK = ".lock"
# The mode of a file that its owner alone may read.
PRIVATE = 0o600


def write_atomically(path: Path, data: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Write so that after a crash or a full disk, `path` has its old bytes or the new ones."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines([data] if isinstance(data, bytes) else data)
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
    """Refuse anything but a new path, or a folder with no more than a killed process leaves."""
    if not path.exists():
        return
    if not (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")


def _is_leftover(path: Path) -> bool:
    return path.name == LOCK or path.name.endswith(PARTIAL)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other processes out until this one leaves or dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise StorageError(f"Another process is working in {folder}.") from None
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield
    finally:
        # While it is still held. filelock sees through a lock on a file that has been removed.
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()


def digest(*parts: Any) -> str:
    """A SHA-256 of bytes, arrays and JSON values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(np.ascontiguousarray(part).data)
        elif isinstance(part, bytes):
            state.update(part)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode() + b"\n"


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


def require_known_format(what: str | Path, version: int, newest: int) -> None:
    if not 1 <= version <= newest:
        raise StorageError(
            f"{what} has format version {version}, and this hftd reads up to {newest}. "
            "Upgrade hftd."
        )
