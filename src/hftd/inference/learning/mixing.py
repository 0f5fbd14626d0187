"""Anderson's method: from a few points and where a linear map moves them, towards its fixed point.

A point is a model of the values, with a column of coefficients beside it for each action.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hftd.site.moments import TDSums
from hftd.site.setup import Setup
from hftd.types import Floats

REMEMBERED = 8


@dataclass(frozen=True, eq=False)
class Metric:
    """The size of a point: how far it moves the values of the logged rows.

    Attributes:
        shares: How common each action is.
        steps: An advantage counts so many times in a value.
    """

    sums: TDSums
    setup: Setup
    shares: Floats
    steps: float

    def applied(self, point: Floats) -> Floats:
        """Return what, multiplied with a point, gives their inner product."""
        theta, coefficients = np.hsplit(point, [1])
        contrasts = self.shares * (coefficients - (coefficients @ self.shares)[:, None])
        weighted = np.hstack([theta, self.steps**2 * contrasts])
        products: Floats = self.sums.squares[:, None] * weighted
        block = self.setup.in_block
        products[block] = self.sums.C @ weighted[block]
        return products / self.sums.weight

    def size(self, point: Floats) -> float:
        return math.sqrt(max(0.0, float(np.vdot(point, self.applied(point)))))


@dataclass
class Mixer:
    """It remembers the last few `points`, and their `moves`."""

    metric: Metric
    points: list[Floats] = field(default_factory=list)
    moves: list[Floats] = field(default_factory=list)

    def next_point(self, point: Floats, move: Floats) -> Floats:
        """Return where the map takes the mix of the points that it moves least."""
        self.points = [*self.points, point][-REMEMBERED:]
        self.moves = [*self.moves, move][-REMEMBERED:]
        if len(self.points) == 1:
            return point + move
        changes = np.diff(self.moves, axis=0)
        applied = np.array([self.metric.applied(each).ravel() for each in changes])
        gram = applied @ changes.reshape(len(changes), -1).T
        mix = np.linalg.lstsq(gram, applied @ move.ravel(), rcond=1e-12)[0]
        steps = np.diff(self.points, axis=0) + changes
        return np.asarray(point + move - np.tensordot(mix, steps, axes=1))
