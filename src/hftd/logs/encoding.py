"""From columns to features, in one way for all sites. It is agreed from sums and level names.

A term is a product of numbers, times one indicator for each combination of its groups' levels.
So a row has one non-zero per term, and one per tiling.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from hftd.core import limits
from hftd.core.errors import InputError
from hftd.core.features import Features, tile_columns
from hftd.core.results import Result
from hftd.core.types import Floats, Ints, Json
from hftd.logs.options import FitOptions, Tiles
from hftd.logs.site_log import Columns, Labels, mixed_kinds

ALWAYS_DENSE = 32
SPAN_IN_DEVIATIONS = 2.0


class Group(Result):
    """A category, or a number cut at `edges`."""

    column: str
    levels: list[str]
    edges: list[float] | None = None

    def codes(self, values: Floats | Labels) -> Ints:
        if not isinstance(values, Labels):
            return np.searchsorted(self.edges or [], values, "right")
        place = {level: index for index, level in enumerate(self.levels)}
        return np.array([place[level] for level in values.levels], np.int64)[values.codes]


class Term(Result):
    numbers: list[str] = []  # noqa: RUF012
    groups: list[Group] = []  # noqa: RUF012
    centre: float = 0.0
    scale: float = 1.0

    @property
    def size(self) -> int:
        return math.prod(len(group.levels) for group in self.groups)

    def names(self) -> Iterator[str]:
        choices = [[f"{group.column}={level}" for level in group.levels] for group in self.groups]
        for levels in itertools.product(*choices):
            yield ":".join([*self.numbers, *levels]) or "intercept"


class Encoding(Result):
    """`means` holds the numeric columns, with what stands in for a missing value."""

    terms: list[Term]
    tiles: list[Tiles]
    means: dict[str, float]

    @property
    def size(self) -> int:
        tiled = sum(t.tiles ** len(t.columns) * t.tilings for t in self.tiles)
        return sum(term.size for term in self.terms) + int(tiled)

    @property
    def sparse(self) -> bool:
        per_row = len(self.terms) + sum(tiles.tilings for tiles in self.tiles)
        return self.size > max(ALWAYS_DENSE, 2 * per_row)

    @property
    def levels(self) -> dict[str, list[str]]:
        groups = (group for term in self.terms for group in term.groups)
        return {group.column: group.levels for group in groups if group.edges is None}

    def names(self) -> list[str]:
        names = [name for term in self.terms for name in term.names()]
        for tiles in self.tiles:
            count = tiles.tiles ** len(tiles.columns) * tiles.tilings
            names += [f"tiles({','.join(tiles.columns)})[{index}]" for index in range(count)]
        seen: dict[str, int] = {}
        for index, name in enumerate(names):
            seen[name] = seen.get(name, 0) + 1
            names[index] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return names

    def to_own_units(self) -> Floats:
        """The matrix that turns a model into coefficients of the columns as they are."""
        tiled = self.size - sum(term.size for term in self.terms)
        pairs = [(t.scale, t.centre) for t in self.terms for _ in range(t.size)] + [(1, 0)] * tiled
        scales, centres = np.array(pairs, float).T
        matrix = np.diag(1 / scales)
        matrix[0] -= centres / scales  # Only a model with an intercept has centres.
        return matrix

    def encode(self, columns: Columns, rows: int) -> Features:
        numbers = {name: self._filled(name, columns[name]) for name in self.means}
        slots = len(self.terms) + sum(tiles.tilings for tiles in self.tiles)
        values = np.ones((rows, slots))
        places = np.zeros((rows, slots if self.size > slots else 0), np.int32)
        offset = 0
        for slot, term in enumerate(self.terms):
            if term.numbers:
                product = math.prod(numbers[name] for name in term.numbers)
                values[:, slot] = (product - term.centre) / term.scale
            code: Ints | int = 0
            for group in term.groups:
                own = numbers.get(group.column, columns[group.column])
                code = code * len(group.levels) + group.codes(own)
            if self.size > slots:
                places[:, slot] = offset + code
            offset += term.size
        slot = len(self.terms)
        for tiles in self.tiles:
            points = np.column_stack([numbers[name] for name in tiles.columns])
            cells = tile_columns(
                points, np.array(tiles.low), np.array(tiles.high), tiles.tiles, tiles.tilings
            )
            places[:, slot : slot + tiles.tilings] = offset + cells
            slot, offset = (
                slot + tiles.tilings,
                offset + tiles.tiles ** points.shape[1] * tiles.tilings,
            )
        if self.size == slots:
            return Features.dense(values)
        features = Features(values, places, self.size)
        return features if self.sparse else Features.dense(features.to_array())

    def _filled(self, name: str, values: Floats | Labels) -> Floats:
        assert not isinstance(values, Labels)
        gaps = np.isnan(values)
        return np.where(gaps, self.means[name], values) if gaps.any() else values


def column_sums(columns: Columns, options: FitOptions) -> Json:
    """What a site tells of its columns: level names, and three sums per number or product."""
    numbers = {name: values for name, values in columns.items() if not isinstance(values, Labels)}
    products = [
        math.prod(numbers[name] for name in names if name in numbers and name not in options.bins)
        for names in options.interactions
    ]
    return {
        "levels": {
            name: values.levels for name, values in columns.items() if isinstance(values, Labels)
        },
        "numbers": {name: _sums(values) for name, values in numbers.items()},
        "products": [_sums(np.atleast_1d(product)) for product in products],
    }


def _sums(values: Floats) -> list[float]:
    """Count, sum, and sum of squared deviations, which keeps its digits far from zero."""
    known = values[~np.isnan(values)]
    with np.errstate(over="ignore"):
        squares = float(np.square(known - known.mean()).sum()) if len(known) else 0.0
    if not math.isfinite(squares):
        raise InputError(
            f"A feature reaches {np.abs(known).max():.3g}, too large to square. Rescale it."
        )
    return [len(known), float(known.sum()), squares]


def _pooled(parts: Sequence[Sequence[float]]) -> tuple[float, float]:
    """Mean and standard deviation. A spread within rounding of the mean is none."""
    counts, totals, squares = np.array([part for part in parts if part[0]] or [[1, 0, 0]], float).T
    mean = totals.sum() / counts.sum()
    spread = math.sqrt((squares.sum() + counts @ (totals / counts - mean) ** 2) / counts.sum())
    return float(mean), spread if spread > 1e-14 * abs(mean) else 0.0


def agree_on_encoding(sites: dict[str, Json], options: FitOptions) -> Encoding:
    """From each site's `column_sums`."""
    groups, spreads = {}, {}
    for column in options.feature_columns:
        texts = {
            site: sums["levels"][column]
            for site, sums in sites.items()
            if sums["levels"].get(column)
        }
        parts = {
            site: own
            for site, sums in sites.items()
            if (own := sums["numbers"].get(column)) and own[0]
        }
        if texts and parts:
            raise mixed_kinds(column, f"site '{min(parts)}'", f"site '{min(texts)}'")
        if texts:
            levels = sorted({level for own in texts.values() for level in own}, key=_natural)
            limits.check(
                f"levels of '{column}'", len(levels), limits.CATEGORY_LEVELS, "Merge the rare ones."
            )
            groups[column] = Group(column=column, levels=levels)
            continue
        spreads[column] = _pooled(list(parts.values()))
        if column in options.bins:
            groups[column] = _binned(column, options.bins[column], *spreads[column])

    def term(names: list[str], mean: float, spread: float) -> Term:
        plain = Term(
            numbers=[n for n in names if n not in groups],
            groups=[groups[n] for n in names if n in groups],
        )
        if not (plain.numbers and options.standardize):
            return plain
        if options.intercept and not plain.groups:
            return plain.model_copy(update={"centre": mean, "scale": spread or 1.0})
        return plain.model_copy(update={"scale": math.hypot(mean, spread) or 1.0})

    terms = [Term()] * options.intercept
    terms += [term([name], *spreads.get(name, (0.0, 1.0))) for name in options.main_effects]
    for index, names in enumerate(options.interactions):
        terms.append(term(names, *_pooled([sums["products"][index] for sums in sites.values()])))
    means = {name: mean for name, (mean, _) in spreads.items()}
    encoding = Encoding(
        terms=terms, tiles=[_bounded(tiles, spreads) for tiles in options.tiles], means=means
    )
    limits.check(
        "features",
        min(encoding.size, 10**18),
        limits.LOG_FEATURES,
        "Use fewer levels, bins or tiles.",
    )
    return encoding


def _natural(level: str) -> tuple[float, str]:
    return (
        int(level) if level.isascii() and level.isdigit() and len(level) < 19 else math.inf,
        level,
    )


def _binned(column: str, bins: int | list[float], mean: float, spread: float) -> Group:
    if isinstance(bins, int):
        span = np.linspace(-SPAN_IN_DEVIATIONS, SPAN_IN_DEVIATIONS, bins + 1)[1:-1]
        # Round edges read better, and do not move with the last digit of a sum.
        digits = 2 - math.floor(math.log10(spread / bins)) if spread else 0
        bins = [round(mean + spread * float(position), digits) for position in span]
    edges = sorted(set(bins))
    bounds = ["-inf", *(f"{edge:.12g}" for edge in edges), "inf"]
    return Group(
        column=column, levels=[f"[{a}, {b})" for a, b in itertools.pairwise(bounds)], edges=edges
    )


def _bounded(tiles: Tiles, spreads: dict[str, tuple[float, float]]) -> Tiles:
    mean, spread = np.array([spreads[name] for name in tiles.columns]).T
    low, high = ((mean + side * SPAN_IN_DEVIATIONS * spread).tolist() for side in (-1, 1))
    return tiles.model_copy(update={"low": tiles.low or low, "high": tiles.high or high})
