"""Parquet and Arrow files, and Spark's folders of them. Only wanted columns are read."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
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

SCHEMA_BYTES = 2**22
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


@dataclass(frozen=True)
class StoredTable:
    """A table whose rows can be read a slice at a time."""

    name: str
    style: str
    stored: pl.LazyFrame
    notes: _PandasNotes
    partition: Partition
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @cached_property
    def rows(self) -> int:
        rows: int = self.stored.select(pl.len()).collect().item()
        limits.check(f"rows in {self.name}", rows, limits.FILE_ROWS, "Save it in parts.")
        return rows

    def columns(self, wanted: Wanted) -> int:
        """Return how many of its columns are read."""
        names = self.stored.collect_schema().names()
        return sum(wanted.whole or wanted.includes(name) for name in names)

    def sheet(self, wanted: Wanted, rows: range | None = None) -> Sheet:
        """Read these rows, which count from 0, or else all."""
        if rows is None:
            remedy = "Use a sample of its episodes."
            limits.check(f"rows in {self.name}", self.rows, limits.ROWS_AT_ONCE, remedy)
            rows = range(self.rows)
        stored = self.stored.slice(rows.start, len(rows))
        stored_names = stored.collect_schema().names()
        implied = self._implied_columns(wanted, rows.start)
        added = {key: implied[key] for key in implied if key not in stored_names}
        table = stored.with_columns(**added)
        header = table.collect_schema().names()
        chosen = wanted.positions(self.name, header)
        frame = table.select(pl.nth(chosen)).collect()
        frame = pl.DataFrame([_plain(column) for column in frame])
        names = [header[position] for position in chosen]
        sheet = Sheet.of(self.name, self.style, names, frame, rows.start + 1)
        declared = (each for each in self.notes.columns if each.pandas_type == "categorical")
        sheet.categories = [column.field_name for column in declared if column.field_name]
        sheet.value_labels = self.value_labels
        if not wanted.whole and empty_rows(frame.select(pl.exclude(list(implied)))).any():
            # A row is empty only if the unread columns are too.
            sheet.drop(empty_rows(stored.collect()))
        return sheet

    def _implied_columns(self, wanted: Wanted, first_row: int) -> dict[str, Any]:
        columns = {column: pl.lit(value, pl.String) for column, value in self.partition.items()}
        for index in self.notes.index_columns:
            if isinstance(index, _PandasRange) and index.name and wanted.adds(index.name):
                row = first_row + pl.int_range(pl.len())
                columns[index.name] = index.start + index.step * row
        return columns


def open_parquet(name: str, source: Path | str | bytes, partition: Partition) -> StoredTable:
    stored = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    notes = pl.read_parquet_metadata(source)
    of_pandas = _pandas_notes(notes.get("pandas", "{}"))
    labels = json.loads(notes.get(VALUE_LABELS, "{}"))
    return StoredTable(name, "Parquet", stored, of_pandas, partition, labels)


def open_arrow(
    name: str, source: Path | str | bytes, beginning: bytes, partition: Partition
) -> StoredTable:
    """`beginning` has the file's first `SCHEMA_BYTES`, if they can be had."""
    if beginning.startswith(ARROW_STREAM):
        stored = pl.read_ipc_stream(source).lazy()
    else:
        stored = pl.scan_ipc(source, glob=False, hive_partitioning=False)
    # Polars has no call for an Arrow file's metadata. It stands in the schema, ended by a zero.
    notes = re.search(rb'\{"index_columns":[^\0]*', beginning)
    return StoredTable(name, "Arrow", stored, _pandas_notes(notes[0] if notes else "{}"), partition)


def _pandas_notes(text: str | bytes) -> _PandasNotes:
    try:
        return _PandasNotes.model_validate_json(text)
    except ValidationError:
        return _PandasNotes()


def _plain(column: pl.Series) -> pl.Series:
    """Return the column without a type that some other program has laid over its values."""
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column


def parts_among(folder: str, paths: Sequence[PurePath]) -> dict[PurePath, Partition]:
    """Return each part, with the columns that folders like `site=north` give it.

    `paths` are those of all files and hidden folders within the `folder`.
    """
    for mark, kind in _TABLES_WITH_HISTORY.items():
        if any(path.parts[0] == mark for path in paths):
            raise InputError(
                f"{folder} is a {kind} table, whose files may hold outdated rows. Export it as "
                "Parquet."
            )
    files = sorted(path for path in paths if not any(map(is_hidden, path.parts)))
    others = [file for file in files if not (re.search(_PART, file.name) or _partition(file))]
    if others or not files:
        cause = f"it holds {others[0]}" if others else "it holds no files"
        raise InputError(
            f"{folder} is a folder, but neither of Parquet parts nor a Minari data set: {cause}. "
            "Name the files in it."
        )
    return {file: _partition(file) for file in files}


def is_hidden(name: str) -> bool:
    """Tell whether a file is one to pass over, such as Spark's `_SUCCESS`."""
    return name.startswith(("_", ".")) and "=" not in name


def _partition(file: PurePath) -> Partition:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
