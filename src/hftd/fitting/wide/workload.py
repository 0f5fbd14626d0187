"""How many local steps a site takes in an exchange of a wide fit."""

import math
from dataclasses import dataclass

from hftd.fitting.options import FitOptions
from hftd.protocol.fields import Count

# Local steps carry news along an episode, which products do one step at a time. So they pay where
# a value looks far ahead.
STEPS_AHEAD_PER_PASS = 16
MOST_PASSES = 4
MOST_PASSES_WITH_A_BUDGET = 16


@dataclass(frozen=True)
class Workload:
    """So many `passes` over the rows, or else `steps`, or as many as `seconds` allow."""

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
        return cls(passes, options.local_steps, seconds)

    @property
    def looks_far_ahead(self) -> bool:
        return self.passes > 1

    def steps_at(self, rows: int) -> int:
        """The most that a site with so many rows takes."""
        return self.steps or rows * (MOST_PASSES_WITH_A_BUDGET if self.seconds else self.passes)

    def likely_passes(self, rows: int) -> float:
        """At least 1, since a step on a feature is never larger than one pass calls for."""
        return max(1.0, self.steps / max(1, rows)) if self.steps else self.passes
