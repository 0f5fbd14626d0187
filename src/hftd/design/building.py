"""A `Design` from the options and from what the pooled columns are like."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hftd import limits
from hftd.design.clock import Clock
from hftd.design.design import Design
from hftd.design.options import DesignOptions, Tiles
from hftd.design.terms import Group, Term
from hftd.errors import InputError, suggestion
from hftd.logs.columns import Columns, Labels
from hftd.types import Floats, Ints

SPAN_IN_DEVIATIONS = 2.0
FEWER = "Use fewer levels, bins or tiles."


@dataclass(frozen=True)
class Spread:
    """The mean and the standard deviation of a number."""

    mean: float = 0.0
    deviation: float = 0.0


def numeric_products(columns: Columns, options: DesignOptions) -> list[Floats]:
    """Return, for each interaction, the product of the columns that enter it as numbers."""
    numbers = {
        name: values
        for name, values in columns.items()
        if not isinstance(values, Labels) and name not in options.bins
    }
    return [
        np.atleast_1d(math.prod(numbers[name] for name in factors if name in numbers))
        for factors in options.interactions
    ]


def build_design(
    options: DesignOptions,
    levels: Mapping[str, Collection[str]],
    numbers: Mapping[str, Spread],
    products: Sequence[Spread],
    clock: Clock | None = None,
) -> Design:
    """A column is a category if it has `levels`. `products` are those of `numeric_products`."""
    groups = {}
    spreads = {}
    for column in options.feature_columns:
        if levels.get(column):
            groups[column] = _category(column, levels[column])
            continue
        spreads[column] = numbers.get(column, Spread())
        if column in options.bins:
            groups[column] = _binned(column, options.bins[column], spreads[column])

    for column in options.reference.keys() & groups.keys():
        reference_level(column, groups[column].levels, options.reference)

    terms = [Term()] if options.intercept else []
    for column in options.main_effects:
        terms.append(_term([column], groups, spreads.get(column, Spread()), options))
    for factors, spread in zip(options.interactions, products, strict=True):
        terms.append(_term(factors, groups, spread, options))
    design = Design(
        terms=terms,
        tiles=[_bounded(tiles, spreads) for tiles in options.tiles],
        means={column: spread.mean for column, spread in spreads.items()},
        clock=clock,
    )
    _check_possible_size(design, options)
    return design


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
    if not options.ridge:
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


def _category(column: str, levels: Collection[str]) -> Group:
    remedy = "Merge the rare ones."
    limits.check(f"levels of '{column}'", len(levels), limits.CATEGORY_LEVELS, remedy)
    return Group(column=column, levels=sorted(levels, key=natural_order))


def natural_order(level: str) -> tuple[float, str]:
    is_whole_number = level.isascii() and level.isdigit() and len(level) < 19
    return (int(level) if is_whole_number else math.inf, level)


def _binned(column: str, bins: int | list[float], spread: Spread) -> Group:
    if isinstance(bins, int):
        span = np.linspace(-SPAN_IN_DEVIATIONS, SPAN_IN_DEVIATIONS, bins + 1)[1:-1].tolist()
        # Round edges read better, and do not move with the last digit of a sum.
        digits = 2 - math.floor(math.log10(spread.deviation / bins)) if spread.deviation else 0
        bins = [round(spread.mean + spread.deviation * position, digits) for position in span]
    edges = sorted(set(bins))
    bounds = ["-inf", *(f"{edge:.12g}" for edge in edges), "inf"]
    levels = [f"[{low}, {high})" for low, high in itertools.pairwise(bounds)]
    return Group(column=column, levels=levels, edges=edges)


def _bounded(tiles: Tiles, spreads: Mapping[str, Spread]) -> Tiles:
    of_tiles = [spreads[column] for column in tiles.columns]
    low = [spread.mean - SPAN_IN_DEVIATIONS * spread.deviation for spread in of_tiles]
    high = [spread.mean + SPAN_IN_DEVIATIONS * spread.deviation for spread in of_tiles]
    return tiles.model_copy(update={"low": tiles.low or low, "high": tiles.high or high})
