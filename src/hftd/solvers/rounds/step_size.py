"""The basis that a fit trains in, and what its automatic step needs to know of the sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.methods import anchoring
from hftd.site.rounds.local_steps import NORM_POWER
from hftd.site.rounds.pace import Gains, Pace
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Coordinator
from hftd.td.features import from_basis
from hftd.types import Floats

# αK̄‖C‖ for sparse features, whose steps cannot be whitened.
SPARSE_STEP_SHARE = 0.5


@dataclass(frozen=True)
class StepSizing:
    """Dense features are whitened. Sparse ones would fill in, so the server whitens its move.

    A resumed fit has `earlier_basis`, since another processor may choose other eigenvectors.
    """

    coordinator: Coordinator
    equations: Equations
    earlier_basis: Floats | None = None

    @cached_property
    def basis(self) -> Floats:
        if self.earlier_basis is not None:
            return self.earlier_basis
        kept = self.equations.design.kept
        if not self.coordinator.options.automatic_step:
            return kept.astype(float)
        if self.equations.design.sparse:
            return np.asarray(kept / np.sqrt(np.where(kept, self.equations.system.mean_squares, 1)))
        return self.equations.system.basis

    def preconditioned(self, move: Floats) -> Floats:
        """Return C⁻¹ times the move, scaled for the short steps of sparse features."""
        if not (self.coordinator.options.automatic_step and self.equations.design.sparse):
            return move
        scales = np.where(self.basis > 0, self.basis, 1)
        whitening = self.equations.system.basis
        whitened = whitening @ (whitening.T @ (move / scales)) / scales
        return np.asarray(whitened / self._sparse_effective_step)

    def ridge_pull(self, theta: Floats) -> Floats | None:
        """−ρθ, in the basis."""
        ridge = self.equations.system.ridge
        if ridge is None:
            return None
        return -from_basis(ridge * from_basis(theta, self.basis), self.basis.T)

    def damped_by_ridge(self, move: Floats, effective_step: float) -> Floats:
        """Local steps feel the ridge only as it was at θ, so a long round would overshoot."""
        ridge = self.equations.system.ridge
        if ridge is None or self.basis.ndim == 1:
            return move
        curvature = self.basis.T @ (ridge[:, None] * self.basis)
        return np.linalg.solve(np.eye(len(move)) + effective_step * curvature, move)

    def pace(self, names: list[str]) -> tuple[float, float]:
        """K̄, and a bound on ‖φ‖² that is 0 if single steps need none."""
        options = self.coordinator.options
        seconds = self.coordinator.time_budget
        # An anchored step damps a long row by itself.
        needs_norms = options.automatic_step and not options.algorithm.tracks
        moments = self.coordinator.moments
        mean_steps = options.local_steps or moments.weighted_transitions / moments.td.weight
        if not (needs_norms or seconds):
            return mean_steps, 0.0
        sums = self.coordinator.sites.ask_each(dict.fromkeys(names, Pace(seconds))).total(Pace)
        if seconds:
            mean_steps = max(1.0, sums.steps / (sums.weight or 1.0))
        return mean_steps, sums.norms ** (1 / NORM_POWER) if needs_norms else 0.0

    def effective_step(self, names: list[str], mean_steps: float) -> float:
        """The αK̄ that the automatic step aims at."""
        options = self.coordinator.options
        if options.automatic_step and self.equations.design.sparse:
            return self._sparse_effective_step
        if not (options.automatic_step and options.algorithm.tracks):
            return 1.0
        eigenvalues = self.equations.system.eigenvalues
        query = Gains(
            np.stack([eigenvalues.real, eigenvalues.imag]), mean_steps, self.coordinator.time_budget
        )
        sums = self.coordinator.sites.ask_each(dict.fromkeys(names, query)).total(Gains)
        mean_gains = (sums.gains[0] + 1j * sums.gains[1]) / sums.weight
        return anchoring.fastest_effective_step(query.effective_steps, eigenvalues, mean_gains)

    @cached_property
    def _sparse_effective_step(self) -> float:
        return SPARSE_STEP_SHARE / self.equations.system.largest_variance(self.basis)
