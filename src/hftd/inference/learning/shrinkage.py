"""How far advantages are shrunk: empirical Bayes, with a variance for each kind of feature.

A kind is the intercept, the numbers together, or any other term. Its coefficients stay 0 until the
scores show that they are not. Their variance is in proportion to the noise where they occur, since
actions matter little in states whose outcome is nearly certain.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hftd.design.design import Design
from hftd.site.learning.advantages import ContrastSums
from hftd.types import Bools, Floats, Ints

INTERCEPT = 0
NUMBERS = 1
# A feature's own noise is blended with that of all, so that it is never 0. It counts in decisions.
BORROWED_DECISIONS = 0.02
# With so many features, each has too few rows for a test to find effects of this variance, though
# picking the best action in each still gains. With too few decisions for each, not even that does.
LARGE_TABLE = 200
DECISIONS_PER_FEATURE = 15
TELLING_VARIANCE = 0.002
# The variances that are tried, as multiples of the noise of one decision.
VARIANCES = np.logspace(-7, 7, 113)
# Twice the gain in log-likelihood that one kind must show. Each further kind raises it.
EVIDENCE = 2.0
TINY = 1e-300


class Finding(NamedTuple):
    """What the scores show of each kind of feature.

    Attributes:
        variances: That of its coefficients, over the noise of one decision. It is a standard error
            above the likeliest, which is often 0 where a decision can still gain.
        evidence: Twice the log-likelihood of the likeliest, less that of 0.
        is_open: Whether it is a large table in which the data cannot rule out effects that matter.
    """

    variances: Floats
    evidence: Floats
    is_open: Bools


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """What does not change from sweep to sweep.

    Attributes:
        kinds: Each feature's. It is -1 if the feature has no part in advantages.
        scales: The square of each feature's usual size, where it is not 0.
        shares: By feature, how much of it goes with each action.
    """

    kinds: Ints
    scales: Floats
    shares: Floats

    @classmethod
    def of(cls, design: Design, mean_squares: Floats, by_action: Floats) -> "Shrinkage":
        """`by_action` is Σ pφ²."""
        sections = design.section_of_features
        is_intercept = (sections == 0) & design.has_intercept
        kinds = np.where(design.penalized, NUMBERS + 1 + sections, NUMBERS * ~is_intercept)
        # A base level has an advantage of its own, or else it would be the one that none shrinks.
        is_used = (design.kept | design.penalized) & (mean_squares > 0)
        is_number = (kinds == NUMBERS) & is_used
        totals = np.maximum(by_action.sum(axis=1, keepdims=True), TINY)
        scales = np.where(is_number, mean_squares, 1.0)
        return cls(np.where(is_used, kinds, -1), scales, by_action / totals)

    @property
    def count(self) -> int:
        return max(INTERCEPT, int(self.kinds.max())) + 1

    @property
    def least_evidence(self) -> float:
        return EVIDENCE + 2 * math.log(max(1, len(np.unique(self.kinds[self.kinds >= 0]))))

    def finding(self, sums: ContrastSums, coefficients: Floats) -> Finding:
        """Return what the scores show of each kind, given the other kinds' coefficients."""
        shares = self.shares
        others = np.maximum(1 - shares, 1e-6)
        sizes = sums.squares / others
        centred = coefficients - (shares * coefficients).sum(axis=1, keepdims=True)
        scores = sums.scores + sizes * centred
        noise = self._noise_by_feature(sums)
        noises = noise * sums.spreads
        overlap = others**2 + np.square(shares).sum(axis=1, keepdims=True) - shares**2
        signals = noise * sizes**2 * overlap / self.scales[:, None]

        found = Finding(np.zeros(self.count), np.zeros(self.count), np.zeros(self.count, bool))
        for kind in np.unique(self.kinds[self.kinds >= 0]):
            own = (self.kinds == kind)[:, None] & (noises > TINY)
            surprises = scores[own] ** 2 / noises[own]
            strengths = signals[own] / noises[own]
            # A feature's scores add up to 0, so together they count as one fewer.
            counts = others[own]
            evidence = np.array(
                [
                    counts @ (surprises * ratios / (1 + ratios) - np.log1p(ratios))
                    for ratios in (variance * strengths for variance in VARIANCES)
                ]
            )
            variance = VARIANCES[evidence >= evidence.max() - 1].max() * own.any()
            found.variances[kind] = variance
            found.evidence[kind] = evidence.max()
            features = np.count_nonzero(own.any(axis=1))
            is_large = LARGE_TABLE <= features <= sums.decisions / DECISIONS_PER_FEATURE
            found.is_open[kind] = is_large and variance >= TELLING_VARIANCE
        return found

    def ridges(self, sums: ContrastSums, variances: Floats) -> Floats:
        """Return each coefficient's: noise over true variance. It is infinite to keep one at 0."""
        own = np.where(self.kinds >= 0, variances[self.kinds], 0.0) / self.scales
        is_free = (own[:, None] > 0) & (sums.squares > TINY)
        ridges = np.full(sums.squares.shape, np.inf)
        np.divide(sums.spreads, sums.squares * own[:, None], out=ridges, where=is_free)
        return ridges

    def _noise_by_feature(self, sums: ContrastSums) -> Floats:
        """Return the variance of the errors that go into each feature's scores, as a column."""
        borrowed = BORROWED_DECISIONS * self.scales
        own = np.maximum(sums.score_squares.sum(axis=1), 0.0)
        overall = sums.error_squares / max(1.0, sums.decisions)
        return np.asarray((own + borrowed * overall) / (sums.spreads.sum(axis=1) + borrowed))[
            :, None
        ]
