"""What the pages of fits and evaluations say of their source, and of what left the sites."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from hftd.display.blocks import Block, Code, Points, figures
from hftd.errors import InputError, listing
from hftd.options.fit import table_of
from hftd.results.log_result import LogResult, deployment_of, options_of
from hftd.settings.flag_text import joined
from hftd.storage.folders import Origin
from hftd.types import Json

STORED_OPTIONS = "config.toml"


def about_the_source(result: LogResult, further_sums: list[str]) -> list[Block]:
    """Return the last blocks of a page. `further_sums` left the sites besides those of any fit."""
    origin = result.origin
    in_study = "study" in origin.job
    files = "each site's own, which stayed there"
    if not in_study:
        files = listing(dict.fromkeys(name or "a data frame" for name in file_names(origin)), 40)
    source = figures(
        "Source",
        ("files", files),
        ("date of the fit", origin.date or "not recorded"),
        ("version", f"hftd {origin.version}"),
    )
    return [
        Points("What left the sites", list(_what_left(result, in_study, further_sums))),
        source,
        Code("Command", command_of(result)),
    ]


def about_episodes(result: LogResult) -> Iterator[str]:
    """Yield what is assumed of the episodes."""
    if cluster := options_of(result).cluster:
        yield f"Episodes with different values of '{cluster}' are independent of each other."
    else:
        yield "Episodes are independent. If many share a day or a cause, intervals are too narrow."
    if result.censored_rows:
        yield "Episodes that were not seen to their end would have gone on like those that were."


def _what_left(result: LogResult, in_study: bool, further_sums: list[str]) -> Iterator[str]:
    options = options_of(result)
    if deployment_of(result).secure:
        yield (
            "No row left its site. Sums left it under masks, so the coordinator learnt only their "
            "totals over all sites, and the names of common levels. Cells below the sites' "
            "min_cell were coarsened. This is not differential privacy."
        )
    elif in_study:
        yield "No row left its site, but the coordinator saw each site's own sums."
    else:
        yield "All rows were read on one computer, but the fit used only sums from each site."
    sums = ["counts and the names of levels", "sums of features and rewards"]
    if result.ridge:
        sums.append("the number of rows with each level and combination")
    if options.auto:
        sums.append("sums of the errors of trial models, also by combinations of columns")
    sums += further_sums
    if result.censored_rows or options.has_curve:
        sums.append("sums by time step")
    sums += [f"sums by '{column}'" for column in options.by]
    sums += [f"sums by '{options.cluster}'"] if options.cluster else []
    when = "only if it chose to" if deployment_of(result).secure else "as shown here"
    yield f"Each site gave: {'; '.join(sums)}; and its own figures, {when}."
    yield f"Questions and answers came to {result.bytes_sent:,} bytes in all."


def about_warnings(result: LogResult) -> Iterator[str]:
    if count := len(result.warnings):
        those = "the warning" if count == 1 else f"the {count} warnings"
        yield f"Read {those} below before you rely on these figures."


def file_names(origin: Origin) -> list[str | None]:
    """Return each file's name, or None for a data frame. A report travels, so it has no folders."""
    return [PurePath(path).name if path else None for path in origin.job["data"].values()]


def command_of(result: LogResult) -> str:
    flags = _flags(result.options)
    if study := result.origin.job.get("study"):
        flags += ["--sites", ",".join(study["sites"]), *["--no-secure"] * (not study.get("secure"))]
        steps = "\nhftd study enrol STUDY\nhftd study serve STUDY"
        return shlex.join(["hftd", "study", "init", "STUDY", *flags]) + steps
    flags = [flag for flag in flags if flag != "--learn"]  # The command says so.
    names = [name or "DATA" for name in file_names(result.origin)]
    return shlex.join(["hftd", result.KIND, *names, *flags])


def _flags(options: Json) -> list[str]:
    """Return the flags, or name the stored file where they cannot say it all."""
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
    elif key in ("features", "categorical", "missing_values", "causes"):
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
