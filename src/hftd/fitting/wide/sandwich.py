"""Standard errors without a covariance matrix.

A set of episodes with the mean start features g gets its own u = A⁻ᵀg, and the sites give their
scores in the basis of these u. That is the exact sandwich. All other numbers get their variance
from the replicates of θ's error.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd.fitting.estimands import Estimand, Sandwich, SetKey
from hftd.fitting.model import interval_factor
from hftd.fitting.scores import Scores, small_sample_factor
from hftd.fitting.wide.resampling import REPLICATES
from hftd.types import Floats

# In standard errors. Such a bias costs an interval under one point of its 95%.
NEGLIGIBLE_BIAS = 0.25


@dataclass(frozen=True)
class Solved:
    """What the solves for the intervals have given.

    Attributes:
        sets: Those that have a u, in the order of the basis.
        misses: For each, how far its start value is from that of the exact solution.
        replicates: A column for each.
    """

    sets: list[SetKey]
    misses: Floats
    replicates: Floats

    def minus(self, other: "Solved") -> "Solved":
        """For the difference between two models, whose replicates have the same signs."""
        return Solved(self.sets, self.misses - other.misses, self.replicates - other.replicates)


class WideSandwich(Sandwich):
    def __init__(
        self,
        solved: Solved,
        theta: Floats,
        weight: float,
        scores: Scores,
        bias: Floats | None = None,
    ) -> None:
        """A solved set's `bias` counts as error, like its miss, if it could spoil the interval."""
        super().__init__(theta, weight, scores)
        self._solved = solved
        if self._meat is None:
            return
        if bias is not None:
            noise = np.sqrt(abs(self._meat.diagonal()))
            counted = np.where(abs(bias) > NEGLIGIBLE_BIAS * noise, bias, 0.0)
            self._solved = replace(solved, misses=np.hypot(solved.misses, counted))
        # A variance from so few replicates is noisy, and Student's t says how much that costs.
        widening = interval_factor(REPLICATES) / interval_factor(math.inf)
        # Episodes have had their small-sample factor at their sites.
        factor = 1.0 if scores.episodes else small_sample_factor(round(self.effective_clusters))
        self.covariance_root = solved.replicates * (widening * math.sqrt(factor / REPLICATES))

    def _through_model(self, estimand: Estimand) -> tuple[float, Floats]:
        assert self._meat is not None
        assert self.covariance_root is not None
        sensitivity = np.zeros(len(self._meat))
        if estimand.about not in self._solved.sets:
            # This leaves out the covariance with the direct influence. That is about 0 for a
            # start value, and for an excess it would only narrow the interval.
            return float(np.square(estimand.gradient @ self.covariance_root).sum()), sensitivity
        place = self._solved.sets.index(estimand.about)
        sensitivity[place] = 1.0
        return self._meat[place, place] + self._solved.misses[place] ** 2, sensitivity
