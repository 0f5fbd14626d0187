"""A fit's options, from keywords and from a TOML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from hftd.core.errors import InputError
from hftd.core.settings import PathLike, read_toml
from hftd.logs.options import FitOptions
from hftd.methods.catalogue import method_named


class FitKeywords(TypedDict, total=False):
    """The options of `hftd fit`, under the names that they have in a TOML file."""

    reward: str
    gamma: float
    site: str | None
    episode: str | None
    order: str | None
    ends: str | None
    terminal: str | None
    truncated: str | None
    duration: str | None
    missing: str
    features: Sequence[str]
    categorical: Sequence[str]
    interactions: Sequence[Sequence[str]]
    bins: Mapping[str, int | Sequence[float]]
    tiles: Sequence[Mapping[str, Any]]
    intercept: bool
    standardize: bool
    method: str
    weights: str
    rounds: int
    tolerance: float | None
    step_size: float | str
    local_steps: int | None
    seed: int
    cluster: str | None
    holdout: float | str | None
    personalize: bool
    decimal: str | None
    date_format: str | None
    sheet: str | None


def fit_options(
    config: PathLike | None, keywords: Mapping[str, Any]
) -> tuple[FitOptions, list[Path]]:
    """The checked options, and the data that the file names."""
    values = {key.replace("-", "_"): v for key, v in read_toml(config).items()} if config else {}
    data = values.pop("data", [])
    if keywords.get("ends") or keywords.get("terminal"):
        values = {key: value for key, value in values.items() if key not in ("ends", "terminal")}
    values |= keywords
    for key in ("features", "categorical"):
        if isinstance(values.get(key), str):
            values[key] = [name.strip() for name in values[key].split(",") if name.strip()]
    options = FitOptions.checked(values)
    _check_method(options)
    folder = Path(config or ".").parent
    return options, [
        folder / Path(str(path)).expanduser()
        for path in (data if isinstance(data, list) else [data])
    ]


def _check_method(options: FitOptions) -> None:
    if method_named(options.method).name in ("local", "central"):
        raise InputError(
            f"'{options.method}' is a baseline for simulations. On logs, lstd gives the pooled "
            "solution, and --holdout compares it with each site's own."
        )
