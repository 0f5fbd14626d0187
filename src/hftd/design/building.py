"""A `Design` from the options and from what the pooled columns are like."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hftd import limits
from hftd.design.clock import Clock
from hftd.design.design import Design
from hftd.design.history import History
from hftd.design.options import DesignOptions, Tiles
from hftd.design.terms import Group, Term
from hftd.design.tiles import TileCode, quantiles_for
from hftd.design.windows import Windows
from hftd.errors import InputError, suggestion
from hftd.logs.columns import Columns, Labels
from hftd.types import Floats, Ints

SPAN_IN_DEVIATIONS = 2.0
FEWER = "Use fewer levels, bins or tiles."
# A bin's name gives its edges to about a thousandth of the narrowest bin.
DIGITS_IN_NAMES = 3

# By column and number of parts, the edges between them. An edge repeats where values are tied.
Quantiles = Mapping[tuple[str, int], list[float]]


@dataclass(frozen=True)
class Spread:
    """The mean and the standard deviation of a number."""

    mean: float = 0.0
    deviation: float = 0.0


def numeric_products(columns: Columns, options: DesignOptions) -> list[Floats]:
    """Return, for each interaction, the product of the columns that enter it as numbers.

    Centred factors are scaled one by one, and need no such product.
    """
    if options.centres_factors:
        return []
    numbers = {
        name: values
        for name, values in columns.items()
        if not isinstance(values, Labels) and name not in options.bins
    }
    return [
        np.atleast_1d(math.prod(numbers[name] for name in factors if name in numbers))
        for factors in options.interactions
    ]


def wanted_quantiles(options: DesignOptions) -> set[tuple[str, int]]:
    """Return each column that is to be cut at quantiles, with the number of its parts."""
    if options.spacing != "quantiles":
        return set()
    wanted = {(column, bins) for column, bins in options.bins.items() if isinstance(bins, int)}
    for tiles in options.tiles:
        if not tiles.is_bounded:
            wanted |= {(column, quantiles_for(tiles)) for column in tiles.columns}
    return wanted


def build_design(
    options: DesignOptions,
    levels: Mapping[str, Collection[str]],
    numbers: Mapping[str, Spread],
    products: Sequence[Spread],
    quantiles: Quantiles,
    clock: Clock | None = None,
) -> Design:
    """A column is a category if it has `levels`.

    `products` are those of `numeric_products`, and `quantiles` those of `wanted_quantiles`.
    """
    groups = {}
    spreads = {}
    for column in options.feature_columns:
        if levels.get(column):
            groups[column] = _category(column, levels[column])
            continue
        spreads[column] = numbers.get(column, Spread())
        if column in options.bins:
            groups[column] = _binned(column, options.bins[column], spreads[column], quantiles)

    for column in options.reference.keys() & groups.keys():
        reference_level(column, groups[column].levels, options.reference)

    terms = [Term()] if options.intercept else []
    for column in options.main_effects:
        terms.append(_term([column], groups, spreads.get(column, Spread()), options))
    for position, factors in enumerate(options.interactions):
        if options.centres_factors:
            terms.append(_centred_product(factors, groups, spreads))
        else:
            terms.append(_term(factors, groups, products[position], options))
    design = Design(
        terms=terms,
        tiles=[_tile_code(tiles, spreads, quantiles) for tiles in options.tiles],
        means={column: spread.mean for column, spread in spreads.items()},
        clock=clock,
    )
    _check_possible_size(design, options)
    return design


def with_history(
    design: Design, history: History, windows: Windows | None, pays_in_silence: bool
) -> Design:
    """Return the design with the columns of a history, alone and times each of its terms.

    What a level is worth depends on whether its episode is still active, so it cannot just add.
    Unless an episode `pays_in_silence`, one that has stopped is worth nothing, and the terms do
    not stay by themselves. A constant would be learned from young episodes and misjudge old ones.
    """
    alone = [Term(numbers=[name]) for name in history.names]
    crossed = [
        _times(term, name) for term in design.terms if term.factors for name in history.names
    ]
    changes = {
        "terms": [*design.terms * pays_in_silence, *alone, *crossed],
        "means": design.means | dict.fromkeys(history.names, 0.0),
        "history": history,
        "windows": windows,
    }
    design = design.model_copy(update=changes)
    times = len(history.names) * (windows.count if windows else 1)
    remedy = f"--history has each level or number {times} times. Use fewer levels or bins."
    limits.check("features", design.size, limits.SOLVED_FEATURES, remedy)
    return design


def _times(term: Term, column: str) -> Term:
    origins = term.origins
    if term.centre and len(term.numbers) == 1:
        origins = {term.numbers[0]: term.centre}
    return Term(
        numbers=[*term.numbers, column],
        groups=term.groups,
        origins=origins and origins | {column: 0.0},
        scale=term.scale,
    )


def with_occurring(design: Design, occurring: Ints) -> Design:
    """Return the design with only these of its possible features, for a ridge."""
    design = design.model_copy(update={"occurring": occurring})
    limits.check("features", design.size, limits.LOG_FEATURES, FEWER)
    remedy = "No ridge shrinks them. Use fewer."
    limits.check("plain numbers", (~design.penalized).sum(), limits.SOLVED_FEATURES, remedy)
    return design


def _check_possible_size(design: Design, options: DesignOptions) -> None:
    size = min(design.size, 10**30)
    limits.check("possible combinations", size, limits.POSSIBLE_COMBINATIONS, FEWER)
    if not options.has_ridge:
        remedy = (
            f"That is the limit without a ridge. Give --ridge auto, which shrinks rare levels and "
            f"allows {limits.LOG_FEATURES:,} features. Or use fewer levels, bins or tiles."
        )
        limits.check("features", size, limits.SOLVED_FEATURES, remedy)


def reference_level(column: str, levels: Sequence[str], reference: Mapping[str, str]) -> str:
    """The level that the user chose for this column, or else the first."""
    level = reference.get(column, levels[0])
    if level not in levels:
        raise InputError(
            f"In --reference, '{column}' has no level '{level}'. {suggestion(level, levels)}"
        )
    return level


def _term(
    factors: list[str], groups: Mapping[str, Group], spread: Spread, options: DesignOptions
) -> Term:
    numbers = [column for column in factors if column not in groups]
    own_groups = [groups[column] for column in factors if column in groups]
    if not (numbers and options.standardize):
        return Term(numbers=numbers, groups=own_groups)
    if options.intercept and not own_groups:
        return Term(numbers=numbers, centre=spread.mean, scale=spread.deviation or 1.0)
    root_mean_square = math.hypot(spread.mean, spread.deviation)
    return Term(numbers=numbers, groups=own_groups, scale=root_mean_square or 1.0)


def _centred_product(
    factors: list[str], groups: Mapping[str, Group], spreads: Mapping[str, Spread]
) -> Term:
    numbers = [column for column in factors if column not in groups]
    return Term(
        numbers=numbers,
        groups=[groups[column] for column in factors if column in groups],
        origins={column: spreads[column].mean for column in numbers},
        scale=math.prod(spreads[column].deviation or 1.0 for column in numbers),
    )


def _category(column: str, levels: Collection[str]) -> Group:
    remedy = "Merge the rare ones."
    limits.check(f"levels of '{column}'", len(levels), limits.CATEGORY_LEVELS, remedy)
    return Group(column=column, levels=sorted(levels, key=natural_order))


def natural_order(level: str) -> tuple[float, str]:
    is_whole_number = level.isascii() and level.isdigit() and len(level) < 19
    return (int(level) if is_whole_number else math.inf, level)


def _binned(column: str, bins: int | list[float], spread: Spread, quantiles: Quantiles) -> Group:
    if not isinstance(bins, int):
        edges = shown = sorted(set(bins))
    elif (column, bins) in quantiles:
        edges = sorted(set(quantiles[column, bins]))
        narrowest = min([spread.deviation or 1.0, *np.diff(edges)])
        digits = DIGITS_IN_NAMES - math.floor(math.log10(narrowest))
        shown = [round(edge, digits) for edge in edges]
    else:
        edges = shown = _even_edges(bins, spread)
    bounds = ["-inf", *(f"{edge:.12g}" for edge in shown), "inf"]
    levels = [f"[{low}, {high})" for low, high in itertools.pairwise(bounds)]
    return Group(column=column, levels=levels, edges=edges)


def _even_edges(bins: int, spread: Spread) -> list[float]:
    span = np.linspace(-SPAN_IN_DEVIATIONS, SPAN_IN_DEVIATIONS, bins + 1)[1:-1].tolist()
    # Round edges read better, and do not move with the last digit of a sum.
    digits = 2 - math.floor(math.log10(spread.deviation / bins)) if spread.deviation else 0
    return sorted({round(spread.mean + spread.deviation * position, digits) for position in span})


def _tile_code(tiles: Tiles, spreads: Mapping[str, Spread], quantiles: Quantiles) -> TileCode:
    axes = [(column, quantiles_for(tiles)) for column in tiles.columns]
    if not tiles.is_bounded and axes[0] in quantiles:
        return TileCode(**dict(tiles), quantiles=[quantiles[axis] for axis in axes])
    of_tiles = [spreads[column] for column in tiles.columns]
    low = [spread.mean - SPAN_IN_DEVIATIONS * spread.deviation for spread in of_tiles]
    high = [spread.mean + SPAN_IN_DEVIATIONS * spread.deviation for spread in of_tiles]
    return TileCode.model_validate(
        dict(tiles) | {"low": tiles.low or low, "high": tiles.high or high}
    )
