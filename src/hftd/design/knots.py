"""Where the curves of `--auto` may bend, from a fine grid of each number's quantiles."""

import math

import numpy as np

from hftd.design.terms import Group
from hftd.types import Floats

GRID_PARTS = 500
# Beyond the outer knots a curve is flat. So many values lie there, within these shares of all.
VALUES_IN_A_TAIL = 10
LARGEST_TAIL = 0.01
FEWEST_OTHER_VALUES = 30
# Knots follow the quantiles, but a long tail gets some too, since errors are large there.
SHARE_OF_EVEN_SPACING = 0.3


def without_tails(quantiles: Floats, values: int) -> Floats:
    """Return the part of a grid of quantiles over which a curve runs."""
    tail = min(LARGEST_TAIL, VALUES_IN_A_TAIL / max(1, values))
    cut = max(0, round(tail * GRID_PARTS) - 1)
    return quantiles[cut : len(quantiles) - cut]


def varies_enough(quantiles: Floats, values: int) -> bool:
    """Tell whether enough values are other than the commonest for a curve to rest on."""
    if not len(quantiles):
        return False
    commonest = np.unique(quantiles, return_counts=True)[1].max()
    return bool((1 - commonest / len(quantiles)) * values >= FEWEST_OTHER_VALUES)


def thinned(quantiles: Floats, share: float) -> Floats:
    """Return quantiles that are this share of the values apart, and half of that from the ends."""
    parts = max(2, min(len(quantiles), math.floor(1 / share)))
    return quantiles[((np.arange(parts) + 0.5) / parts * len(quantiles)).astype(np.int64)]


def nearest(rounded: list[float], values: Floats) -> Floats:
    """Return the values as the nearest of some `rounded` ones. A missing one stays so."""
    borders = np.add(rounded[:-1], rounded[1:]) / 2
    return np.where(np.isnan(values), np.nan, np.take(rounded, np.searchsorted(borders, values)))


def knots_of(quantiles: Floats, most: int) -> Floats:
    """Return at most so many of the quantiles, from the first to the last."""
    values, counts = np.unique(quantiles, return_counts=True)
    if len(values) <= most:
        return values
    ranks = _from_0_to_1(np.cumsum(counts) - counts / 2)
    places = ranks + SHARE_OF_EVEN_SPACING * (_from_0_to_1(values) - ranks)
    return np.unique(values[abs(places[:, None] - np.linspace(0, 1, most)).argmin(axis=0)])


def on_knots(column: str, quantiles: Floats, most: int) -> Group:
    knots = knots_of(quantiles, most).tolist()
    levels = [f"{knot:.12g} ({at} of {len(knots)} knots)" for at, knot in enumerate(knots, 1)]
    return Group(column=column, levels=levels, knots=knots)


def in_bins(column: str, quantiles: Floats, most: int) -> Group:
    """Return at most so many bins. A number with few values has one for each."""
    knots = knots_of(quantiles, most + 1)
    edges = knots[1:] if len(knots) <= most else knots[1:-1]
    return Group(column=column, levels=list(map(str, range(len(edges) + 1))), edges=edges.tolist())


def _from_0_to_1(increasing: Floats) -> Floats:
    return np.asarray((increasing - increasing[0]) / (increasing[-1] - increasing[0]))
