"""Checkpoints: named sets of arrays, each tied by a fingerprint to the work it belongs to."""

import time
from pathlib import Path

import numpy as np

from hftd.core.errors import StorageError
from hftd.core.types import Arrays
from hftd.storage.files import npz_arrays, npz_bytes, write_atomically

FORMAT = 1
SECONDS_BETWEEN = 1.0
LARGEST_SHARE_OF_TIME = 0.05


class Checkpoint:
    """One file. Without a path, nothing is kept. If `forgiving`, other work's file is ignored."""

    def __init__(self, path: Path | None = None, forgiving: bool = False) -> None:
        self.path, self.forgiving = path, forgiving
        self._due = time.monotonic() + SECONDS_BETWEEN

    def part(self, name: str) -> "Checkpoint":
        return Checkpoint(self.path and self.path.with_stem(f"{self.path.stem}-{name}"))

    @property
    def due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._due

    def save(self, fingerprint: str, arrays: Arrays) -> None:
        if self.path is None:
            return
        began = time.monotonic()
        header = {"format": np.array(FORMAT), "fingerprint": np.array(fingerprint)}
        write_atomically(self.path, npz_bytes({**arrays, **header}))
        spent = time.monotonic() - began
        self._due = began + max(SECONDS_BETWEEN, spent / LARGEST_SHARE_OF_TIME)

    def load(self, fingerprint: str) -> Arrays | None:
        """The saved arrays, or None if there are none yet."""
        if self.path is None or not self.path.exists():
            return None
        remedy = f"Delete {self.path} to do that work again from its beginning."
        try:
            arrays = npz_arrays(self.path.read_bytes(), self.path)
        except (StorageError, OSError) as error:
            raise StorageError(f"The checkpoint is damaged. {remedy}") from error
        if arrays.pop("format", None) != FORMAT:
            raise StorageError(f"The checkpoint has a format unknown to this version. {remedy}")
        if str(arrays.pop("fingerprint", "")) != fingerprint:
            if self.forgiving:
                return None
            raise StorageError(f"The data or settings have changed since the checkpoint. {remedy}")
        return arrays

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)
