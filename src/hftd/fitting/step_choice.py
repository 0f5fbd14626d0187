"""The basis and the step size of a fit, from the pooled sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.core.types import Floats
from hftd.fitting.pooling import Pooled

REACHES = np.geomspace(0.5, 64, 43)
SPARSE_REACH = 0.5


@dataclass(frozen=True)
class StepChoice:
    """Dense features are whitened. Sparse ones would fill in, so the server whitens its move.

    A resumed fit has `earlier_basis`, since another processor may choose other eigenvectors.
    """

    pooled: Pooled
    sparse: bool
    automatic: bool
    earlier_basis: Floats | None = None

    @cached_property
    def basis(self) -> Floats:
        if self.earlier_basis is not None:
            return self.earlier_basis
        kept = self.pooled.kept
        if not self.automatic:
            return kept.astype(float)
        return (
            kept / np.sqrt(np.where(kept, np.diag(self.pooled.sums.C), 1))
            if self.sparse
            else self.pooled.basis
        )

    @cached_property
    def preconditioner(self) -> Floats | None:
        """C⁻¹ in the training basis, scaled to make up for the short local reach."""
        if not (self.automatic and self.sparse):
            return None
        whitener = self.pooled.basis / np.where(self.basis > 0, self.basis, 1)[:, None]
        return whitener @ whitener.T / self._sparse_reach

    @cached_property
    def _sparse_reach(self) -> float:
        scaled = self.pooled.sums.C * np.outer(self.basis, self.basis)
        return SPARSE_REACH / float(np.linalg.eigvalsh(scaled)[-1])

    def reach(self, weights: Floats, steps: Floats, anchored: bool) -> float:
        """αK̄. Anchored steps have no noise to fear, and take the one that converges fastest.

        A site with x = αKᵢμ covers 1 − e⁻ˣ of the way along an eigenvalue μ, and its correction
        then closes (1 − e⁻ˣ)/x of its gap in a round. The slower of the two sets the pace.
        """
        if self.sparse:
            return self._sparse_reach
        if not anchored:
            return 1.0
        mean_steps, eigenvalues = weights @ steps, self.pooled.eigenvalues
        shares = steps / mean_steps

        def contraction(reach: float) -> float:
            x = reach * np.outer(shares, eigenvalues)
            covered = -np.expm1(-x)
            server = np.abs(1 - weights / shares @ covered).max()
            return float(max(server, np.abs(1 - weights @ (covered / x)).max()))

        # Beyond this, single rows would overshoot and be damped.
        largest = max(1.0, float(mean_steps) / (2 * len(eigenvalues)))
        return float(min((reach for reach in REACHES if reach <= largest), key=contraction))
