"""How far a solution is from the exact one, which nobody knows.

A small residual proves little. But while the residual falls to a fraction, the error falls at
least by half, and then the way that the values have come is longer than the way that is left.
So the estimate is the distance from an earlier solution, a milestone, whose residual was larger.
"""

from typing import NamedTuple

import numpy as np

from hftd.types import Arrays, Floats

CAUTIOUS_FALL = 4.0
FALL_BETWEEN_MILESTONES = 1.5
# A milestone is also at least so many exchanges old, and this share of all.
YOUNGEST = 2
YOUNGEST_SHARE = 0.25


class Milestone(NamedTuple):
    exchange: int
    residual: float
    solution: Floats


class Milestones:
    """Those that may still be needed, the oldest first. Residuals are relative to the first."""

    def __init__(self, size: int, fall: float) -> None:
        """The one to compare with had `fall` times the residual."""
        self._fall = fall
        self._kept = [Milestone(0, 1.0, np.zeros(size))]

    @property
    def latest(self) -> Milestone:
        """Its residual is about the lowest so far."""
        return self._kept[-1]

    def passing(self, exchange: int, residual: float, solution: Floats) -> Floats:
        """Takes note of the solution after so many exchanges, and gives the one to compare with."""
        if residual * FALL_BETWEEN_MILESTONES <= self._kept[-1].residual:
            self._kept.append(Milestone(exchange, residual, solution))
        latest = exchange - max(YOUNGEST, YOUNGEST_SHARE * exchange)
        fitting = [
            index
            for index, own in enumerate(self._kept)
            if own.exchange <= latest and own.residual >= self._fall * residual
        ]
        del self._kept[: max(fitting, default=0)]
        return self._kept[0].solution

    def to_arrays(self) -> Arrays:
        columns = zip(*self._kept, strict=True)
        return dict(zip(Milestone._fields, map(np.array, columns), strict=True))

    def restore(self, arrays: Arrays) -> None:
        columns = (arrays[name] for name in Milestone._fields)
        self._kept = [Milestone(*row) for row in zip(*columns, strict=True)]
