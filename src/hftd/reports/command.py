"""The files that a result came from, and a command that repeats it."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from hftd.errors import InputError
from hftd.options.fit import table_of
from hftd.results.log_result import LogResult
from hftd.settings.flag_text import joined
from hftd.storage.folders import Origin
from hftd.types import Json

STORED_OPTIONS = "config.toml"


def file_names(origin: Origin) -> list[str | None]:
    """Return each file's name, or None for a data frame. A report travels, so it has no folders."""
    return [PurePath(path).name if path else None for path in origin.job["data"].values()]


def command_of(result: LogResult) -> str:
    flags = _flags(result.options)
    if study := result.origin.job.get("study"):
        flags += ["--sites", ",".join(study["sites"]), *["--secure"] * bool(study.get("secure"))]
        return shlex.join(["hftd", "study", "init", "STUDY", *flags]) + "\nhftd study serve STUDY"
    names = [name or "DATA" for name in file_names(result.origin)]
    return shlex.join(["hftd", result.KIND, *names, *flags])


def _flags(options: Json) -> list[str]:
    """Where flags cannot say it all, as with the bounds of tiles, the stored file does."""
    table = table_of(options)
    checked = table.checked(options)
    flags = []
    changes = checked.changes()
    for key in changes:
        value = getattr(checked, key)
        flag = table.flag(key)
        if isinstance(value, bool):
            flags.append(flag if value else table.flag(f"no_{key}"))
            continue
        texts = list(_texts(key, value))
        option = table.declared()[key]
        try:
            parsed = option.parse(texts if option.repeated else texts[0]) if option.parse else value
            says_it_all = table.checked(options | {key: parsed}) == checked
        except InputError:
            says_it_all = False
        if not says_it_all:
            return ["--config", STORED_OPTIONS]
        flags += [word for text in texts for word in (flag, text)]
    return flags


def _texts(key: str, value: Any) -> Iterator[str]:
    """Yield what follows each use of an option's flag."""
    if key == "tiles":
        yield from (f"{joined(grid.columns, ':')}={grid.tiles}x{grid.tilings}" for grid in value)
    elif key == "interactions":
        yield ",".join(joined(factors, ":") for factors in value)
    elif key in ("features", "categorical", "missing_values"):
        yield joined(value, ",")
    elif key == "by":
        yield from value
    elif isinstance(value, dict):
        yield from (f"{name}={_text(item)}" for name, item in value.items())
    else:
        yield _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
