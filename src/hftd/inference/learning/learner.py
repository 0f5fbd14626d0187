"""`Learner`: one rule on its way, from all episodes or from all but one fold of them.

Under a given rule, values and advantages each follow linearly from the other. Sweeps go back and
forth between them until they agree, and only then is the rule improved. To improve it in every
sweep would go round in circles wherever a rule changes how long episodes last.
"""

from dataclasses import replace

import numpy as np

from hftd.inference.learning.mixing import Metric, Mixer
from hftd.inference.learning.shrinkage import INTERCEPT, Shrinkage
from hftd.site.learning.advantages import BonusSums, ContrastSums
from hftd.site.learning.decisions import Draft
from hftd.solvers.equations import Equations
from hftd.types import Floats

# A departure must gain this share of what the average one does. Less is what noise leaves.
LEAST_SHARE_OF_MEAN_GAIN = 0.1
# Shares of what the rule adds to the values: the move at which a rule counts as evaluated, and
# the further gain for which it is still improved.
SETTLED = 0.1
WORTH_IMPROVING = 0.02
FEWEST_IMPROVEMENTS = 3
MOST_IMPROVEMENTS = 10
# Relative to the values' size, smaller errors are rounding.
ROUNDING = 1e-7


class Learner:
    """It decides from its own sums alone, so nothing of its fold gets into its rule.

    Attributes:
        draft: What the next sweep sets out from.
        best: The draft whose rule improves on the last one that was evaluated.
        equations: Those of the logged policy, on its episodes.
        finished: Whether further sweeps would change little.
    """

    def __init__(
        self, draft: Draft, equations: Equations, shrinkage: Shrinkage, metric: Metric
    ) -> None:
        self.draft = self.best = draft
        self.equations = equations
        self.finished = False
        self._shrinkage = shrinkage
        self._logged = draft.theta
        self._is_shown = np.zeros(shrinkage.count, bool)
        self._improvements = 0
        self._mixer = Mixer(metric)

    def ridges(self, sums: ContrastSums) -> Floats:
        """Return those of this sweep. They stay as they are while one rule is evaluated."""
        self._latest = (sums, self.draft.rule.coefficients)
        if not self._improvements:
            self._choose_ridges()
            self.finished = not self._is_shown.any()
        return self._ridges

    def take(self, coefficients: Floats) -> None:
        """Take those that this sweep's regression has given."""
        self._point = np.column_stack([self.draft.theta, self.draft.rule.coefficients])
        self.draft = replace(self.draft, rule=replace(self.draft.rule, coefficients=coefficients))

    def end_sweep(self, bonuses: BonusSums, added: Floats) -> None:
        """`added` has what the evaluated rule, and the improved one, add to the logged values."""
        evaluated, improved = added.T
        coefficients = self.draft.rule.coefficients
        metric = self._mixer.metric
        move = np.column_stack([self._logged + evaluated, coefficients]) - self._point
        so_far = metric.size(np.column_stack([self.draft.theta - self._logged, coefficients]))
        if self._improvements and metric.size(move) > SETTLED * so_far:
            point = self._mixer.next_point(self._point, move)
            rule = replace(self.draft.rule, coefficients=point[:, 1:])
            self.draft = replace(self.draft, rule=rule, theta=point[:, 0])
            return

        self._improvements += 1
        further = metric.size(np.column_stack([improved - evaluated, 0 * coefficients]))
        is_slight = further <= WORTH_IMPROVING * so_far
        enough = FEWEST_IMPROVEMENTS if is_slight else MOST_IMPROVEMENTS
        self.finished = self._improvements >= enough
        mean_gain = max(0.0, bonuses.gains) / max(1.0, bonuses.departures)
        rule = replace(self.draft.rule, least_gain=LEAST_SHARE_OF_MEAN_GAIN * mean_gain)
        self.best = replace(self.draft, rule=rule)
        # The least gain waits for the end, or else what one state gains would hide the next.
        self.draft = replace(self.draft, followed=self.draft.rule, theta=self._logged + improved)
        self._mixer = Mixer(metric)
        self._choose_ridges()

    def _choose_ridges(self) -> None:
        """A kind of feature that has once shown an effect stays in."""
        sums, coefficients = self._latest
        rounding = ROUNDING**2 * float(self.equations.sums.mean_squares @ self._logged**2)
        sums = replace(sums, error_squares=max(sums.error_squares, rounding * sums.decisions))
        finding = self._shrinkage.finding(sums, coefficients)
        self._is_shown |= (finding.evidence > self._shrinkage.least_evidence) | finding.is_open
        variances = finding.variances * self._is_shown
        # What all levels share is not to be shrunk in each of them.
        variances[INTERCEPT] = finding.variances[INTERCEPT] * self._is_shown.any()
        self._ridges = self._shrinkage.ridges(sums, variances)
