"""A table that Spark, Dask or Arrow has written as a folder of parts."""

import re
from pathlib import Path
from urllib.parse import unquote

from hftd.errors import InputError
from hftd.logs.formats.columnar import Partition

_PART = r"(?i)\.(parquet|parq|pq|arrow|feather)$|^part-\d"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TABLES_WITH_HISTORY = {"_delta_log": "Delta", ".hoodie": "Hudi"}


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
    """Such as Spark's `_SUCCESS`."""
    return name.startswith(("_", ".")) and "=" not in name


def _partition(file: Path) -> Partition:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
