"""`Design`: the terms of a model. It turns typed columns into features, alike at every site."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from hftd.design.clock import Clock
from hftd.design.options import Tiles
from hftd.design.terms import Term
from hftd.logs.columns import Columns, Labels
from hftd.results import Result
from hftd.td.features import Features, tile_columns
from hftd.types import Bools, Floats

ALWAYS_DENSE = 32


class Design(Result):
    """The features are those of each term in turn, then of each tile code, then of the clock.

    Attributes:
        terms: The intercept, if there is one, comes first.
        tiles: The tile codes, with their bounds.
        means: The numeric columns, each with what stands in for a missing value.
        dropped: The features that have no data or repeat others. Their coefficients are 0.
        clock: With a horizon, how the features vary with time.
    """

    terms: list[Term]
    tiles: list[Tiles]
    means: dict[str, float]
    dropped: list[int] = []
    clock: Clock | None = None

    @property
    def static_size(self) -> int:
        """The number of features without the clock's."""
        return sum(term.size for term in self.terms) + sum(tiles.size for tiles in self.tiles)

    @property
    def size(self) -> int:
        return self.clock.size(self.static_size) if self.clock else self.static_size

    @property
    def non_zeros(self) -> int:
        """Of each row."""
        return self.clock.non_zeros(self._static_slots) if self.clock else self._static_slots

    @property
    def _static_slots(self) -> int:
        return len(self.terms) + sum(tiles.tilings for tiles in self.tiles)

    @property
    def sparse(self) -> bool:
        return self.size > max(ALWAYS_DENSE, 2 * self.non_zeros)

    @property
    def levels(self) -> dict[str, list[str]]:
        """Of each categorical column."""
        groups = (group for term in self.terms for group in term.groups)
        return {group.column: group.levels for group in groups if group.edges is None}

    @property
    def kept(self) -> Bools:
        kept = np.ones(self.size, bool)
        kept[self.dropped] = False
        return kept

    @property
    def penalized(self) -> Bools:
        """The features that a ridge is for: those that involve a level, a bin or a tile."""
        penalized = np.ones(self.size, bool)
        for term, features in self.features_by_term():
            penalized[features] = bool(term.groups)
        return penalized

    def features_by_term(self) -> Iterator[tuple[Term, range]]:
        first = 0
        for term in self.terms:
            yield term, range(first, first + term.size)
            first += term.size

    def names(self) -> list[str]:
        """Of every feature. A name that would repeat gets a number."""
        names = [name for term in self.terms for name in term.names()]
        for tiles in self.tiles:
            names += [f"tiles({','.join(tiles.columns)})[{index}]" for index in range(tiles.size)]
        if self.clock:
            names = self.clock.names(names)
        seen: Counter[str] = Counter()
        for index, name in enumerate(names):
            seen[name] += 1
            if seen[name] > 1:
                names[index] = f"{name} ({seen[name]})"
        return names

    def to_own_units(self) -> Any:
        """The sparse matrix that turns a model into coefficients of the columns as they are."""
        scales = np.ones(self.size)
        centres = np.zeros(self.size)
        for term, features in self.features_by_term():
            scales[features] = term.scale
            centres[features] = term.centre
        # Only a model with an intercept has centres, and they go into that.
        centred = np.flatnonzero(centres)
        shifts = (centres[centred] / scales[centred], (np.zeros_like(centred), centred))
        shape = (self.size, self.size)
        return sparse.diags_array(1 / scales, format="csr") - sparse.csr_array(shifts, shape=shape)

    def encode(self, columns: Columns, rows: int, time: Floats | None = None) -> Features:
        """Without a `time` since their episode's start, rows are at the start."""
        numbers = {name: self._filled(name, columns[name]) for name in self.means}
        values = np.ones((rows, self._static_slots))
        for slot, term in enumerate(self.terms):
            values[:, slot] = term.values(numbers)
        if self.size == self._static_slots and not self.clock:
            return Features.dense(values)

        places = np.empty(values.shape, np.int32)
        for slot, (term, own) in enumerate(self.features_by_term()):
            places[:, slot] = own.start + term.codes({**columns, **numbers})
        slot = len(self.terms)
        first = sum(term.size for term in self.terms)
        for tiles in self.tiles:
            points = np.column_stack([numbers[name] for name in tiles.columns])
            bounds = (np.array(tiles.low), np.array(tiles.high))
            cells = tile_columns(points, *bounds, tiles.tiles, tiles.tilings)
            places[:, slot : slot + tiles.tilings] = first + cells
            slot += tiles.tilings
            first += tiles.size
        features = Features(values, places, self.static_size)
        if self.clock:
            features = self.clock.applied(features, np.zeros(rows) if time is None else time)
        return features if self.sparse else Features.dense(features.to_array())

    def _filled(self, name: str, values: Floats | Labels) -> Floats:
        assert not isinstance(values, Labels)
        gaps = np.isnan(values)
        return np.where(gaps, self.means[name], values) if gaps.any() else values
