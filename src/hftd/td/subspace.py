"""Ax = b, solved on a span of directions that grows, for an A that need not be symmetric.

The residual is kept orthogonal to the directions, so x is TD's fixed point among their
combinations. For that, each new z is corrected until Az is orthogonal to the earlier ones. Any
direction will do, so a poor one costs time, and never the answer.

A small residual proves little. But while the residual falls to a fraction, the error falls at
least by half, and then the way that the values have come is longer than the way that is left.
So the estimate is the distance from an earlier solution, a milestone, whose residual was larger.
"""

from dataclasses import dataclass, field

import numpy as np

from hftd.types import Floats

# A direction is passed over if the earlier ones leave so little of its zᵀAz.
NOTHING_NEW = 1e-10
CAUTIOUS_FALL = 4.0
FALL_BETWEEN_MILESTONES = 1.5
# A milestone is also at least so many exchanges old, and this share of all.
YOUNGEST = 2
YOUNGEST_SHARE = 0.25


@dataclass(frozen=True)
class Direction:
    """A direction z, with its product Az and its pivot zᵀAz."""

    vector: Floats
    product: Floats
    pivot: float


@dataclass
class Subspace:
    """The solution so far, and the latest directions that led to it.

    Attributes:
        indefinite: Whether it has met a z with zᵀAz < 0. Then TD may be unstable, and x erratic.
    """

    solution: Floats
    residual: Floats
    indefinite: bool = False
    directions: list[Direction] = field(default_factory=list)

    @classmethod
    def starting(cls, right_side: Floats) -> "Subspace":
        """Return the subspace without directions, in which x is 0."""
        return cls(np.zeros(len(right_side)), np.array(right_side, float))

    def extend(self, direction: Floats, product: Floats, window: int) -> None:
        """Add a direction, and remember the latest `window`. Both arrays are overwritten."""
        from scipy.linalg.blas import daxpy

        at_first = abs(direction @ product)
        for earlier in self.directions:
            share = earlier.vector @ product / earlier.pivot
            direction = daxpy(earlier.vector, direction, a=-share)
            product = daxpy(earlier.product, product, a=-share)
        pivot = float(direction @ product)
        if not abs(pivot) > NOTHING_NEW * at_first:
            return
        self.indefinite |= pivot < 0
        step = direction @ self.residual / pivot
        self.solution = daxpy(direction, self.solution, a=step)
        self.residual = daxpy(product, self.residual, a=-step)
        self.directions = [*self.directions, Direction(direction, product, pivot)][-window:]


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
