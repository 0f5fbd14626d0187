"""Ax = b, solved on a span of directions that grows, for an A that need not be symmetric.

The residual is kept orthogonal to the directions, so x is TD's fixed point among their
combinations. For that, each new z is corrected until Az is orthogonal to the earlier ones. Any
direction will do, so a poor one costs time, and never the answer.

That divides by zᵀAz, which in an indefinite system can be 0. There the residual is made as small
as it can be instead, for which the products Az are kept orthogonal to each other.

A small residual proves little. But while the residual falls to a fraction, the error falls at
least by half, and then the way that the values have come is longer than the way that is left.
So the estimate is the distance from an earlier solution, a milestone, whose residual was larger.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hftd.types import Floats

# A direction is passed over if the earlier ones leave so little of its zᵀAz.
NOTHING_NEW = 1e-10
# Or, in an indefinite system, so little of the length of its Az.
NO_NEW_PRODUCT = 1e-4
CAUTIOUS_FALL = 4.0
FALL_BETWEEN_MILESTONES = 1.5
# A milestone is also at least so many exchanges old, and this share of all.
YOUNGEST = 2
YOUNGEST_SHARE = 0.25


@dataclass(frozen=True)
class Direction:
    """A direction z, with its product Az and its pivot: zᵀAz, or else the product's square."""

    vector: Floats
    product: Floats
    pivot: float


@dataclass
class Subspace:
    """The solution so far, and the latest directions that led to it.

    Attributes:
        indefinite: Whether it has met a z with zᵀAz < 0. Then TD may be unstable.
    """

    solution: Floats
    residual: Floats
    indefinite: bool = False
    directions: list[Direction] = field(default_factory=list)

    @classmethod
    def starting(cls, right_side: Floats) -> "Subspace":
        """Return the subspace without directions, in which x is 0."""
        return cls(np.zeros(len(right_side)), np.array(right_side, float))

    def extend(self, direction: Floats, product: Floats, window: int, scales: Floats) -> None:
        """Add a direction, and remember the latest `window`. Both arrays are overwritten.

        A residual's square is measured with these `scales`.
        """
        if self.indefinite:
            self._minimize_residual(direction, product, scales)
        else:
            self._keep_fixed_point(direction, product, scales)
        del self.directions[:-window]

    def turn_indefinite(self, scales: Floats) -> None:
        """From now on, make the residual as small as it can be."""
        if self.indefinite:
            return
        known = self.directions
        self.indefinite = True
        self.directions = []
        for each in known:
            self._minimize_residual(each.vector, each.product, scales)

    def _keep_fixed_point(self, direction: Floats, product: Floats, scales: Floats) -> None:
        from scipy.linalg.blas import daxpy

        at_first = abs(direction @ product)
        for earlier in self.directions:
            share = earlier.vector @ product / earlier.pivot
            direction = daxpy(earlier.vector, direction, a=-share)
            product = daxpy(earlier.product, product, a=-share)
        pivot = float(direction @ product)
        if pivot > NOTHING_NEW * at_first:
            self._move(Direction(direction, product, pivot), float(direction @ self.residual))
        elif pivot < -NOTHING_NEW * at_first:
            self.turn_indefinite(scales)
            self._minimize_residual(direction, product, scales)

    def _minimize_residual(self, direction: Floats, product: Floats, scales: Floats) -> None:
        at_first = product @ (scales * product)
        if self.directions:
            vectors, products = stacked(self.directions)
            pivots = np.array([earlier.pivot for earlier in self.directions])
            # The second pass removes what rounding has left.
            for _ in range(2):
                shares = products @ (scales * product) / pivots
                direction -= shares @ vectors
                product -= shares @ products
        scaled = scales * product
        pivot = float(scaled @ product)
        if pivot > NO_NEW_PRODUCT**2 * at_first:
            self._move(Direction(direction, product, pivot), float(scaled @ self.residual))

    def _move(self, direction: Direction, pull: float) -> None:
        from scipy.linalg.blas import daxpy

        step = pull / direction.pivot
        self.solution = daxpy(direction.vector, self.solution, a=step)
        self.residual = daxpy(direction.product, self.residual, a=-step)
        self.directions.append(direction)


def stacked(directions: Sequence[Direction]) -> tuple[Floats, Floats]:
    """Return their vectors and their products, as rows."""
    vectors = np.array([direction.vector for direction in directions])
    return vectors, np.array([direction.product for direction in directions])


@dataclass(frozen=True)
class Milestone:
    """A solution after so many exchanges, with its residual relative to the first."""

    exchange: int
    residual: float
    solution: Floats


def updated_milestones(milestones: list[Milestone], now: Milestone, fall: float) -> list[Milestone]:
    """Return the milestones that may still be needed, the oldest first.

    The first is the one to compare with, which had `fall` times the residual of `now`. The last
    has about the lowest residual so far.
    """
    if now.residual * FALL_BETWEEN_MILESTONES <= milestones[-1].residual:
        milestones = [*milestones, now]
    latest = now.exchange - max(YOUNGEST, YOUNGEST_SHARE * now.exchange)
    fitting = [
        index
        for index, milestone in enumerate(milestones)
        if milestone.exchange <= latest and milestone.residual >= fall * now.residual
    ]
    return milestones[max(fitting, default=0) :]
