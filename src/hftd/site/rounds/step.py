"""The query of a round: take local steps, and report the direction."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd.methods import direct
from hftd.protocol.fields import Count, NonNegative
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.site.rounds.memory import Acknowledgement, SiteMemory
from hftd.site.setup import PerCoordinate
from hftd.site.site import Site
from hftd.types import Floats

# Under a time budget, a site that is suddenly much faster would make the server overshoot.
LARGEST_SPEED_UP = 1.5


@dataclass(frozen=True)
class RoundSums(Part):
    """A round's sums.

    Attributes:
        direction: Σ pᵢdᵢ, with weights that do not yet add up to 1.
        weight: Σ pᵢ.
        divisor: Σ pᵢnᵢ.
        mean_steps: Σ pᵢ times the site's running mean of local steps.
        steps: The local steps taken.
        diverged: The sites whose steps overflowed.
        forgetful: The sites that have lost their memory, and begun a new one.
    """

    direction: PerCoordinate
    weight: NonNegative = 0.0
    divisor: NonNegative = 0.0
    mean_steps: NonNegative = 0.0
    steps: Count = 0
    diverged: Count = 0
    forgetful: Count = 0


@dataclass(frozen=True)
class Step(Query[RoundSums]):
    """One exchange of a round, for one site.

    Attributes:
        round_number: Counts from 1.
        seconds: The time budget, if there is one.
        most_weighted_steps: No site's pᵢKᵢ can be above this. A time budget has no such bound.
        probing: Whether to take one uncorrected step, and remember nothing of it.
        mean_probe: d̄ of this round's probe, if there was one.
        ridge_pull: −ρθ, which each local step adds to its direction.
    """

    round_number: Count
    theta: PerCoordinate
    step_size: float
    acknowledged: Acknowledgement
    seconds: float | None
    most_weighted_steps: float | None
    probing: bool = False
    mean_probe: PerCoordinate | None = None
    ridge_pull: PerCoordinate | None = None

    def answer(self, site: Site) -> RoundSums:
        acknowledged = self.acknowledged
        memory = site.memory and site.memory.caught_up(
            acknowledged, site.all_rows.options.algorithm
        )
        forgetful = memory is None and acknowledged.counted_round > 0
        if memory is None:
            blank = SiteMemory.blank(site.trainer.likely_steps(self.seconds), len(self.theta))
            memory = replace(
                blank, counted_round=acknowledged.counted_round, resets=acknowledged.resets
            )
        site.memory = memory
        with np.errstate(all="ignore"):
            update = self._probe(site, memory) if self.probing else self._step(site, memory)
        if not np.isfinite(update.direction).all():
            update = RoundSums(np.zeros(len(self.theta)), diverged=1)
        return replace(update, forgetful=int(forgetful))

    def fault_in(self, part: RoundSums) -> str | None:
        weighted_steps = max(part.weight * part.steps, part.divisor, part.mean_steps)
        within_bound = weighted_steps <= (self.most_weighted_steps or math.inf)
        if part.diverged or (part.weight and part.steps and within_bound):
            return None
        return f"it counts {part.steps} local steps, which cannot be"

    def _probe(self, site: Site, memory: SiteMemory) -> RoundSums:
        weight = site.trainer.weight
        return RoundSums(
            weight * self._first_direction(site, memory), weight, divisor=weight, steps=1
        )

    def _first_direction(self, site: Site, memory: SiteMemory) -> Floats:
        uncorrected = np.zeros(len(self.theta))
        taken = memory.steps_taken
        change, _ = site.trainer.change(self.theta, uncorrected, self.step_size, 1, taken)
        return direct.message(
            site.all_rows.options.algorithm.probe, change, self.step_size, 1, 1, 1
        )[0]

    def _step(self, site: Site, memory: SiteMemory) -> RoundSums:
        method = site.all_rows.options.algorithm
        correction = memory.correction
        if self.mean_probe is not None:
            sent = self._first_direction(site, memory)
            correction = direct.corrected(method.probe, correction, 1, sent, self.mean_probe)
        if self.ridge_pull is not None:
            correction = correction + self.ridge_pull
        most = site.trainer.planned_steps
        if self.seconds:
            most = math.ceil(LARGEST_SPEED_UP * memory.expected_steps)
        change, steps = site.trainer.change(
            self.theta, correction, self.step_size, most, memory.steps_taken, self.seconds
        )
        total_steps = memory.steps_taken + steps
        rounds_joined = memory.rounds_joined + 1
        direction, divisor = direct.message(
            method, change, self.step_size, steps, total_steps, rounds_joined
        )
        if np.isfinite(direction).all():
            site.memory = memory.with_pending(self.round_number, direction, steps)
        weight = site.trainer.weight
        return RoundSums(
            direction=weight * direction,
            weight=weight,
            divisor=weight * divisor,
            mean_steps=weight * total_steps / rounds_joined,
            steps=steps,
        )
