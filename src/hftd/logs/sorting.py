"""Rows in the order of their site, episode and time."""

from typing import Any

import numpy as np
import polars as pl

from hftd.logs.cells.labels import as_labels
from hftd.types import Ints

SORTED_BY = ("site", "episode", "order", "stop", "start")


def sorting_order(table: pl.DataFrame) -> Ints:
    """Rows that are alike in all those keep their order.

    NumPy's stable sort makes use of rows that are in order already, as a log's mostly are. Keys
    are joined into one number where they fit, since each further key takes another sort.
    """
    keys: list[Any] = []
    room = 0
    for role in SORTED_BY:
        if role not in table.columns:
            continue
        key = _sortable(table[role])
        span = int(key.max()) - int(key.min()) + 1 if key.dtype.kind == "i" else None
        if span and span <= room:
            keys[-1] = keys[-1] * span + (key - key.min())
            room //= span
        elif span and span < 2**62:
            keys.append(key - key.min())
            room = 2**62 // span
        else:
            keys.append(key)
            room = 0
    return np.lexsort(keys[::-1])


def _sortable(column: pl.Series) -> Any:
    """Numbers that sort as it does, with a missing value first."""
    if column.dtype == pl.String:
        return as_labels(column).codes.astype(np.int64)
    if column.dtype == pl.Int128:
        return column.rank("dense").cast(pl.Int64).to_numpy()
    return (
        column.to_numpy()
        if column.dtype == pl.Int64
        else column.cast(pl.Float64).fill_null(-np.inf).to_numpy()
    )
