"""Quantiles of the pooled rows, from summed histograms that narrow in on them.

The histograms are laid out from a column's mean and deviation. So adding a constant to the column
moves every edge with it, and the same rows fall between them.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from hftd.protocol.sites import Sites
from hftd.site.description import NumberSums
from hftd.site.histograms import Histogram
from hftd.types import Floats, Ints

EDGES_AT_ONCE = 4096
FEWEST_EDGES_IN_A_CELL = 8
MOST_EXCHANGES = 4
# No edge is to fall on a round number, where rounding would decide the side of tied values.
OFFSET = math.sqrt(2) - 1
# Relative to their size, closer edges cannot be told apart.
RESOLUTION = 1e-13


@dataclass
class Distribution:
    """What is known of a number: how many of its values lie `below` each of some `edges`.

    Attributes:
        shares: Those of the quantiles that are wanted.
        tolerance: The share of the values by which a quantile may be off.
        looks_left: How many more histograms it may take.
        least_gap: Two values that are closer than this are the same.
    """

    sums: NumberSums
    shares: Floats
    tolerance: float
    least_gap: float
    edges: Floats
    below: Floats
    looks_left: int = MOST_EXCHANGES

    @classmethod
    def unknown(
        cls, sums: NumberSums, parts: Iterable[int], tolerance: float, least_gap: float = 0.0
    ) -> "Distribution":
        """Return one that is to be cut into each of these numbers of `parts`."""
        shares = np.unique(np.concatenate([_shares(count) for count in parts]))
        return cls(sums, shares, tolerance, least_gap, np.zeros(0), np.zeros(0))

    def next_edges(self) -> Floats:
        """Return the edges to ask about. There are none once the quantiles are known."""
        spread = self.sums.spread
        if not (spread.deviation and self.looks_left):
            return np.zeros(0)
        if not len(self.edges):
            # By Cantelli's inequality, every wanted quantile lies within so many deviations.
            reach = (1 + self.shares[0] ** -0.5) * spread.deviation
            return _spaced(np.array([spread.mean - reach]), np.array([2 * reach]), EDGES_AT_ONCE)
        upper = np.unique(self._edges_above(self.shares))
        low = self.edges[upper - 1]
        width = self.edges[upper] - low
        inside = self.below[upper] - self.below[upper - 1]
        is_coarse = inside > max(1.0, self.tolerance * self.sums.count)
        is_coarse &= width > np.maximum(self.least_gap, RESOLUTION * abs(low))
        each = max(FEWEST_EDGES_IN_A_CELL, EDGES_AT_ONCE // max(1, int(is_coarse.sum())))
        return _spaced(low[is_coarse], width[is_coarse], each)

    def learn(self, edges: Floats, below: Floats) -> None:
        self.looks_left -= 1
        self.edges, places = np.unique(np.append(self.edges, edges), return_index=True)
        self.below = np.append(self.below, np.round(below))[places]

    def between_parts(self, parts: int) -> list[float]:
        """Return the edges that come closest to making equal parts, each as round as it can be."""
        if not len(self.edges):
            return []
        wanted = _shares(parts) * self.sums.count
        upper = self._edges_above(_shares(parts))
        more = self.below[upper]
        fewer = self.below[upper - 1]
        takes_more = (more - wanted <= wanted - fewer) | (fewer == 0)
        counts = np.where(takes_more & (more < self.sums.count), more, fewer)
        # No value lies between the edges that have one count.
        lows = self.edges[np.searchsorted(self.below, counts, "left")]
        highs = self.edges[np.searchsorted(self.below, counts, "right") - 1]
        if not self.sums.fractional:
            highs = np.ceil(highs)
        return list(map(_roundest, lows.tolist(), highs.tolist()))

    def at_parts(self, parts: int) -> Floats:
        """Return the likeliest value at each quantile. Tied values are there many times."""
        if not len(self.edges):
            return np.zeros(0)
        return np.array(self._values_below(self._edges_above(_shares(parts))))

    def after_parts(self, parts: int) -> tuple[Floats, Floats]:
        """Return the edges that lie just above the quantiles, and the count below each."""
        upper = np.unique(self._edges_above(_shares(parts))) if len(self.edges) else slice(0)
        return self.edges[upper], self.below[upper]

    def values(self) -> list[float]:
        """Return the likeliest value between each two edges that have any between them."""
        return self._values_below(1 + np.flatnonzero(np.diff(self.below)))

    def _values_below(self, upper: Ints) -> list[float]:
        highs = self.edges[upper]
        if not self.sums.fractional:
            return np.floor(highs).tolist()  # type: ignore[no-any-return]
        return list(map(_roundest, self.edges[upper - 1].tolist(), highs.tolist()))

    def _edges_above(self, shares: Floats) -> Ints:
        upper = np.searchsorted(self.below, shares * self.sums.count)
        return np.clip(upper, 1, len(self.edges) - 1)


def find_quantiles(sites: Sites, wanted: Mapping[str, Distribution]) -> None:
    """Ask the sites until each distribution, by its column, knows its quantiles."""
    while True:
        edges = {column: distribution.next_edges() for column, distribution in wanted.items()}
        edges = {column: asked for column, asked in edges.items() if len(asked)}
        if not edges:
            return
        for column, below in sites.total(Histogram(edges)).items():
            wanted[column].learn(edges[column], below)


def _shares(parts: int) -> Floats:
    return np.arange(1, parts) / parts


def _spaced(lows: Floats, widths: Floats, count: int) -> Floats:
    return (lows[:, None] + widths[:, None] * (np.arange(count) + OFFSET) / count).ravel()


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits from `low` to `high`."""
    if low < high:
        first = -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
        for digits in range(first, first + 18):
            if low <= (number := round((low + high) / 2, digits)) <= high:
                return number + 0.0
    return low
