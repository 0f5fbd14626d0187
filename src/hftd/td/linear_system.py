"""The linear system whose solution TD converges to.

    A = E φ(φ − γφ′)ᵀ      b = E φr      C = E φφᵀ      θ* = A⁻¹b

If features are redundant or never active, everything is solved on the range of C, which gives
the solution of least norm.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hftd.td.stable_factors import CLEAR_RATE, StableFactors
from hftd.types import Bools, Floats

RANK_TOLERANCE = 1e-12
# The share of a feature's variance that others may leave unexplained, for it to repeat them.
REDUNDANT = 1e-11
LARGEST_EXACT_SPECTRUM = 300
NEARLY_ZERO = 1e-9


@dataclass(frozen=True)
class LinearSystem:
    """Aθ = b, held as matrices. Coefficients of features that are not `kept` stay 0.

    A `ridge` is already part of A. It also settles the directions in which C is singular.
    """

    A: Floats
    b: Floats
    C: Floats
    kept: Bools | None = None
    ridge: Floats | None = None

    def apply(self, theta: Floats) -> Floats:
        """Aθ."""
        return self.A @ theta

    def residual(self, theta: Floats) -> Floats:
        """b − Aθ, the mean TD direction."""
        return self.b - self.apply(theta)

    def solve(self, right: Floats) -> Floats:
        """A⁻¹ times a vector or a matrix. A must be regular on the directions with data."""
        return self._factors.solve(right) if self._factors else self._inverse @ right

    def solve_transposed(self, right: Floats) -> Floats:
        """A⁻ᵀ times a vector or a matrix."""
        return self._factors.solve(right, True) if self._factors else self._inverse.T @ right

    @cached_property
    def solution(self) -> Floats:
        """θ*. It is defined for a singular A too."""
        if self._factors:
            return self.solve(self.b)
        whitened = np.linalg.lstsq(self.whitened_A, self.basis.T @ self.b, rcond=RANK_TOLERANCE)[0]
        return np.asarray(self.basis @ whitened)

    @property
    def mean_squares(self) -> Floats:
        """E φⱼ² of each feature."""
        return np.diag(self.C)

    @cached_property
    def basis(self) -> Floats:
        """Whitens the kept features."""
        return whitening(self._metric)

    @property
    def value_root(self) -> Floats:
        """A root of C(C + ρ)⁺C. Times it, a model is as long as its values are large."""
        from scipy.linalg import cholesky, solve_triangular

        if not self._factors:
            return self.C @ self.basis
        used = self._factors.used
        root = cholesky(self._metric[np.ix_(used, used)], lower=True, check_finite=False)
        return np.asarray(solve_triangular(root, self.C[used], lower=True, check_finite=False).T)

    @cached_property
    def whitened_A(self) -> Floats:
        return self.basis.T @ self.A @ self.basis

    @cached_property
    def eigenvalues(self) -> NDArray[Any]:
        """The eigenvalues of the whitened A.

        For a large A, positive bounds on their real parts will do.
        """
        if len(self.whitened_A) > LARGEST_EXACT_SPECTRUM:
            symmetric = np.linalg.eigvalsh(self.whitened_A + self.whitened_A.T) / 2
            if symmetric[0] > NEARLY_ZERO:
                return symmetric
        return np.linalg.eigvals(self.whitened_A)

    @property
    def slowest_rate(self) -> float:
        """How fast the slowest whitened direction shrinks. TD is stable if this is positive."""
        return float(self.eigenvalues.real.min())

    @property
    def least_rate(self) -> float:
        """The same, or only a bound on it if that shows that TD is clearly stable."""
        return CLEAR_RATE if self._factors else self.slowest_rate

    @property
    def is_singular(self) -> bool:
        return not self._factors and bool(abs(self.eigenvalues).min() < RANK_TOLERANCE)

    @property
    def never_ending(self) -> Bools:
        """The features that no transition leaves for good, not even by a discount."""
        without_ridge = self.A.diagonal() - (0.0 if self.ridge is None else self.ridge)
        return np.asarray(without_ridge <= NEARLY_ZERO * self.mean_squares)

    def value_norm(self, theta: Floats) -> float:
        """The root mean square of a model's values."""
        with np.errstate(all="ignore"):
            return float(np.sqrt(abs(theta @ self.C @ theta)))

    def gap(self, theta: Floats) -> float:
        """How far a model's values are from the solution's, relative to those."""
        return self.value_norm(theta - self.solution) / (self.value_norm(self.solution) or 1.0)

    def largest_variance(self, scales: Floats) -> float:
        """‖C‖ of the features times these factors."""
        return float(np.linalg.eigvalsh(self.C * np.outer(scales, scales))[-1])

    def keeping(self, kept: Bools) -> "LinearSystem":
        return replace(self, kept=kept)

    def whitened_like(self, other: "LinearSystem") -> "LinearSystem":
        """Return it with the C and basis of a system that has the same features and ridge."""
        system = replace(self, C=other.C)
        if "basis" in vars(other):
            vars(system)["basis"] = other.basis
        return system

    def with_ridge(self, ridge: Floats) -> "LinearSystem":
        """(A + diag ρ)θ = b."""
        return replace(self, A=self.A + np.diag(ridge), ridge=ridge) if ridge.any() else self

    def transformed(self, basis: Floats) -> "LinearSystem":
        """The system of the features Φ·basis. A vector stands for a diagonal basis."""
        if basis.ndim == 2:
            return LinearSystem(
                basis.T @ self.A @ basis, basis.T @ self.b, basis.T @ self.C @ basis
            )
        factors = np.outer(basis, basis)
        return LinearSystem(self.A * factors, basis * self.b, self.C * factors)

    def redundant_features(self, order: Iterable[int]) -> list[int]:
        """The features with data that those before them in `order` explain in full."""
        has_data = self.mean_squares > 0
        scale = np.sqrt(np.where(has_data, self.mean_squares, 1.0))
        cholesky = np.zeros(self.C.shape)
        rank = 0
        redundant = []
        for feature in order:
            if not has_data[feature]:
                continue
            correlations = self.C[feature] / scale / scale[feature]
            unexplained = correlations - cholesky[:rank, feature] @ cholesky[:rank]
            if unexplained[feature] > REDUNDANT:
                cholesky[rank] = unexplained / np.sqrt(unexplained[feature])
                rank += 1
            else:
                redundant.append(feature)
        return redundant

    @property
    def _metric(self) -> Floats:
        """C with the ridge, among the kept features."""
        C = self.C if self.ridge is None else self.C + np.diag(self.ridge)
        return C if self.kept is None or self.kept.all() else C * np.outer(self.kept, self.kept)

    @cached_property
    def _factors(self) -> StableFactors | None:
        is_large = len(self.b) > LARGEST_EXACT_SPECTRUM and self._metric.any()
        return StableFactors.of(self.A, self._metric) if is_large else None

    @cached_property
    def _inverse(self) -> Floats:
        return self.basis @ np.linalg.solve(self.whitened_A, self.basis.T)


def whitening(C: Floats) -> Floats:
    """A basis W of the range of C, with WᵀCW = I.

    The rank is judged after scaling each feature, so that units do not decide it.
    """
    used = np.flatnonzero(np.diag(C) > 0)
    scale = np.sqrt(np.diag(C)[used])
    values, vectors = np.linalg.eigh(C[np.ix_(used, used)] / np.outer(scale, scale))
    kept = values > RANK_TOLERANCE * values.max(initial=0.0)
    reduced = vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]
    if not kept.all():
        null = np.linalg.qr(vectors[:, ~kept] / scale[:, None])[0]
        reduced -= null @ (null.T @ reduced)
    basis = np.zeros((len(C), reduced.shape[1]))
    basis[used] = reduced
    return basis
