"""Files, folders and frames as sheets. A file's kind is told by its content, not by its name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from hftd.errors import InputError
from hftd.logs.formats import columnar, json_rows, minari_source, statistical, unpacking
from hftd.logs.formats.columnar import Partition, parts_of
from hftd.logs.formats.delimited import read_delimited
from hftd.logs.formats.frames import read_frame
from hftd.logs.margins.descriptions import skip_descriptions, skip_notes
from hftd.logs.margins.short_rows import check_short_rows
from hftd.logs.margins.totals import skip_totals
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import MissingColumnError, Sheet, Wanted
from hftd.text.decoding import FALLBACK_ENCODING, decode, read_bytes

# A path, or a Polars or pandas data frame.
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
_DAMAGE = (OSError, EOFError, *unpacking.ERRORS, pl.exceptions.PolarsError)


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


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
        paths = [Path(source).resolve() for source in sources if is_path(source)]
        if len(set(paths)) < len(paths):
            raise InputError(f"{max(paths, key=paths.count)} is given twice.")
        named = {
            name if names.count(name) == 1 else str(source): source
            for name, source in zip(names, sources, strict=True)
        }
    if not named:
        raise InputError("No data is given. Name at least one file.")
    return named


def read_sheets(
    source: Source,
    wanted: Wanted,
    reading: ReadingOptions,
    report: Callable[[InputError], None] | None = None,
) -> Iterator[Sheet]:
    """Read one sheet, or one for each part of a folder. Those with rows have the wanted columns.

    Rows that may not be what they seem are refused, unless there is a way to `report` them.
    """
    for sheet in _sheets(source, wanted, reading):
        sheet.reading = reading
        if sheet.frame.height:
            _require_columns(sheet, wanted)
        # A frame keeps all its rows for predictions, which must line up with it.
        if sheet.frame.height and (is_path(source) or not wanted.lines_up):
            _settle_margins(sheet, wanted, report)
        sheet.account.rows = sheet.frame.height
        yield sheet


def _settle_margins(
    sheet: Sheet, wanted: Wanted, report: Callable[[InputError], None] | None
) -> None:
    steps = (skip_descriptions, skip_totals, skip_notes, partial(check_short_rows, wanted=wanted))
    for settle in steps:
        try:
            settle(sheet)
        except InputError as error:
            if report is None:
                raise
            report(error)


def read_sheet(source: Source, wanted: Wanted, reading: ReadingOptions) -> Sheet:
    """Read all rows as one sheet. Those of a folder's parts are numbered through."""
    first, *others = require_rows(read_sheets(source, wanted, reading))
    if not others:
        return first
    try:
        frame = pl.concat(map(_named_frame, [first, *others]), how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The parts of {source} differ in their columns' types.") from error
    whole = Sheet.of(str(source), "parts", frame.columns, frame)
    whole.account.skipped = [rows for part in (first, *others) for rows in part.account.skipped]
    whole.categories = first.categories
    whole.value_labels = first.value_labels
    whole.delimiter = first.delimiter
    whole.reading = reading
    return whole


def _named_frame(sheet: Sheet) -> pl.DataFrame:
    return sheet.frame.rename(dict(zip(sheet.frame.columns, sheet.header, strict=True)))


def require_rows(sheets: Iterable[Sheet]) -> list[Sheet]:
    """Return the sheets that have rows, of which there must be one."""
    sheets = list(sheets)
    if filled := [sheet for sheet in sheets if sheet.frame.height]:
        return filled
    raise no_rows(sheets[0])


def no_rows(sheet: Sheet) -> InputError:
    return InputError(f"{sheet.name} {'has a header but no rows' if sheet.header else 'is empty'}.")


def _require_columns(sheet: Sheet, wanted: Wanted) -> None:
    try:
        wanted.positions(sheet.name, sheet.header)
    except MissingColumnError as error:
        if sheet.header[0].startswith('{"'):
            error.args = (f"{sheet.name} has other text above its JSON. Remove that.",)
        elif sheet.assumed_encoding and not "".join(sheet.header).isascii():
            error.args = (f"{error} If the names look garbled, give --encoding.",)
        raise


def _sheets(source: Source, wanted: Wanted, reading: ReadingOptions) -> Iterator[Sheet]:
    if not is_path(source):
        yield read_frame(source, wanted)
    elif not (path := Path(source)).is_dir():
        yield _read_file(path, wanted, reading, {})
    elif data := minari_source.data_folder(path):
        yield minari_source.read_minari(str(path), data)
    else:
        for part, partition in parts_of(path).items():
            yield _read_file(part, wanted, reading, partition)


def _read_file(path: Path, wanted: Wanted, reading: ReadingOptions, partition: Partition) -> Sheet:
    name = str(path)
    try:
        if path.is_file() and read_bytes(path, 4) == columnar.PARQUET:
            return columnar.read_parquet(name, path, wanted, partition)
        data, layers = unpacking.unpacked(name, read_bytes(path))
        sheet = _read_binary(name, data, wanted, reading, partition)
        if sheet is None:
            text, encoding = decode(data, name, reading.encoding)
            del data
            read = json_rows.read_json if re.match(json_rows.BEGINNING, text) else read_delimited
            sheet = read(name, text, wanted)
            sheet.account.style.insert(1, encoding)
            sheet.assumed_encoding = encoding == FALLBACK_ENCODING and not reading.encoding
            _add_partition(sheet, partition)
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut short: {reason}") from error
    sheet.account.style += [f"in {layer}" for layer in reversed(layers)]
    return sheet


def _read_binary(
    name: str, data: bytes, wanted: Wanted, reading: ReadingOptions, partition: Partition
) -> Sheet | None:
    """Read a binary format, or return None if the data may be text."""
    if data.startswith(columnar.PARQUET):
        return columnar.read_parquet(name, data, wanted, partition)
    if data.startswith((columnar.ARROW, columnar.ARROW_STREAM)):
        return columnar.read_arrow(name, data, wanted, partition)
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
