"""The options of work on logs, from keywords and from a TOML file."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from hftd.errors import InputError
from hftd.logs.policies import written_rules
from hftd.options.fit import FitOptions, table_of
from hftd.settings.flag_text import comma_separated
from hftd.settings.table import read_toml
from hftd.solvers.choice import check_method
from hftd.types import Json, PathLike


def configured(config: PathLike | None) -> tuple[Json, list[Path]]:
    """The options in a fit's TOML file, not yet checked, and the data that it names."""
    written = read_toml(config) if config else {}
    values = {key.replace("-", "_"): value for key, value in written.items()}
    data = values.pop("data", [])
    folder = Path(config or ".").parent
    paths = data if isinstance(data, list) else [data]
    return values, [folder / Path(str(path)).expanduser() for path in paths]


def fit_options(
    config: PathLike | None,
    keywords: Mapping[str, Any],
    table: type[FitOptions] | None = None,
    functions: Collection[str] = (),
) -> tuple[FitOptions, list[Path]]:
    """The checked options, and the data that the file names. Keywords override the file.

    Without a `table`, they are those of an evaluation if any of them is about policies.
    `functions` names the candidates that the caller can run as Python functions.
    """
    values, paths = configured(config)
    if keywords.get("ends") or keywords.get("terminal"):
        # These are two ways to say one thing, so either overrides both.
        values.pop("ends", None)
        values.pop("terminal", None)
    values |= keywords
    if isinstance(values.get("by"), str):
        values["by"] = [values["by"]]
    for key in ("features", "categorical"):
        if isinstance(values.get(key), str):
            values[key] = comma_separated(values[key])
    if table is FitOptions and table_of(values) is not table:
        raise InputError("These options name actions or policies. They are for `hftd evaluate`.")
    if "policy" in values:
        values["policy"] = written_rules(values["policy"], functions)
    options = (table or table_of(values)).checked(values)
    check_method(options)
    return options, paths
