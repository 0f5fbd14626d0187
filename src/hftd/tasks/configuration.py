"""The options of work on logs, from keywords and from a TOML file, fitted to the files' headers."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hftd.errors import InputError
from hftd.logs.policies import with_whole_paths, written_rules
from hftd.logs.sheets import MissingColumnError, comparable
from hftd.logs.sources import Source, located
from hftd.options.fit import EvaluationOptions, FitOptions, LearningOptions, table_of
from hftd.settings.flag_text import comma_separated
from hftd.settings.table import read_toml
from hftd.solvers.choice import check_method
from hftd.storage.migrations import with_former_defaults
from hftd.types import Json, PathLike

Read = TypeVar("Read")
_MOST_PIECES = 8


def configured(config: PathLike | None) -> tuple[Json, list[Source]]:
    """The options in a fit's TOML file, not yet checked, and the data that it names."""
    written = read_toml(config) if config else {}
    values = {key.replace("-", "_"): value for key, value in written.items()}
    data = values.pop("data", [])
    folder = Path(config or ".").parent
    paths = data if isinstance(data, list) else [data]
    return with_former_defaults(values), [located(str(path), folder) for path in paths]


def fit_options(
    config: PathLike | None,
    keywords: Mapping[str, Any],
    table: type[FitOptions] | None = None,
    functions: Collection[str] = (),
) -> tuple[FitOptions, list[Source]]:
    """The checked options, and the data that the file names. Keywords override the file.

    Without a `table`, they are a study's, whose kind follows from the options that are given.
    `functions` names the candidates that the caller can run as Python functions.
    """
    values, paths = configured(config)
    if keywords.get("ends") or keywords.get("terminal"):
        # These are two ways to say one thing, so either overrides both.
        values.pop("ends", None)
        values.pop("terminal", None)
    values |= with_former_defaults(dict(keywords))
    if isinstance(values.get("by"), str):
        values["by"] = [values["by"]]
    for key in ("features", "categorical"):
        if isinstance(values.get(key), str):
            values[key] = comma_separated(values[key])
    if table in (FitOptions, EvaluationOptions) and table_of(values) is LearningOptions:
        raise InputError("These options are about a rule to learn. They are for `hftd learn`.")
    if table is FitOptions and table_of(values) is not table:
        raise InputError("These options name actions or policies. They are for `hftd evaluate`.")
    if "policy" in values:
        values["policy"] = written_rules(values["policy"], functions)
        place = Path(config or ".").parent if "policy" not in keywords else Path()
        values["policy"] = with_whole_paths(values["policy"], place)
    if isinstance(costs := values.get("cost"), Mapping):
        values["cost"] = {str(action): cost for action, cost in costs.items()}
    if table is LearningOptions or table_of(values) is LearningOptions:
        values.setdefault("learn", True)
    options = (table or table_of(values)).checked(values)
    check_method(options)
    if table is None and options.policies and options.policies.stored_rules:
        raise InputError(
            "A study cannot try a stored rule, which its sites do not have. Each can try it on "
            "its own logs, with `hftd evaluate`."
        )
    return options, paths


def with_whole_names(
    options: FitOptions, read: Callable[[FitOptions], Read]
) -> tuple[FitOptions, Read]:
    """Reads, and reads again if a missing column turns out to be a piece of one that is there."""
    try:
        return options, read(options)
    except MissingColumnError as error:
        mended = _rejoined_options(options, error.header)
        if mended == options:
            raise
    return mended, read(mended)


def _rejoined_options(options: FitOptions, header: Sequence[str]) -> FitOptions:
    columns = {_squeezed(name): name.strip() for name in header}
    values = options.as_json()
    for key in ("features", "categorical"):
        values[key] = _rejoined(values[key], ",", columns)
    values["interactions"] = [_rejoined(term, ":", columns) for term in values["interactions"]]
    for tiles in values["tiles"]:
        tiles["columns"] = _rejoined(tiles["columns"], ":", columns)
    return options.checked(values)


def _rejoined(pieces: list[str], separator: str, columns: dict[str, str]) -> list[str]:
    """The longest run of pieces that is a column becomes one, unless each is a column too."""
    names = []
    start = 0
    while start < len(pieces):
        runs = (pieces[start : start + length] for length in range(_MOST_PIECES, 1, -1))
        wholes = (
            run
            for run in runs
            if _squeezed(separator.join(run)) in columns
            and not all(_squeezed(piece) in columns for piece in run)
        )
        run = next(wholes, None)
        names.append(columns[_squeezed(separator.join(run))] if run else pieces[start])
        start += len(run) if run else 1
    return names


def _squeezed(name: str) -> str:
    return re.sub(r" ?([,:]) ?", r"\1", comparable(name))
