"""Files in S3 or Google Cloud Storage. Polars reads them, with the credentials that it finds.

It hands out no raw bytes, so here a file's kind is told by its name.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import polars as pl
from polars.io._expand_paths import _expand_paths

from hftd.logs.formats import columnar, unpacking
from hftd.logs.formats.columnar import Partition, StoredTable

_URL = r"(s3|gs)://"
_PARQUET = r"(?i)\.(parquet|parq|pq)$"
_ARROW = r"(?i)\.(arrow|feather|ipc)$"
_TEXT = r"(?i)\.(csv|tsv|txt|tab|jsonl|ndjson|json)(\.gz)?$"
_LINES_AT_ONCE = 10_000


def is_url(source: object) -> bool:
    return isinstance(source, str) and re.match(_URL, source) is not None


def parts_of(url: str) -> dict[str, Partition]:
    """Return the file of this name, or the parts of the folder."""
    if re.search(rf"(?i)\.({unpacking.TABLE_EXTENSIONS})$", url) and not _may_be_folder(url):
        return {url: {}}
    folder = url.rstrip("/") + "/"
    found = _expand_paths(f"{folder}**/*").collect().to_series()
    paths = [PurePosixPath(name.removeprefix(folder)) for name in found]
    if not (paths or url.endswith("/")):
        return {url: {}}
    return {folder + str(part): added for part, added in columnar.parts_among(url, paths).items()}


def _may_be_folder(url: str) -> bool:
    """Spark names its folders like files. Someone may read a file, but not list the bucket."""
    if not re.search(_PARQUET, url):
        return False
    try:
        pl.read_parquet_metadata(url)
    except FileNotFoundError:
        return True
    return False


def stored_table(url: str, partition: Partition) -> StoredTable | None:
    """Return the table, or None if the file is text."""
    if re.search(_TEXT, url):
        return None
    if re.search(_ARROW, url):
        return columnar.open_arrow(url, url, b"", partition)
    return columnar.open_parquet(url, url, partition)


def text_of(url: str) -> Iterator[str]:
    """Yield the text of a file in UTF-8, some lines at a time."""
    batches = pl.scan_lines(url, glob=False).collect_batches(chunk_size=_LINES_AT_ONCE)
    for lines in batches:
        yield lines.to_series().str.join("\n").item().removeprefix("\ufeff") + "\n"
