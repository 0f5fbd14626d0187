"""Files and data frames as sheets. A file's kind is told by its content, not by its name."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from hftd.decoding import decode, read_bytes
from hftd.errors import InputError, listing, suggestion
from hftd.logs.delimited import read_delimited
from hftd.logs.options import ReadingOptions
from hftd.logs.sheets import HEADER_SEARCH_ROWS, Sheet, find_column, header_score

# A path, or a Polars or pandas data frame.
Source = Any
Data = Source | Sequence[Source] | Mapping[str, Source]

_EXTENSION = "csv|tsv|txt|tab|parquet|pq|jsonl|ndjson|json|xlsx?|xlsm|ods|gz"
_EXTENSIONS = re.compile(rf"(\.({_EXTENSION}))+$", re.IGNORECASE)
_STRING_OR_BARE = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')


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


def read_sheet(
    source: Source, wanted: Sequence[str], reading: ReadingOptions, whole: bool = False
) -> Sheet:
    """The wanted columns are checked to exist. Unless `whole`, others may be left unread."""
    if is_path(source):
        found = _read_file(Path(source), wanted, reading, whole)
    else:
        found = _from_frame(source, wanted, whole)
    for name in wanted:
        found.column(name)
    if found.frame.height == 0:
        raise InputError(f"{found.name} has a header but no rows.")
    return found


def _read_file(path: Path, wanted: Sequence[str], reading: ReadingOptions, whole: bool) -> Sheet:
    name = str(path)
    if path.is_dir():
        from hftd.logs.minari_source import read_minari

        frame = read_minari(path)
        return Sheet.of(name, frame.columns, frame, 1)
    try:
        data = None if path.is_file() and read_bytes(path, 4) == b"PAR1" else read_bytes(path)
        if data is not None and data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data is None or data.startswith(b"PAR1"):
            table = pl.scan_parquet(data or path, glob=False)
            header = table.collect_schema().names()
            chosen = _chosen(name, header, wanted, whole)
            frame = table.select(pl.nth(chosen)).collect()
            return Sheet.of(name, [header[i] for i in chosen], frame, 1)
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _read_excel(name, data, wanted, reading.sheet)
        text = decode(data, name, reading.encoding)
        del data
        if re.match(r'\s*(\[\s*)?\{\s*"', text):
            return _read_json(name, text)
        return read_delimited(name, text, wanted)
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut short: {reason}") from error


def _chosen(name: str, header: list[str], wanted: Sequence[str], whole: bool) -> list[int]:
    found = sorted({find_column(name, header, column) for column in wanted})
    return list(range(len(header))) if whole else found


def _read_json(name: str, text: str) -> Sheet:
    """JSON Lines, or one array of objects."""
    try:
        if text.lstrip().startswith("["):
            frame = pl.read_json(io.StringIO(text), infer_schema_length=None)
        else:
            lines = re.sub(r"(?m)^[ \t]*$", "{}", text.rstrip())
            if "NaN" in lines or "Infinity" in lines:
                # Python writes these bare, which is not JSON. As text, they count as any cell.
                lines = _STRING_OR_BARE.sub(lambda match: match[1] or f'"{match[0]}"', lines)
            frame = pl.read_ndjson(io.StringIO(lines), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in enumerate([] if text.lstrip().startswith("[") else text.split("\n"), 1):
            try:
                json.loads(line.strip() or "{}")
            except ValueError:
                raise InputError(f"{name}, row {number} is not valid JSON.") from None
        raise
    return Sheet.of(name, frame.columns, frame, 1)


def _read_excel(name: str, data: bytes, wanted: Sequence[str], chosen: str | None) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        if chosen is not None and chosen not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet '{chosen}'. {suggestion(chosen, book.sheet_names)}"
            )
        headers = []
        for title in [chosen] if chosen else book.sheet_names:
            top = book.load_sheet(
                title, header_row=None, skip_rows=0, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
            )
            rows = top.to_polars().rows() if top.width else []
            headers += [(header_score(row, wanted), title, at, row) for at, row in enumerate(rows)]
        if not headers:
            raise InputError(f"{name} is empty.")
        (hits, _), title, at, header = max(headers, key=lambda candidate: candidate[0])
        rivals = list(dict.fromkeys(other for (own, _), other, *_ in headers if own == hits > 0))
        if len(rivals) > 1:
            raise InputError(
                f"In {name}, the sheets {listing(rivals)} all have these columns. Choose one "
                "with --sheet."
            )
        body = book.load_sheet(title, header_row=None, skip_rows=at + 1, schema_sample_rows=None)
        return Sheet.of(name, [cell or "" for cell in header], body.to_polars(), at + 2)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a spreadsheet: {reason}") from error


def _from_frame(frame: Any, wanted: Sequence[str], whole: bool) -> Sheet:
    name = "The data frame"
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not (isinstance(frame, pl.DataFrame) or hasattr(frame, "iloc")):
        raise InputError(
            f"Data must be paths, Polars frames or pandas frames, not {type(frame).__name__}."
        )
    header = [str(column) for column in frame.columns]
    chosen = _chosen(name, header, wanted, whole)
    if isinstance(frame, pl.DataFrame):
        columns = {str(i): frame.to_series(i) for i in chosen}
    else:
        columns = {str(i): _from_pandas(frame.iloc[:, i]) for i in chosen}
    # Rows of a frame are all kept, so that predictions line up with them.
    rows = pl.int_range(1, len(frame) + 1, eager=True)
    return Sheet(name, [header[i] for i in chosen], pl.DataFrame(columns), rows)


def _from_pandas(column: Any) -> pl.Series:
    """Through NumPy, so that PyArrow is not needed."""
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    values = column.to_numpy()
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[ns]"))
    if values.dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    pairs = zip(values, column.isna(), strict=True)
    cells = [None if missing else str(value) for value, missing in pairs]
    return pl.Series(cells, dtype=pl.String)
