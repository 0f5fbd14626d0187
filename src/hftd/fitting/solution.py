"""`Solution`: what the narrow and the wide path both hand to the last exchange."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hftd.fitting.estimands import Sandwich
from hftd.fitting.pooling import Pooled, standard_deviation
from hftd.fitting.scores import Scores
from hftd.fitting.sharing import NarrowSharing
from hftd.fitting.wide.sandwich import Solved
from hftd.fitting.wide.sharing import WideSharing
from hftd.types import Floats

# The tolerance is relative to the values' size, but to no more than so many of their deviations.
LARGEST_SIZE_IN_DEVIATIONS = 30
LARGEST_TIGHTENING = 1e-8


@dataclass(frozen=True)
class Solution:
    """A fitted model, and how it was reached.

    Attributes:
        gaps: The relative distance from the pooled solution, at the start and after each round.
        tolerance: The gap to stop at, before its `tightening`.
        training_bytes: What the rounds have sent.
        value_norm: The root mean square of the transitions' values.
        start_norm: With a horizon, that of the first rows' values.
        training: With a holdout, the model of the training episodes.
        sharing: What sites need for their own and personalised models, if those are wanted.
        score_basis: Sites give their scores in this basis, or else in the features.
        start_sensitivity: How the start value changes with the sum of those scores.
        sandwich: Gives the standard errors, from the pooled scores.
        intervals_converged: Whether the solves behind them did.
        shaky: Whether there is a sign that only the ridge keeps some values finite.
        contributions: In a wide fit, those of `Resampled`.
        solved: In a wide fit, what the solves for the intervals have given.
    """

    theta: Floats
    gaps: list[float]
    converged: bool
    tolerance: float
    tightening: float
    training_bytes: int
    value_norm: float
    start_norm: float | None
    training: Floats | None
    sharing: NarrowSharing | WideSharing | None
    score_basis: Floats | None
    start_sensitivity: Floats
    sandwich: Callable[[Scores], Sandwich]
    intervals_converged: bool = True
    shaky: bool = False
    contributions: Floats | None = None
    solved: Solved | None = None

    @property
    def rounds(self) -> int:
        return len(self.gaps) - 1


def tightening(pooled: Pooled, theta: Floats, value_norm: float) -> float:
    """A factor on the tolerance, where a large mean would hide errors in the effects."""
    if not value_norm or pooled.design.kept.sum() == 1:
        return 1.0
    deviation = standard_deviation(float(pooled.mean_row @ theta), value_norm**2)
    return min(1.0, max(LARGEST_SIZE_IN_DEVIATIONS * deviation / value_norm, LARGEST_TIGHTENING))


def share_done(gaps: list[float], stopping_gap: float, most_rounds: int) -> float:
    """Of training: by the digits gained or by the rounds used, whichever is further."""
    digits_gained = -math.log10(min(1.0, max(gaps[-1], 1e-300)))
    digits_wanted = -math.log10(min(0.5, stopping_gap or 1e-300))
    return min(1.0, max(digits_gained / digits_wanted, (len(gaps) - 1) / most_rounds))
