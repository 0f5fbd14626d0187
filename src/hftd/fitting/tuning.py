"""The basis that a fit trains in, and what its automatic step needs to know of the sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from hftd.fitting.local_training import NORM_POWER
from hftd.fitting.memory import Memory
from hftd.fitting.pooling import Pooled
from hftd.fitting.site import Site
from hftd.methods import anchoring
from hftd.protocol.fields import NonNegative, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.protocol.sites import Sites
from hftd.td.features import from_basis
from hftd.types import Floats

# αK̄‖C‖ for sparse features, whose steps cannot be whitened.
SPARSE_STEP_SHARE = 0.5


@dataclass(frozen=True)
class PaceSums(Part):
    """Σ pᵢ, Σ pᵢKᵢ, and Σ ‖φ‖¹⁶ over the rows, which bounds the longest."""

    weight: NonNegative
    steps: NonNegative
    norms: NonNegative


@dataclass(frozen=True)
class Pace(Query[PaceSums]):
    """With a time budget of `seconds`, a site times its steps and remembers how many fit."""

    seconds: float | None

    def answer(self, site: Site) -> PaceSums:
        trainer = site.trainer
        site.memory = Memory.blank(trainer.likely_steps(self.seconds), trainer.size)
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


@dataclass(frozen=True)
class Tuning:
    """Dense features are whitened. Sparse ones would fill in, so the server whitens its move.

    A resumed fit has `earlier_basis`, since another processor may choose other eigenvectors.
    """

    pooled: Pooled
    earlier_basis: Floats | None = None

    @cached_property
    def basis(self) -> Floats:
        if self.earlier_basis is not None:
            return self.earlier_basis
        kept = self.pooled.design.kept
        if not self.pooled.options.automatic_step:
            return kept.astype(float)
        if self.pooled.design.sparse:
            return np.asarray(kept / np.sqrt(np.where(kept, self.pooled.system.mean_squares, 1)))
        return self.pooled.system.basis

    def preconditioned(self, move: Floats) -> Floats:
        """For sparse features, C⁻¹ times the move, scaled to make up for their short steps."""
        if not (self.pooled.options.automatic_step and self.pooled.design.sparse):
            return move
        scales = np.where(self.basis > 0, self.basis, 1)
        whitening = self.pooled.system.basis
        whitened = whitening @ (whitening.T @ (move / scales)) / scales
        return np.asarray(whitened / self._sparse_effective_step)

    def ridge_pull(self, theta: Floats) -> Floats | None:
        """−ρθ, in the basis."""
        ridge = self.pooled.system.ridge
        if ridge is None:
            return None
        return -from_basis(ridge * from_basis(theta, self.basis), self.basis.T)

    def damped_by_ridge(self, move: Floats, effective_step: float) -> Floats:
        """Local steps feel the ridge only as it was at θ, so a long round would overshoot."""
        ridge = self.pooled.system.ridge
        if ridge is None or self.basis.ndim == 1:
            return move
        curvature = self.basis.T @ (ridge[:, None] * self.basis)
        return np.linalg.solve(np.eye(len(move)) + effective_step * curvature, move)

    def pace(self, sites: Sites, names: list[str], seconds: float | None) -> tuple[float, float]:
        """K̄, and a bound on ‖φ‖² that is 0 if single steps need none."""
        options = self.pooled.options
        # An anchored step damps a long row by itself.
        needs_norms = options.automatic_step and not options.algorithm.tracks
        mean_steps = options.local_steps or self.pooled.mean_transitions
        if not (needs_norms or seconds):
            return mean_steps, 0.0
        sums = sites.total(dict.fromkeys(names, Pace(seconds))).sum
        if seconds:
            mean_steps = max(1.0, sums.steps / (sums.weight or 1.0))
        return mean_steps, sums.norms ** (1 / NORM_POWER) if needs_norms else 0.0

    def effective_step(
        self, sites: Sites, names: list[str], mean_steps: float, seconds: float | None
    ) -> float:
        """The αK̄ that the automatic step aims at."""
        options = self.pooled.options
        if options.automatic_step and self.pooled.design.sparse:
            return self._sparse_effective_step
        if not (options.automatic_step and options.algorithm.tracks):
            return 1.0
        eigenvalues = self.pooled.system.eigenvalues
        query = Gains(np.stack([eigenvalues.real, eigenvalues.imag]), mean_steps, seconds)
        sums = sites.total(dict.fromkeys(names, query)).sum
        mean_gains = (sums.gains[0] + 1j * sums.gains[1]) / sums.weight
        return anchoring.fastest_effective_step(query.effective_steps, eigenvalues, mean_gains)

    @cached_property
    def _sparse_effective_step(self) -> float:
        return SPARSE_STEP_SHARE / self.pooled.system.largest_variance(self.basis)
