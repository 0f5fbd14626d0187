"""Files, folders and frames as sheets. A file's kind is told by its content, not by its name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from hftd.errors import InputError
from hftd.logs.formats import (
    columnar,
    frames,
    json_rows,
    minari_source,
    object_storage,
    statistical,
    unpacking,
)
from hftd.logs.formats.columnar import Partition, StoredTable
from hftd.logs.formats.delimited import read_delimited
from hftd.logs.margins.descriptions import skip_descriptions, skip_notes
from hftd.logs.margins.short_rows import check_short_rows
from hftd.logs.margins.totals import skip_totals
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import MissingColumnError, Sheet, Wanted
from hftd.text.decoding import FALLBACK_ENCODING, decode, read_bytes

# A path, a URL, or a Polars or pandas data frame.
Source = Any
Data = Source | Sequence[Source] | Mapping[str, Source]

_EXTENSIONS = re.compile(rf"(\.({unpacking.TABLE_EXTENSIONS}))+$", re.IGNORECASE)
_WORKBOOKS = (unpacking.ZIP, b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which can run code",
    rb"RD[AX]\d\n|X\n\0\0\0": "in R's own format",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x89HDF": "an HDF5 file",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"(?s).{257}ustar": "a tar archive",
}
_LONGEST_REASON = 400
_DAMAGE = (OSError, EOFError, *unpacking.ERRORS, pl.exceptions.PolarsError)


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Source) -> str:
    return str(source) if is_path(source) else frames.NAME


def located(written: str, folder: Path) -> Source:
    """Return the source that a file in this folder names."""
    return written if object_storage.is_url(written) else folder / Path(written).expanduser()


def resolved(source: Source) -> str | None:
    """Return where a source is, from whatever folder that is asked. A data frame is nowhere."""
    if not is_path(source):
        return None
    return source if object_storage.is_url(source) else str(Path(source).resolve())


def named_sources(data: Data) -> dict[str, Source]:
    """Each source under the name that it has as a site."""
    if isinstance(data, Mapping):
        named = {str(name): source for name, source in data.items()}
    else:
        sources: list[Source] = list(data) if isinstance(data, list | tuple) else [data]
        names = [
            _EXTENSIONS.sub("", Path(source).name) if is_path(source) else f"site {index + 1}"
            for index, source in enumerate(sources)
        ]
        paths = list(filter(None, map(resolved, sources)))
        if len(set(paths)) < len(paths):
            raise InputError(f"{max(paths, key=paths.count)} is given twice.")
        named = {
            name if names.count(name) == 1 else str(source): source
            for name, source in zip(names, sources, strict=True)
        }
    if not named:
        raise InputError("No data is given. Name at least one file.")
    return named


@dataclass(frozen=True)
class TableFile:
    """One table: a file, a part of a folder, a Minari data set or a data frame.

    Attributes:
        source: Where it is.
        partition: The columns that its folders give it.
        is_part: Whether it lies in a folder that was given.
    """

    source: Source
    partition: Partition = field(default_factory=dict)
    is_part: bool = False

    @property
    def is_remote(self) -> bool:
        return object_storage.is_url(self.source)

    @property
    def name(self) -> str:
        """What messages call a table that is no data frame."""
        return self.source if self.is_remote else str(Path(self.source))


def files_of(source: Source) -> list[TableFile]:
    """Return the parts of a folder, or else the one table."""
    if object_storage.is_url(source):
        with reading_of(TableFile(source)):
            found = object_storage.parts_of(source)
        return [TableFile(url, partition, url != source) for url, partition in found.items()]
    if not (is_path(source) and Path(source).is_dir()) or minari_source.data_folder(Path(source)):
        return [TableFile(source)]
    folder = Path(source)
    within = (path for path in folder.rglob("*") if path.is_file() or columnar.is_hidden(path.name))
    paths = [path.relative_to(folder) for path in within]
    parts = columnar.parts_among(str(folder), paths)
    return [TableFile(folder / part, partition, True) for part, partition in parts.items()]


@contextmanager
def reading_of(file: TableFile) -> Iterator[None]:
    """Turns what libraries raise about the file into a message that names it."""
    try:
        yield
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0]
        if file.is_remote:
            raise InputError(f"Cannot read {file.name}: {reason[:_LONGEST_REASON]}") from error
        raise InputError(f"{file.name} is damaged or cut short: {reason}") from error


def read_sheets(
    source: Source,
    wanted: Wanted,
    reading: ReadingOptions,
    report: Callable[[InputError], None] | None = None,
) -> Iterator[Sheet]:
    """Read one sheet, or one for each part of a folder."""
    return (read_whole(file, wanted, reading, report) for file in files_of(source))


def read_whole(
    file: TableFile,
    wanted: Wanted,
    reading: ReadingOptions,
    report: Callable[[InputError], None] | None = None,
) -> Sheet:
    """Read all rows. If there are any, they have the wanted columns.

    Rows that may not be what they seem are refused, unless there is a way to `report` them.
    """
    sheet = _sheet(file, wanted, reading)
    sheet.reading = reading
    if sheet.frame.height:
        require_columns(sheet, wanted)
    # A frame keeps all its rows for predictions, which must line up with it.
    if sheet.frame.height and (is_path(file.source) or not wanted.lines_up):
        settle_margins(sheet, wanted, report=report)
    sheet.account.rows = sheet.frame.height
    return sheet


def settle_margins(
    sheet: Sheet,
    wanted: Wanted,
    is_first: bool = True,
    is_last: bool = True,
    report: Callable[[InputError], None] | None = None,
) -> None:
    """Skip or refuse the rows that are no data. The sheet may be only a piece of its file."""
    steps: list[Callable[[Sheet], None]] = [
        *[skip_descriptions] * is_first,
        *[skip_totals] * (is_first or is_last),
        *[skip_notes] * is_last,
        partial(check_short_rows, wanted=wanted),
    ]
    for settle in steps:
        try:
            settle(sheet)
        except InputError as error:
            if report is None:
                raise
            report(error)


def require_rows(sheets: Iterable[Sheet]) -> list[Sheet]:
    """Return the sheets that have rows, of which there must be one."""
    sheets = list(sheets)
    if filled := [sheet for sheet in sheets if sheet.frame.height]:
        return filled
    raise no_rows(sheets[0])


def no_rows(sheet: Sheet) -> InputError:
    return InputError(f"{sheet.name} {'has a header but no rows' if sheet.header else 'is empty'}.")


def require_columns(sheet: Sheet, wanted: Wanted) -> None:
    try:
        wanted.positions(sheet.name, sheet.header)
    except MissingColumnError as error:
        if sheet.header[0].startswith('{"'):
            error.args = (f"{sheet.name} has other text above its JSON. Remove that.",)
        elif sheet.assumed_encoding and not "".join(sheet.header).isascii():
            error.args = (f"{error} If the names look garbled, give --encoding.",)
        raise


def _sheet(file: TableFile, wanted: Wanted, reading: ReadingOptions) -> Sheet:
    if not is_path(file.source):
        return frames.read_frame(file.source, wanted)
    if not file.is_remote and (data := minari_source.data_folder(Path(file.source))):
        return minari_source.read_minari(file.name, data)
    with reading_of(file):
        if table := stored_table(file):
            return table.sheet(wanted)
        if file.is_remote:
            text = "".join(object_storage.text_of(file.source))
            return as_text_of(file, _read_text(file.name, text, wanted), "UTF-8", reading)
        return _read_unpacked(file, wanted, reading)


def stored_table(file: TableFile) -> StoredTable | None:
    """Return the file's table, if it is one that can be read a slice at a time."""
    if file.is_remote:
        return object_storage.stored_table(file.source, file.partition)
    path = Path(file.source)
    signature = read_bytes(path, len(columnar.ARROW)) if path.is_file() else b""
    if signature.startswith(columnar.PARQUET):
        return columnar.open_parquet(file.name, path, file.partition)
    if signature == columnar.ARROW:
        beginning = read_bytes(path, columnar.SCHEMA_BYTES)
        return columnar.open_arrow(file.name, path, beginning, file.partition)
    return None


def _read_unpacked(file: TableFile, wanted: Wanted, reading: ReadingOptions) -> Sheet:
    data, layers = unpacking.unpacked(file.name, read_bytes(Path(file.source)))
    sheet = _read_binary(file.name, data, wanted, reading, file.partition)
    if sheet is None:
        text, encoding = decode(data, file.name, reading.encoding)
        del data
        sheet = as_text_of(file, _read_text(file.name, text, wanted), encoding, reading)
    sheet.account.style += [f"in {layer}" for layer in reversed(layers)]
    return sheet


def _read_text(name: str, text: str, wanted: Wanted) -> Sheet:
    read = json_rows.read_json if re.match(json_rows.BEGINNING, text) else read_delimited
    return read(name, text, wanted)


def as_text_of(file: TableFile, sheet: Sheet, encoding: str, reading: ReadingOptions) -> Sheet:
    """Return the sheet with its file's encoding and partition."""
    sheet.account.style.insert(1, encoding)
    sheet.assumed_encoding = encoding == FALLBACK_ENCODING and not reading.encoding
    _add_partition(sheet, file.partition)
    return sheet


def is_binary(beginning: bytes) -> bool:
    """Tell whether a file's first bytes are those of a format other than text."""
    is_columnar = beginning.startswith((columnar.PARQUET, columnar.ARROW, columnar.ARROW_STREAM))
    is_other = any(re.match(signature, beginning) for signature in _OTHER_FORMATS)
    is_packed = beginning.startswith(_WORKBOOKS) or unpacking.is_packed(beginning)
    return is_columnar or is_other or is_packed or bool(statistical.program_of(beginning))


def _read_binary(
    name: str, data: bytes, wanted: Wanted, reading: ReadingOptions, partition: Partition
) -> Sheet | None:
    """Read a binary format, or return None if the data may be text."""
    if data.startswith(columnar.PARQUET):
        return columnar.open_parquet(name, data, partition).sheet(wanted)
    if data.startswith((columnar.ARROW, columnar.ARROW_STREAM)):
        beginning = data[: columnar.SCHEMA_BYTES]
        return columnar.open_arrow(name, data, beginning, partition).sheet(wanted)
    if data.startswith(_WORKBOOKS):
        from hftd.logs.formats.workbooks import read_workbook

        return read_workbook(name, data, wanted, reading.sheet)
    if program := statistical.program_of(data):
        return statistical.read_statistical(Path(name), data, program, wanted, reading.encoding)
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, data):
            raise InputError(f"{name} is {what}. Save the table as CSV or Parquet.")
    return None


def _add_partition(sheet: Sheet, partition: Partition) -> None:
    for column, value in partition.items():
        if sheet.header and not sheet.has_column(column):
            added = pl.lit(value, pl.String).alias(str(len(sheet.header)))
            sheet.frame = sheet.frame.with_columns(added)
            sheet.header.append(column)
