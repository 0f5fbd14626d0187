"""Whether TD is stable on a wide system that is indefinite: a z with zᵀAz < 0 does not decide that.

TD with a step size for each feature is stable if every λ in Ay = λ(D + ρ)y has a positive real
part. A solve must find the y of any other λ before its residual can vanish. So they are sought
among its directions, as in Davidson's method.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hftd.td.subspace import Direction, stacked
from hftd.types import Floats

# A λ is believed once its equation is off by no more than this share of its real part.
BELIEVED = 1e-3


@dataclass(frozen=True)
class SlowestMode:
    """The λ whose inverse has the lowest real part, as far as some directions show it.

    Attributes:
        rate: The real part of λ.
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
        # The products are orthogonal, and the directions far from it. So this solves for 1/λ.
        lengths = np.sqrt(np.square(products) @ scales)
        inverses, modes = np.linalg.eig(products @ vectors.T / np.outer(lengths, lengths))
        slowest = inverses.real.argmin()
        rate = 1 / inverses[slowest]
        blend = modes[:, slowest] / lengths
        parts = np.array([blend.real, blend.imag])
        mode, product = (np.array([1, 1j]) @ (parts @ each) for each in (vectors, products))
        miss = product - rate * metric * mode
        error = np.sqrt(scales @ abs(miss) ** 2 / (metric @ abs(mode) ** 2))
        return cls(float(rate.real), (miss.real, miss.imag), float(error))

    @property
    def is_decided(self) -> bool:
        return self.rate > 0 or self.error <= BELIEVED * -self.rate
