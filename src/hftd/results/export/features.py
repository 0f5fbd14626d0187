"""A design's features in SQL: for each non-zero of a row, its code and its value."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from hftd.design.design import Design
from hftd.design.terms import Group, Term
from hftd.design.tiles import TileCode
from hftd.results.export import expressions as sql
from hftd.results.export.expressions import Operand, Sql
from hftd.results.export.statement import Helpers
from hftd.td.features import tile_shifts
from hftd.types import Floats, Ints


class Slot(NamedTuple):
    """One non-zero of each row. It is the one of the `features` whose code the row has."""

    code: Sql | None
    value: Operand
    features: Ints
    codes: Ints


class Share(NamedTuple):
    """A row's level of a group, and the share of the row that it has."""

    code: Sql
    share: Operand = 1.0


def slots_of(helpers: Helpers, design: Design, columns: Mapping[str, Sql]) -> Iterator[Slot]:
    """Yield those without the clock's. `columns` has the numbers, and the categories' codes."""
    sections = zip(design.sections(), design.codes_of_features(), strict=True)
    parts: list[Term | TileCode] = [*design.terms, *design.tiles]
    for part, (section, codes) in zip(parts, sections, strict=True):
        features = np.array(section.features, np.int64)
        if isinstance(part, Term):
            entries = _term_entries(helpers, part, columns)
            slots = _slots_of_codes(part, codes)
        else:
            entries = _tile_entries(helpers, part, columns)
            slots = codes // (part.size // part.tilings)
        for slot, (code, value) in enumerate(entries):
            yield Slot(code, value, features[slots == slot], codes[slots == slot])


def linear(slots: Sequence[Slot], theta: Floats, absolute: bool = False) -> Sql:
    """Return Σ θφ over the slots, or with `absolute` Σ θ|φ|."""
    parts = []
    for code, value, features, codes in slots:
        used = theta[features] != 0
        if not used.any():
            continue
        table = dict(zip(codes[used].tolist(), theta[features[used]].tolist(), strict=True))
        size = exp.Abs(this=value) if absolute and isinstance(value, Sql) else value
        parts.append(sql.product(size, table[0] if code is None else sql.looked_up(code, table)))
    return sql.total(parts)


def broken_line(number: Sql, knots: Sequence[float], heights: Sequence[float]) -> Sql:
    """Return the line through these points, which is flat beyond them."""
    segments = zip(itertools.pairwise(knots), itertools.pairwise(heights), strict=True)
    lines = [
        sql.total([low, sql.product(sql.difference(number, left), (high - low) / (right - left))])
        for (left, right), (low, high) in segments
    ]
    return sql.stepwise(number, knots, [heights[0], *lines, heights[-1]])


def _slots_of_codes(term: Term, codes: Ints) -> Ints:
    return term.slot_of_combinations()[codes] if term.slots > 1 else np.zeros(len(codes), np.int64)


def _term_entries(
    helpers: Helpers, term: Term, columns: Mapping[str, Sql]
) -> Iterator[tuple[Sql | None, Operand]]:
    value = _product_of_numbers(term, columns)
    strides = [math.prod(term.shape[axis + 1 :]) for axis in range(len(term.groups))]
    by_group = [_shares(helpers, group, columns[group.column]) for group in term.groups]
    for levels in itertools.product(*by_group):
        code = _combined([level.code for level in levels], strides) if levels else None
        shares = (level.share for level in levels)
        yield code and helpers.named(code), sql.product(value, *shares) if levels else value


def _product_of_numbers(term: Term, columns: Mapping[str, Sql]) -> Operand:
    if not term.numbers:
        return 1.0

    def measured(name: str) -> Sql:
        return sql.difference(columns[name], term.origins.get(name, 0.0))

    value = sql.product(*map(measured, term.numbers))
    for name, multiple in term.explained.items():
        value = sql.difference(value, sql.product(multiple, measured(name)))
    return sql.product(sql.difference(value, term.centre), 1 / term.scale)


def _shares(helpers: Helpers, group: Group, column: Sql) -> list[Share]:
    if group.is_category:
        return [Share(column)]
    if not (knots := group.knots):
        return [Share(_stretch(helpers, column, group.edges or [], range(len(group.levels))))]
    position = helpers.named(broken_line(column, knots, range(len(knots))))
    # A row passes from one even knot to the next at the odd one between them, and the reverse.
    even, odd = (
        _stretch(helpers, column, knots[first + 1 : -1 : 2], range(first, len(knots), 2))
        for first in (0, 1)
    )
    return [
        Share(knot, helpers.named(exp.Abs(this=sql.difference(position, other))))
        for knot, other in ((even, odd), (odd, even))
    ]


def _stretch(helpers: Helpers, number: Sql, edges: Sequence[float], codes: Sequence[int]) -> Sql:
    code = sql.stepwise(number, edges, list(map(sql.whole, codes)))
    return helpers.named(sql.cast(code, "bigint"))


def _tile_entries(
    helpers: Helpers, tiles: TileCode, columns: Mapping[str, Sql]
) -> Iterator[tuple[Sql | None, Operand]]:
    scaled = []
    for axis, name in enumerate(tiles.columns):
        number = columns[name]
        if tiles.quantiles is None:
            assert tiles.low is not None
            assert tiles.high is not None
            low = tiles.low[axis]
            high = tiles.high[axis]
        else:
            edges = tiles.quantiles[axis]
            low = 0.0
            high = len(edges) + 1.0
            number = sql.total([_stretch(helpers, number, edges, range(len(edges) + 1)), 0.5])
        share = sql.quotient(sql.difference(number, low), high - low if high > low else 1.0)
        scaled.append(helpers.named(sql.product(share, tiles.tiles)))
    strides = [tiles.tiles**power for power in reversed(range(len(scaled)))]
    borders = range(1, tiles.tiles)
    for tiling, shifts in enumerate(tile_shifts(tiles.tilings, len(scaled)).tolist()):
        shifted = (helpers.named(sql.total(pair)) for pair in zip(scaled, shifts, strict=True))
        cells = [_stretch(helpers, number, borders, range(tiles.tiles)) for number in shifted]
        first = sql.whole(tiling * tiles.size // tiles.tilings)
        yield helpers.named(sql.total([_combined(cells, strides), first])), 1.0


def _combined(codes: Sequence[Sql], strides: Sequence[int]) -> Sql:
    pairs = zip(codes, strides, strict=True)
    return sql.total(sql.product(code, sql.whole(by)) if by > 1 else code for code, by in pairs)
