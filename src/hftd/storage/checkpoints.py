"""Checkpoints: named arrays in a versioned format, tied by a fingerprint to the work they serve."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hftd.errors import StorageError
from hftd.storage.files import npz_arrays, npz_bytes, require_known_format, write_atomically
from hftd.types import Arrays, Json

SECONDS_BETWEEN = 1.0
LARGEST_SHARE_OF_TIME = 0.05


@dataclass(frozen=True)
class EarlierFormat:
    """How to take over a checkpoint of an earlier format.

    Attributes:
        fingerprint: Gives the work's fingerprint as that format computed it.
        migrate: Turns that format's arrays into those of the next.
    """

    fingerprint: Callable[[], str]
    migrate: Callable[[Arrays], Arrays] = dict


@dataclass(frozen=True)
class Schema:
    """What a checkpoint of one piece of work must be.

    Attributes:
        fingerprint: Covers the data's content, and the options that differ from their defaults.
        earlier: Format 1, format 2 and so on. The current format is the one after them.
        superseded: For work whose result has been corrected, its fingerprint before that. Such a
            checkpoint, or one of format 1, is passed over.
    """

    fingerprint: str
    earlier: Sequence[EarlierFormat] = ()
    superseded: str | None = None

    @property
    def format(self) -> int:
        return len(self.earlier) + 1

    def fingerprint_in(self, version: int) -> str:
        if version == self.format:
            return self.fingerprint
        return self.earlier[version - 1].fingerprint()

    def migrated(self, arrays: Arrays, version: int) -> Arrays:
        for earlier in self.earlier[version - 1 :]:
            arrays = earlier.migrate(arrays)
        return arrays


class Checkpoint:
    """A checkpoint's file.

    Without a path, nothing is kept. If `forgiving`, other work's file is ignored.
    """

    def __init__(self, path: Path | None = None, forgiving: bool = False) -> None:
        self.path = path
        self.forgiving = forgiving
        self._due = time.monotonic() + SECONDS_BETWEEN

    def part(self, name: str) -> "Checkpoint":
        path = self.path and self.path.with_stem(f"{self.path.stem}-{name}")
        return Checkpoint(path, self.forgiving)

    @property
    def due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._due

    def save(self, schema: Schema, arrays: Arrays) -> None:
        if self.path is None:
            return
        began = time.monotonic()
        header = {"format": np.array(schema.format), "fingerprint": np.array(schema.fingerprint)}
        write_atomically(self.path, npz_bytes({**arrays, **header}))
        spent = time.monotonic() - began
        self._due = began + max(SECONDS_BETWEEN, spent / LARGEST_SHARE_OF_TIME)

    def load(self, schema: Schema) -> Arrays | None:
        """The saved arrays in the current format, or None if there are none yet."""
        if self.path is None or not self.path.exists():
            return None
        remedy = f"Delete {self.path} to do that work again from its beginning."
        try:
            arrays = npz_arrays(self.path.read_bytes(), self.path)
            version = int(arrays.pop("format"))
            fingerprint = str(arrays.pop("fingerprint"))
        except (StorageError, OSError, KeyError, TypeError, ValueError) as error:
            raise StorageError(f"The checkpoint is damaged. {remedy}") from error
        require_known_format(self.path, version, schema.format)
        is_superseded = version == 1 or (
            version < schema.format and fingerprint == schema.superseded
        )
        if schema.superseded and is_superseded:
            return None
        if fingerprint == schema.fingerprint_in(version):
            return schema.migrated(arrays, version)
        if self.forgiving:
            return None
        raise StorageError(f"The data or settings have changed since the checkpoint. {remedy}")

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)


def settings_known_to(keys: Sequence[str], settings: Json, changes: Json) -> Json:
    """The settings as a release with these `keys` wrote them, to compute its fingerprints.

    A later option is left out, unless it is among the `changes` from the defaults.
    """
    return {key: value for key, value in settings.items() if key in keys or key in changes}
