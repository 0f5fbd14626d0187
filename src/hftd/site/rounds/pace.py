"""The queries from which the automatic step size is chosen."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.methods import anchoring
from hftd.protocol.fields import NonNegative, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.site.rounds.memory import SiteMemory
from hftd.site.site import Site
from hftd.types import Floats


@dataclass(frozen=True)
class PaceSums(Part):
    """Σ pᵢ, Σ pᵢKᵢ, and Σ ‖φ‖¹⁶ over the rows, which bounds the longest."""

    weight: NonNegative
    steps: NonNegative
    norms: NonNegative


@dataclass(frozen=True)
class Pace(Query[PaceSums]):
    """Asks how many steps the site takes. With a budget of `seconds`, it times them."""

    seconds: float | None

    def answer(self, site: Site) -> PaceSums:
        trainer = site.trainer
        site.memory = SiteMemory.blank(trainer.likely_steps(self.seconds), trainer.size)
        steps = site.memory.expected_steps
        return PaceSums(trainer.weight, trainer.weight * steps, trainer.norm_sum)


@dataclass(frozen=True)
class GainSums(Part):
    """Σ pᵢ, and Σ pᵢ times the site's `gains_per_round`, as real and imaginary parts."""

    weight: NonNegative
    gains: Annotated[Floats, Shape(2, None, "coordinates")]


@dataclass(frozen=True)
class Gains(Query[GainSums]):
    """How far a round of anchored steps would get, at each effective step that may be chosen."""

    eigenvalues: Annotated[Floats, Shape(2, "coordinates")]
    mean_steps: float
    seconds: float | None

    @property
    def effective_steps(self) -> Floats:
        return anchoring.effective_steps_to_try(self.mean_steps, self.eigenvalues.shape[1])

    def answer(self, site: Site) -> GainSums:
        trainer = site.trainer
        if self.seconds and site.memory:
            steps = site.memory.expected_steps
        else:
            steps = trainer.likely_steps(self.seconds)
        eigenvalues = self.eigenvalues[0] + 1j * self.eigenvalues[1]
        gains = anchoring.gains_per_round(
            self.effective_steps, eigenvalues, steps / self.mean_steps
        )
        return GainSums(trainer.weight, trainer.weight * np.stack([gains.real, gains.imag]))

    def fault_in(self, part: GainSums) -> str | None:
        complete = part.weight > 0 and part.gains.shape[1] == len(self.effective_steps)
        return None if complete else "'gains' has the wrong shape or type"
