"""The range that returns can have, such as 0 to 1, judged from the sites' counts."""

import numpy as np

from hftd.site.bounds import SMALLEST_SHARE_IN_A_PILE, BoundCounts
from hftd.site.calibration import Calibrate
from hftd.types import Bools, Floats
from hftd.types.result import Result

SMALLEST_PILE = 5


class ReturnRange(Result):
    """The bounds that no return exceeded, where known. A value may exceed them by `margin`."""

    low: float | None = None
    high: float | None = None
    margin: float = 0.0

    def excludes(self, values: Floats) -> Bools:
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return (values < low - self.margin) | (values > high + self.margin)

    def __str__(self) -> str:
        if self.low is not None and self.high is not None:
            return f"{self.low:g} to {self.high:g}"
        return f"at most {self.high:g}" if self.low is None else f"at least {self.low:g}"


def judge_range(query: Calibrate, counts: BoundCounts, terminated: int) -> tuple[ReturnRange, int]:
    """Return the range, and the number of episodes that start with a value outside it."""
    bounds = query.bounds
    pile = max(SMALLEST_PILE, SMALLEST_SHARE_IN_A_PILE * terminated)
    plausible = (bounds == 0) | (counts.returns_at >= pile)
    # Returns that are all alike bound nothing but their sign.
    floors = plausible & (counts.returns_below == 0) & (counts.returns_above > 0)
    ceilings = plausible & (counts.returns_above == 0) & (counts.returns_below > 0)
    found = ReturnRange(
        low=max(bounds[floors].tolist(), default=None),
        high=min(bounds[ceilings].tolist(), default=None),
        margin=query.margin,
    )
    below = counts.values_below[floors].max(initial=0)
    return found, int(below + counts.values_above[ceilings].max(initial=0))
