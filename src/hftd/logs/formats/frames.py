"""Polars and pandas frames. Their rows are all kept, so that predictions line up with them."""

from typing import Any

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.sheets import Sheet, Wanted

NAME = "The data frame"


def read_frame(frame: Any, wanted: Wanted) -> Sheet:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        chosen = frame.select(pl.nth(wanted.positions(NAME, frame.columns)))
        return Sheet.of(NAME, "Polars", chosen.columns, chosen)
    if not hasattr(frame, "iloc"):
        raise InputError(
            f"Data must be paths, Polars frames or pandas frames, not {type(frame).__name__}."
        )
    return _from_pandas(frame, wanted)


def _from_pandas(frame: Any, wanted: Wanted) -> Sheet:
    for level in frame.index.names:
        if level is not None and level not in frame.columns and wanted.adds(level):
            frame = frame.reset_index(level)
    header = [str(column) for column in frame.columns]
    columns = {position: frame.iloc[:, position] for position in wanted.positions(NAME, header)}
    cells = pl.DataFrame({str(position): _series(column) for position, column in columns.items()})
    sheet = Sheet.of(NAME, "pandas", [header[position] for position in columns], cells)
    sheet.categories = [
        header[position] for position, column in columns.items() if column.dtype.name == "category"
    ]
    return sheet


def _series(column: Any) -> pl.Series:
    """Convert a column through NumPy, so that PyArrow is not needed."""
    if column.dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _series(column.cat.categories.to_series()).gather(codes)
    if getattr(column.dtype, "tz", None) is not None:
        return _series(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if column.dtype.kind in "iu" and column.hasnans:
        # NumPy would make them floats, and round large IDs.
        whole = pl.Series(column.to_numpy(f"{column.dtype.kind}8", na_value=0))
        return whole.set(pl.Series(column.isna().to_numpy()), None)
    values = column.to_numpy()
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[ns]"))
    if values.dtype.kind in "biuf" and values.dtype != np.longdouble:
        return pl.Series(values, nan_to_null=True)
    pairs = zip(values, column.isna(), strict=True)
    cells = [None if missing else str(value) for value, missing in pairs]
    return pl.Series(cells, dtype=pl.String)
