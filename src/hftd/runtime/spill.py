"""`Spill`: keeps values in memory while there is room, and on disk after that.

Its files have no names. So the system frees them when the process ends, however it ends, and
nobody else can open them.
"""

import json
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hftd.errors import StorageError

Value = TypeVar("Value")

# Of the memory, so much holds what is kept. The rest is for the rows that are being worked on.
KEPT_SHARE = 0.5
# A file is freed once nothing in it is needed, so small ones are freed sooner.
FILE_BYTES = 2**30
# Unlike /tmp, this folder is on a disk on every Linux.
ON_DISK = "/var/tmp"
BYTES_PER_NAME = 60
MANY_NAMES = 100
_HOLDERS_OF_ARRAYS = ("hftd.", "scipy.sparse")


class Lease:
    """A share of the memory, which is given back when this is dropped."""


class _File:
    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.lock = threading.Lock()
        self.size = 0
        self.close = weakref.finalize(self, self.file.close)


@dataclass(frozen=True)
class OnDisk:
    """Where an array has been written."""

    file: _File
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype)
        with self.file.lock:
            self.file.file.seek(self.offset)
            self.file.file.readinto(_bytes_of(array))
        return array

    def read_bytes(self) -> bytes:
        with self.file.lock:
            self.file.file.seek(self.offset)
            return self.file.file.read(math.prod(self.shape) * self.dtype.itemsize)


@dataclass(frozen=True)
class _NamesOnDisk:
    text: OnDisk

    def read(self) -> Any:
        return json.loads(self.text.read_bytes())


@dataclass(frozen=True)
class Spilled(Generic[Value]):
    """A value whose arrays are on disk."""

    outline: Any

    def read(self) -> Value:
        return cast(Value, _mapped(self.outline, _read))


class Spill:
    """Room for rows. It is a context manager, which frees the disk at its end.

    Attributes:
        memory: The bytes for what is kept and what is worked on, together.
        is_tight: Whether anything has found no room.
    """

    def __init__(self, memory: float = math.inf) -> None:
        self.memory = memory
        self.is_tight = False
        self._room = KEPT_SHARE * memory
        # A lease may be collected at any moment, also while this thread holds the lock.
        self._lock = threading.RLock()
        self._files: weakref.WeakSet[_File] = weakref.WeakSet()
        self._latest: _File | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for file in list(self._files):
            file.close()

    def has_room(self, size: int) -> bool:
        return size <= self._room

    def lease(self, size: int) -> Lease | None:
        """Return room for so many bytes, if there is any."""
        with self._lock:
            if size > self._room:
                self.is_tight = True
                return None
            self._room -= size
        lease = Lease()
        weakref.finalize(lease, self._give_back, size)
        return lease

    def spilled(self, value: Value) -> Spilled[Value]:
        """Write the arrays and the long lists of names in some dataclasses and dictionaries."""
        return Spilled(_mapped(value, self._written))

    def write(self, array: NDArray[Any]) -> OnDisk:
        folder = temporary_folder()
        try:
            file, offset = self._place_for(array.nbytes, folder)
            with file.lock:
                file.file.seek(offset)
                file.file.write(_bytes_of(np.ascontiguousarray(array)))
                file.file.flush()
        except OSError as error:
            raise StorageError(
                f"The rows do not fit in memory, and cannot be kept in {folder}: {error.strerror}. "
                "Set TMPDIR to a folder on a larger disk, or give more --memory."
            ) from error
        return OnDisk(file, offset, array.shape, array.dtype)

    def _place_for(self, size: int, folder: str) -> tuple[_File, int]:
        with self._lock:
            if self._latest is None or self._latest.size >= FILE_BYTES:
                self._latest = _File(folder)
                self._files.add(self._latest)
            self._latest.size += size
            return self._latest, self._latest.size - size

    def _give_back(self, size: int) -> None:
        with self._lock:
            self._room += size

    def _written(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self.write(value)
        if _are_many_names(value):
            return _NamesOnDisk(self.write(np.frombuffer(json.dumps(value).encode(), np.uint8)))
        return value


def temporary_folder() -> str:
    """Return the folder in whose file system rows are spilled."""
    if chosen := os.environ.get("TMPDIR"):
        return chosen
    return ON_DISK if os.access(ON_DISK, os.W_OK) else tempfile.gettempdir()


def bytes_in(value: Any, *apart_from: object) -> int:
    """Return about how much memory the arrays and names in a value and its attributes take."""
    seen = set(map(id, apart_from))
    waiting = [value]
    size = 0
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            size += value.nbytes
        elif _are_many_names(value):
            size += BYTES_PER_NAME * len(value)
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, tuple | list):
            waiting += value
        elif type(value).__module__.startswith(_HOLDERS_OF_ARRAYS):
            waiting += getattr(value, "__dict__", {}).values()
    return size


def _are_many_names(value: Any) -> bool:
    return isinstance(value, list) and len(value) > MANY_NAMES and isinstance(value[0], str | None)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _read(value: Any) -> Any:
    return value.read() if isinstance(value, OnDisk | _NamesOnDisk) else value


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Return a copy of dataclasses and dictionaries, with each of their other values changed."""
    if (changed := change(value)) is not value:
        return changed
    if isinstance(value, dict):
        return {key: _mapped(entry, change) for key, entry in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in fields(value))
        return replace(value, **{name: _mapped(getattr(value, name), change) for name in names})
    return value
