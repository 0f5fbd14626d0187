"""Whether TD is stable on a wide system that is indefinite: a z with zᵀAz < 0 does not decide that.

TD with a step size for each feature is stable if every λ in Ay = λ(D + ρ)y has a positive real
part. A solve must find the y of any other λ before its residual can vanish. So they are sought
among its directions, as in Davidson's method.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hftd.td.linear_system import whitening
from hftd.td.subspace import Direction, stacked
from hftd.types import Floats

# A λ is believed once its equation is off by no more than this share of its real part.
BELIEVED = 1e-3


@dataclass(frozen=True)
class SlowestMode:
    """The λ with the lowest real part, as far as some directions show it.

    Attributes:
        rate: That real part.
        misses: The real and the imaginary part of Ay − λ(D + ρ)y.
        error: Their size, in the units of λ.
    """

    rate: float
    misses: tuple[Floats, Floats]
    error: float

    @classmethod
    def among(cls, directions: Sequence[Direction], scales: Floats) -> "SlowestMode":
        """`scales` has 1/(D + ρ), and 0 for the features that are not solved for."""
        metric = np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0)
        vectors, products = stacked(directions)
        basis = whitening((vectors * metric) @ vectors.T)
        rates, modes = np.linalg.eig(basis.T @ (vectors @ products.T) @ basis)
        slowest = rates.real.argmin()
        blend = basis @ modes[:, slowest]
        parts = np.array([blend.real, blend.imag])
        mode, product = (np.array([1, 1j]) @ (parts @ each) for each in (vectors, products))
        miss = product - rates[slowest] * metric * mode
        error = np.sqrt(scales @ abs(miss) ** 2)
        return cls(float(rates[slowest].real), (miss.real, miss.imag), float(error))

    @property
    def is_decided(self) -> bool:
        return self.rate > 0 or self.error <= BELIEVED * -self.rate
