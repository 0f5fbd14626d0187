"""Ax = b, solved on a span of directions that grows, for an A that need not be symmetric.

The residual is kept orthogonal to the directions, so x is TD's fixed point among their
combinations. For that, each new z is corrected until Az is orthogonal to the earlier ones. Any
direction will do, so a poor one costs time, and never the answer.
"""

from collections import deque

import numpy as np

from hftd.types import Arrays, Floats

# A direction is passed over if the earlier ones leave so little of its zᵀAz.
NOTHING_NEW = 1e-10


class Subspace:
    """It remembers the latest `window` directions. x starts at 0.

    Attributes:
        indefinite: Whether it has met a z with zᵀAz < 0. Then TD may be unstable, and x erratic.
    """

    def __init__(self, right: Floats, window: int) -> None:
        self.solution = np.zeros(len(right))
        self.residual = np.array(right, float)
        self.indefinite = False
        # Each direction z, with Az and zᵀAz.
        self._known: deque[tuple[Floats, Floats, float]] = deque(maxlen=window)

    def extend(self, direction: Floats, product: Floats) -> None:
        """Add a direction, given its product with A. It takes over both arrays."""
        from scipy.linalg.blas import daxpy

        at_first = abs(direction @ product)
        for earlier, earlier_product, earlier_pivot in self._known:
            share = earlier @ product / earlier_pivot
            direction = daxpy(earlier, direction, a=-share)
            product = daxpy(earlier_product, product, a=-share)
        pivot = float(direction @ product)
        if not abs(pivot) > NOTHING_NEW * at_first:
            return
        self.indefinite |= pivot < 0
        step = direction @ self.residual / pivot
        self.solution = daxpy(direction, self.solution, a=step)
        self.residual = daxpy(product, self.residual, a=-step)
        self._known.append((direction, product, pivot))

    def to_arrays(self) -> Arrays:
        return {
            "solution": self.solution,
            "residual": self.residual,
            "indefinite": np.array(self.indefinite),
            "directions": np.array([known[0] for known in self._known]),
            "products": np.array([known[1] for known in self._known]),
            "pivots": np.array([known[2] for known in self._known]),
        }

    def restore(self, arrays: Arrays) -> None:
        self.solution = arrays["solution"]
        self.residual = arrays["residual"]
        self.indefinite = bool(arrays["indefinite"])
        known = (arrays["directions"], arrays["products"], arrays["pivots"].tolist())
        self._known.extend(zip(*known, strict=True))
