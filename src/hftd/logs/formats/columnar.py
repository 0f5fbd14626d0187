"""Parquet and Arrow files, and Spark's folders of them. Only wanted columns are read."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
from pydantic import BaseModel, ValidationError

from hftd import limits
from hftd.errors import InputError
from hftd.logs.sheets import Sheet, Wanted, empty_rows

PARQUET = b"PAR1"
ARROW = b"ARROW1"
ARROW_STREAM = b"\xff\xff\xff\xff"
# Under this key of a Parquet file's metadata, a rehearsal hands its sites their value labels.
VALUE_LABELS = "hftd value labels"
# Columns that a file's path gives it, each with one value.
Partition = Mapping[str, str | None]

_SCHEMA_BYTES = 2**22
_PART = r"(?i)\.(parquet|parq|pq|arrow|feather)$|^part-\d"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TABLES_WITH_HISTORY = {"_delta_log": "Delta", ".hoodie": "Hudi"}


class _PandasColumn(BaseModel, defer_build=True):
    field_name: str | None
    pandas_type: str


class _PandasRange(BaseModel, defer_build=True):
    """An index that counts the rows. It is not stored as a column."""

    name: str | None
    start: int
    step: int


class _PandasNotes(BaseModel, defer_build=True):
    """What pandas records of a frame, beyond the types that Polars shows."""

    columns: list[_PandasColumn] = []
    index_columns: list[str | _PandasRange] = []


def read_parquet(name: str, source: Path | bytes, wanted: Wanted, partition: Partition) -> Sheet:
    table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    notes = pl.read_parquet_metadata(source)
    of_pandas = _pandas_notes(notes.get("pandas", "{}"))
    sheet = _sheet(name, "Parquet", table, of_pandas, wanted, partition)
    if VALUE_LABELS in notes:
        sheet.value_labels = json.loads(notes[VALUE_LABELS])
    return sheet


def read_arrow(name: str, data: bytes, wanted: Wanted, partition: Partition) -> Sheet:
    table = pl.scan_ipc(data) if data.startswith(ARROW) else pl.read_ipc_stream(data).lazy()
    # Polars has no call for an Arrow file's metadata. It stands in the schema, ended by a zero.
    notes = re.search(rb'\{"index_columns":[^\0]*', data[:_SCHEMA_BYTES])
    return _sheet(
        name, "Arrow", table, _pandas_notes(notes[0] if notes else "{}"), wanted, partition
    )


def _pandas_notes(text: str | bytes) -> _PandasNotes:
    try:
        return _PandasNotes.model_validate_json(text)
    except ValidationError:
        return _PandasNotes()


def _sheet(
    name: str,
    style: str,
    stored: pl.LazyFrame,
    notes: _PandasNotes,
    wanted: Wanted,
    partition: Partition,
) -> Sheet:
    rows = stored.select(pl.len()).collect().item()
    limits.check(f"rows in {name}", rows, limits.LOG_ROWS, "Use a sample of its episodes.")
    stored_names = stored.collect_schema().names()
    implied = _implied_columns(notes, wanted, partition)
    table = stored.with_columns(**{key: implied[key] for key in implied if key not in stored_names})
    header = table.collect_schema().names()
    chosen = wanted.positions(name, header)
    frame = table.select(pl.nth(chosen)).collect()
    frame = pl.DataFrame([_plain(column) for column in frame])
    sheet = Sheet.of(name, style, [header[position] for position in chosen], frame)
    declared = [
        column.field_name for column in notes.columns if column.pandas_type == "categorical"
    ]
    sheet.categories = list(filter(None, declared))
    if not wanted.whole and empty_rows(frame.select(pl.exclude(list(implied)))).any():
        # A row is empty only if the unread columns are too.
        sheet.drop(empty_rows(stored.collect()))
    return sheet


def _implied_columns(notes: _PandasNotes, wanted: Wanted, partition: Partition) -> dict[str, Any]:
    columns = {column: pl.lit(value, pl.String) for column, value in partition.items()}
    for index in notes.index_columns:
        if isinstance(index, _PandasRange) and index.name and wanted.adds(index.name):
            columns[index.name] = index.start + index.step * pl.int_range(pl.len())
    return columns


def _plain(column: pl.Series) -> pl.Series:
    """Return the column without a type that some other program has laid over its values."""
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column


def parts_of(folder: Path) -> dict[Path, Partition]:
    """Each part, with the columns that folders like `site=north` give it."""
    for mark, kind in _TABLES_WITH_HISTORY.items():
        if (folder / mark).exists():
            raise InputError(
                f"{folder} is a {kind} table, whose files may hold outdated rows. Export it as "
                "Parquet."
            )
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files = sorted(path for path in paths if not any(map(_is_hidden, path.parts)))
    others = [file for file in files if not (re.search(_PART, file.name) or _partition(file))]
    if others or not files:
        cause = f"it holds {others[0]}" if others else "it holds no files"
        raise InputError(
            f"{folder} is a folder, but neither of Parquet parts nor a Minari data set: {cause}. "
            "Name the files in it."
        )
    return {folder / file: _partition(file) for file in files}


def _is_hidden(name: str) -> bool:
    """Tell whether a file is one to pass over, such as Spark's `_SUCCESS`."""
    return name.startswith(("_", ".")) and "=" not in name


def _partition(file: Path) -> Partition:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
