"""How hard an iterative solve tries, and how many local steps a site takes for it."""

import math
from dataclasses import dataclass

from hftd.options.fit import FitOptions
from hftd.protocol.fields import Count
from hftd.site.problem import Accuracy
from hftd.td.wide_solver import Effort

# Each tolerance is on an estimate of the gap that is seldom too low.
DEFAULT_TOLERANCE = 1e-3
# A model that runs out of rounds this close to the solution is an answer all the same.
NEAR_ENOUGH = DEFAULT_TOLERANCE
# A variance or a squared error changes far less than the solution behind it.
SENSITIVITY_TOLERANCE = 0.025
COMPARISON_TOLERANCE = 0.02
# The replicates' own noise is larger than what this leaves.
REPLICATE_TOLERANCE = 0.4
# A mean over episodes hardly feels the slow details, which keep the residual up.
SENSITIVITY_FALL = 1.5
# A tolerance below the default tightens those of the intervals too, by up to this factor.
LARGEST_TIGHTENING = 30

MOST_INTERVAL_EXCHANGES = 300
MOST_COMPARISON_EXCHANGES = 100
MODEL_WINDOW = 48
SHORT_WINDOW = 4
LONG_WINDOW = 12

# Local steps carry news along an episode, which products do one step at a time. So they pay where
# a value looks far ahead.
FEWEST_STEPS_AHEAD = 5
STEPS_AHEAD_PER_PASS = 16
MOST_PASSES = 4
MOST_PASSES_WITH_A_BUDGET = 16


@dataclass(frozen=True)
class Workload:
    """A site's local steps in one exchange: `passes` over its rows, `steps`, or `seconds`."""

    passes: Count
    steps: Count | None = None
    seconds: float | None = None
    round_number: Count = 0

    @classmethod
    def of(
        cls, options: FitOptions, transitions: int, episodes: int, seconds: float | None = None
    ) -> "Workload":
        steps_ahead = 1 / (episodes / max(1, transitions) + 1 - options.gamma or 1.0)
        passes = min(MOST_PASSES, math.ceil(steps_ahead / STEPS_AHEAD_PER_PASS))
        if steps_ahead < FEWEST_STEPS_AHEAD and not seconds:
            passes = 0
        return cls(passes, options.local_steps, seconds)

    def steps_at(self, rows: int) -> int:
        """Return the most steps that a site with so many rows takes."""
        return self.steps or rows * (MOST_PASSES_WITH_A_BUDGET if self.seconds else self.passes)

    def likely_passes(self, rows: int) -> float:
        """Return the passes to size the steps for. No step is larger than one pass calls for."""
        return max(1.0, self.steps / max(1, rows)) if self.steps else self.passes


def effort_for(accuracy: Accuracy, options: FitOptions, workload: Workload) -> Effort:
    """Return when to stop, and what to spend on each exchange."""
    tolerance = DEFAULT_TOLERANCE if options.tolerance is None else options.tolerance
    if accuracy is Accuracy.MODEL:
        takes_steps = bool(workload.passes or workload.steps or workload.seconds)
        return Effort(tolerance, options.rounds, MODEL_WINDOW, takes_steps, confirms=True)

    # With many right-hand sides, local steps and a long window are costly. Short episodes need
    # neither.
    looks_far_ahead = workload.passes > 1
    window = LONG_WINDOW if looks_far_ahead else SHORT_WINDOW
    if accuracy is Accuracy.COMPARISON:
        return Effort(COMPARISON_TOLERANCE, MOST_COMPARISON_EXCHANGES, window, looks_far_ahead)

    factor = min(1.0, max(tolerance / DEFAULT_TOLERANCE, 1 / LARGEST_TIGHTENING))
    if accuracy is Accuracy.REPLICATE:
        tolerance = factor * REPLICATE_TOLERANCE
        return Effort(tolerance, MOST_INTERVAL_EXCHANGES, window, looks_far_ahead)
    tolerance = factor * SENSITIVITY_TOLERANCE
    return Effort(tolerance, MOST_INTERVAL_EXCHANGES, window, looks_far_ahead, SENSITIVITY_FALL)
