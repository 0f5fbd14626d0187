"""The options of a fit, declared once for `fit`, `study init` and `study rehearse`."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hftd.cli.arguments import names, pairs, toml_value
from hftd.core.errors import InputError

Keywords = dict[str, Any]
Decimal = Annotated[str | None, Option(metavar="MARK", help="'.' or ',', if the file cannot tell.")]
SheetName = Annotated[str | None, Option(metavar="NAME", help="The Excel sheet, if several fit.")]


def _column(purpose: str) -> Any:
    return Option(metavar="COL", help=purpose)


def _keywords(
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with these options.")
    ] = None,
    reward: Annotated[str | None, _column("The reward for leaving a row's state.")] = None,
    features: Annotated[
        str | None, Option(metavar="A,B,C", help="The columns that describe a state.")
    ] = None,
    gamma: Annotated[float | None, Option(metavar="G", help="The discount, from 0 to 1.")] = None,
    site: Annotated[str | None, _column("Without it, each file is a site.")] = None,
    episode: Annotated[str | None, _column("Tells a site's episodes apart.")] = None,
    order: Annotated[
        str | None, _column("A number, date or time. Without it, the file's order.")
    ] = None,
    ends: Annotated[
        str | None, Option(metavar="terminal|censored", help="How every episode ends.")
    ] = None,
    terminal: Annotated[
        str | None, _column("Flags the episodes that terminate; others are censored.")
    ] = None,
    truncated: Annotated[str | None, _column("Flags the episodes that were cut off.")] = None,
    duration: Annotated[str | None, _column("Discount a step by gamma to this power.")] = None,
    missing: Annotated[
        str | None, Option(metavar="error|drop-episodes|impute", help="By default, an error.")
    ] = None,
    categorical: Annotated[
        str | None, Option(metavar="A,B", help="Numbers to treat as categories.")
    ] = None,
    interactions: Annotated[
        str | None, Option(metavar="A:B,C:D", help="Products of columns.")
    ] = None,
    bins: Annotated[
        list[str] | None,
        Option(metavar="COL=N|COL=E1,E2", help="A number of bins, or their edges."),
    ] = None,
    tiles: Annotated[
        list[str] | None, Option(metavar="A:B=8x4", help="A tile code: tiles per axis x tilings.")
    ] = None,
    intercept: Annotated[bool | None, Option(help="On by default.", show_default=False)] = None,
    standardize: Annotated[bool | None, Option(help="On by default.", show_default=False)] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="hftd-cv by default; or lstd, hftd, fedtd.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="transitions|sites", help="What counts equally.")
    ] = None,
    rounds: Annotated[
        int | None, Option(metavar="N", help="Stop here at the latest (2000).")
    ] = None,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="Stop this close to the pooled solution.")
    ] = None,
    step_size: Annotated[str | None, Option(metavar="X", help="By default, automatic.")] = None,
    local_steps: Annotated[
        int | None, Option(metavar="K", help="By default, one pass over a site's rows.")
    ] = None,
    cluster: Annotated[
        str | None, _column("Cluster standard errors by this, not by episode.")
    ] = None,
    holdout: Annotated[
        str | None,
        Option(metavar="SHARE|RULE", help="Test whether sharing helps: 0.25, or 'day>7'."),
    ] = None,
    personalize: Annotated[
        bool | None, Option("--personalize", help="Also fit each site's personalised model.")
    ] = None,
    decimal: Decimal = None,
    date_format: Annotated[
        str | None, Option(metavar="PATTERN", help="Like %d/%m/%Y, if the file cannot tell.")
    ] = None,
    sheet: SheetName = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="For shuffling and a random holdout.")
    ] = None,
) -> Keywords:
    given = {name: value for name, value in locals().items() if value is not None}
    if step_size is not None:
        given["step_size"] = toml_value(step_size)
    if holdout is not None and isinstance(share := toml_value(holdout), int | float):
        given["holdout"] = share
    if interactions is not None:
        given["interactions"] = [_factors(product) for product in names(interactions)]
    if bins:
        given["bins"] = {column: _edges(text) for column, text in pairs("--bins", bins).items()}
    if tiles:
        given["tiles"] = [_tile_code(text) for text in tiles]
    return given


def _factors(text: str) -> list[str]:
    return [name.strip() for name in text.split(":")]


def _edges(text: str) -> Any:
    return int(text) if text.strip().isdecimal() else [toml_value(edge) for edge in names(text)]


def _tile_code(text: str) -> Keywords:
    if not (parts := re.fullmatch(r"([^=]+)(?:=(\d+)x(\d+))?", text)):
        raise InputError(f"--tiles takes COLUMNS=TILESxTILINGS, like x:y=8x4, but got '{text}'.")
    sizes = {"tiles": int(parts[2]), "tilings": int(parts[3])} if parts[2] else {}
    return {"columns": _factors(parts[1]), **sizes}


def with_fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the options of a fit, and hand those that were given to the parameter `options`."""
    shared = inspect.signature(_keywords).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]

    @functools.wraps(command)
    def offered(**arguments: Any) -> None:
        options = _keywords(**{name: arguments.pop(name) for name in shared})
        command(options=options, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*shared.values(), *own)]
    offered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    offered.__annotations__ = {p.name: p.annotation for p in parameters}
    return offered
