"""The automatic step size, for simulations and fits alike.

Two bounds keep a round stable. α‖φ‖² ≤ 1 stops a single step from overshooting. A bound on the
effective step αK̄ stops the server from overshooting, however unequal the local steps are. The
step is held until the slowest direction has shrunk by e⁻⁴ and then falls as 1/t, which removes
every bias of order α faster than the noise falls.
"""

import math
from dataclasses import dataclass

import numpy as np

from hftd.methods.records import Value

TIME_CONSTANTS_HELD = 4.0
SHORTEST_HOLD = 20.0
MOST_BACK_OFFS = 12


def step_size_at(first: Value, hold: Value, round_index: Value) -> Value:
    """α in a round: constant for `hold` rounds, then falling as 1/t."""
    return first * np.minimum(1.0, hold / (round_index + 1))


@dataclass(frozen=True)
class StepSizes:
    """α is `first` for `hold` rounds, and then falls as 1/t."""

    first: float
    hold: float = math.inf

    def at(self, round_index: int) -> float:
        return float(step_size_at(self.first, self.hold, round_index))

    def backed_off(self, times: int) -> "StepSizes":
        """Each time half the step, held twice as long, so that late rounds keep their step."""
        return StepSizes(self.first / 2**times, self.hold * 2**times)


@dataclass(frozen=True)
class Conditioning:
    """What the automatic step needs to know of the features that training runs on.

    Attributes:
        longest_row: A bound on ‖φ‖².
        mean_steps: K̄ = Σ pᵢKᵢ.
        curvature: The inverse of the largest effective step αK̄. For plain steps it is ‖C‖.
        slowest_rate: The least real part of an eigenvalue of A, or 0 if that is not known.
    """

    longest_row: float
    mean_steps: float
    curvature: float
    slowest_rate: float

    @property
    def largest_step(self) -> float:
        return 1 / max(self.longest_row, self.mean_steps * self.curvature)

    @property
    def rate_per_round(self) -> float:
        """How much of the slowest direction a round removes at the largest step."""
        return self.largest_step * self.mean_steps * self.slowest_rate

    def step_sizes(
        self,
        least_hold: float = 0.0,
        most_hold: float = math.inf,
        time_constants: float = TIME_CONSTANTS_HELD,
    ) -> StepSizes:
        rate = self.rate_per_round
        hold = time_constants / rate if rate > 0 else math.inf
        return StepSizes(self.largest_step, min(max(hold, least_hold), most_hold))
