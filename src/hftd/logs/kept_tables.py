"""Tables that wait for their turn, in memory or on disk."""

import io

import numpy as np
import polars as pl

from hftd.runtime.spill import OnDisk, Spill

# Polars holds a view of each text besides its characters, and leaves that out of its estimate.
BYTES_PER_TEXT = 16


def bytes_in_table(table: pl.DataFrame) -> int:
    texts = table.height * table.dtypes.count(pl.String())
    return int(table.estimated_size()) + BYTES_PER_TEXT * texts


class KeptTable:
    """A table that takes memory only if the `spill` has room for it."""

    def __init__(self, table: pl.DataFrame, spill: Spill) -> None:
        self._lease = spill.lease(bytes_in_table(table))
        self._table: pl.DataFrame | OnDisk = table
        if self._lease is None:
            written = io.BytesIO()
            table.write_ipc(written)
            self._table = spill.write(np.frombuffer(written.getbuffer(), np.uint8))

    def get(self) -> pl.DataFrame:
        if isinstance(self._table, OnDisk):
            return pl.read_ipc(self._table.read_bytes())
        return self._table
