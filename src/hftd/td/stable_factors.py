"""The LU factors of an A that is clearly stable. They spare a large system its eigenvectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hftd.types import Floats, Ints

# No whitened direction of a clearly stable system shrinks more slowly than this.
CLEAR_RATE = 1e-6


@dataclass(frozen=True)
class StableFactors:
    """A among the features that are `used`, each times its scale."""

    used: Ints
    scales: Floats
    factors: Any

    @classmethod
    def of(cls, A: Floats, C: Floats) -> "StableFactors | None":
        """Return them if zᵀAz is at least `CLEAR_RATE` times zᵀCz, and no z is without data."""
        from scipy.linalg import lu_factor
        from scipy.linalg.lapack import dpotrf

        used = np.flatnonzero(C.diagonal() > 0)
        scales = C.diagonal()[used] ** -0.5
        largest_variance = (scales * (abs(C[used]) @ np.bincount(used, scales, len(C)))).max()
        scaled = A.take(used, axis=0).take(used, axis=1) * scales * scales[:, None]
        symmetric = scaled + scaled.T
        symmetric[np.diag_indices(len(used))] -= 2 * CLEAR_RATE * largest_variance
        if not np.isfinite(symmetric).all() or dpotrf(symmetric.T, overwrite_a=True)[1]:
            return None
        return cls(used, scales, lu_factor(scaled, check_finite=False))

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """A⁻¹ or A⁻ᵀ times a vector or a matrix. The other features get 0."""
        from scipy.linalg import lu_solve

        scales = self.scales if right.ndim == 1 else self.scales[:, None]
        solution = np.zeros(right.shape)
        scaled = lu_solve(self.factors, scales * right[self.used], transposed, check_finite=False)
        solution[self.used] = scales * scaled
        return solution
