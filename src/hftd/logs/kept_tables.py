"""Tables that wait for their turn, in memory or on disk."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from hftd.runtime.spill import OnDisk, Spill

# Polars holds a view of each text besides its characters, and leaves that out of its estimate.
BYTES_PER_TEXT = 16
SHARE_OF_A_RUN = 0.25
MOST_BYTES_IN_A_RUN = 250 * 10**6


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


def in_runs(tables: Iterable[pl.DataFrame], memory: float) -> Iterator[list[pl.DataFrame]]:
    """Yield as many at a time as may be shared out together. Small shares would be slow."""
    most = min(SHARE_OF_A_RUN * memory, MOST_BYTES_IN_A_RUN)
    run: list[pl.DataFrame] = []
    size = 0
    for table in tables:
        run.append(table)
        size += bytes_in_table(table)
        if size >= most:
            yield run
            run = []
            size = 0
    if run:
        yield run
