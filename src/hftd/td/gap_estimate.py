"""How far a solution is from the exact one, which nobody knows.

A small residual proves little. But while the residual falls to a fraction, the error falls at
least by half, and then the way that the values have come is longer than the way that is left.
So the estimate is the distance from an earlier solution, a milestone, whose residual was larger.
"""

from dataclasses import dataclass

from hftd.types import Floats

CAUTIOUS_FALL = 4.0
FALL_BETWEEN_MILESTONES = 1.5
# A milestone is also at least so many exchanges old, and this share of all.
YOUNGEST = 2
YOUNGEST_SHARE = 0.25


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
