"""`Learner`: one rule on its way, from all episodes or from all but one fold of them."""

from dataclasses import replace

import numpy as np

from hftd.inference.learning.shrinkage import INTERCEPT, Shrinkage
from hftd.site.learning.advantages import BonusSums, ContrastSums
from hftd.site.learning.decisions import Draft
from hftd.solvers.equations import Equations
from hftd.types import Floats

# A departure must gain this share of what the average one does. Less is what noise leaves.
LEAST_SHARE_OF_MEAN_GAIN = 0.1
# The values have settled once a sweep would move them by this share of what the rule adds.
SETTLED = 0.05
FEWEST_SWEEPS = 3
REMEMBERED_SWEEPS = 4
# Relative to the values' size, smaller errors are rounding.
ROUNDING = 1e-7


class Learner:
    """It decides from its own sums alone, so nothing of its fold gets into its rule.

    Attributes:
        draft: The rule and its values so far.
        equations: Those of the logged policy, on its episodes.
        finished: Whether further sweeps would change little.
    """

    def __init__(self, draft: Draft, equations: Equations, shrinkage: Shrinkage) -> None:
        self.draft = draft
        self.equations = equations
        self.finished = False
        self._shrinkage = shrinkage
        self._logged = draft.theta
        self._is_shown = np.zeros(shrinkage.count, bool)
        self._tried: list[Floats] = []
        self._moves: list[Floats] = []

    def ridges(self, sums: ContrastSums) -> Floats:
        """Return those of this sweep. A kind of feature that has once shown an effect stays in."""
        rounding = ROUNDING**2 * float(self.equations.sums.mean_squares @ self._logged**2)
        sums = replace(sums, error_squares=max(sums.error_squares, rounding * sums.decisions))
        finding = self._shrinkage.finding(sums, self.draft.rule.coefficients)
        self._is_shown |= (finding.evidence > self._shrinkage.least_evidence) | finding.is_open
        self.finished = not self._is_shown.any()
        variances = finding.variances * self._is_shown
        if not self.finished:
            # What all levels share is not to be shrunk in each of them.
            variances[INTERCEPT] = finding.variances[INTERCEPT]
        return self._shrinkage.ridges(sums, variances)

    def take(self, coefficients: Floats) -> None:
        self.draft = replace(self.draft, rule=replace(self.draft.rule, coefficients=coefficients))

    def improve(self, bonuses: BonusSums, added: Floats) -> None:
        """Move the values towards the logged ones plus those that the rule's gains have `added`.

        That overshoots where the rule changes how long episodes last, so Anderson's method mixes
        the last few sweeps.
        """
        theta = self.draft.theta
        self._tried.append(theta)
        self._moves.append(self._logged + added - theta)
        tried = np.array(self._tried[-REMEMBERED_SWEEPS:])
        moves = np.array(self._moves[-REMEMBERED_SWEEPS:])
        sizes = np.sqrt(self.equations.sums.mean_squares)
        changes = np.diff(moves, axis=0)
        mix = np.linalg.lstsq((changes * sizes).T, moves[-1] * sizes, rcond=1e-3)[0]
        theta = theta + moves[-1] - mix @ (np.diff(tried, axis=0) + changes)

        is_settled = np.linalg.norm(moves[-1] * sizes) <= SETTLED * np.linalg.norm(added * sizes)
        self.finished = bool(is_settled) and len(self._tried) >= FEWEST_SWEEPS
        mean_gain = max(0.0, bonuses.gains) / max(1.0, bonuses.departures)
        rule = replace(self.draft.rule, least_gain=LEAST_SHARE_OF_MEAN_GAIN * mean_gain)
        self.draft = replace(self.draft, rule=rule, theta=theta)
