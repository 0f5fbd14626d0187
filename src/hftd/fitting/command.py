"""Where a fit came from, in words for its report: the files, and a command that repeats it."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from hftd.errors import InputError
from hftd.fitting.options import table_of
from hftd.flag_text import joined
from hftd.reports.fit_words import Provenance
from hftd.storage.folders import Origin
from hftd.types import Json

STORED_OPTIONS = "config.toml"


def provenance(origin: Origin, options: Json, kind: str = "fit") -> Provenance:
    """Files go by their names alone, since a report travels and their folders are private."""
    if "study" in origin.job:
        command = shlex.join(["hftd", "study", "init", "STUDY", *_flags(options)])
        sites = ",".join(origin.job["study"]["sites"])
        command += f" --sites {shlex.quote(sites)}"
        command += " --secure" * bool(origin.job["study"].get("secure"))
        command += "\nhftd study serve STUDY"
        return Provenance(None, origin.date, origin.version, command)
    paths = origin.job["data"].values()
    names = [PurePath(path).name if path else None for path in paths]
    command = shlex.join(["hftd", kind, *(name or "DATA" for name in names), *_flags(options)])
    files = [name or "a data frame" for name in names]
    return Provenance(list(dict.fromkeys(files)), origin.date, origin.version, command)


def _flags(options: Json) -> list[str]:
    """Where flags cannot say it all, as with the bounds of tiles, the stored file does."""
    table = table_of(options)
    checked = table.checked(options)
    flags = []
    changes = checked.changes()
    # Options of training imply a method, unless one is named.
    changes.pop("method", None)
    if table.checked(changes).method != checked.method:
        changes["method"] = checked.method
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
    """What follows each use of an option's flag."""
    if key == "tiles":
        yield from (f"{joined(own.columns, ':')}={own.tiles}x{own.tilings}" for own in value)
    elif key == "interactions":
        yield ",".join(joined(factors, ":") for factors in value)
    elif key in ("features", "categorical", "missing_values"):
        yield joined(value, ",")
    elif key == "by":
        yield from value
    elif isinstance(value, dict):
        yield from (f"{name}={_text(own)}" for name, own in value.items())
    else:
        yield _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
