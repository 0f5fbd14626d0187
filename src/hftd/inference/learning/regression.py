"""The ridge regression of errors on contrasts, by conjugate gradients.

Its matrix would have (features × actions)² numbers, so sites multiply by it. The sums that guide
the model of the propensities, Σ pφφᵀ for each action, make a few steps enough.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from hftd.inference.propensities import positive_solver
from hftd.site.policies.choices import ChoiceSums
from hftd.site.setup import Setup
from hftd.types import Floats

# It stops once this share of the residual's square is left.
TOLERANCE = 1e-3
# Relative to the diagonal. It keeps features that repeat each other solvable without noise.
SMALLEST_RIDGE = 1e-6


class Regression:
    """The steps of one sweep.

    Attributes:
        coefficients: The best so far.
        direction: What the sites are to multiply next.
    """

    def __init__(
        self,
        setup: Setup,
        choices: ChoiceSums,
        share: float,
        ridges: Floats,
        coefficients: Floats,
        scores: Floats,
    ) -> None:
        """The draft sees this `share` of the decisions, and has these `scores` so far."""
        self._is_free = np.isfinite(ridges)
        squares = share * choices.squares.to_array()
        self._ridges = np.where(self._is_free, ridges + SMALLEST_RIDGE * squares, 0.0)
        self._diagonal = np.where(self._is_free, squares + self._ridges, np.inf)
        self._block = np.arange(len(ridges))[setup.in_block]
        products: Mapping[str, sparse.csr_array] = choices.products
        self._solvers = []
        for column, action in enumerate(setup.agreed_actions.names):
            free = np.flatnonzero(self._is_free[self._block, column])
            features = self._block[free]
            matrix = share * sparse.csc_array(products[action])[np.ix_(free, free)]
            if len(free):
                solve = positive_solver(matrix, self._ridges[features, column])
                self._solvers.append((features, column, solve))

        self.coefficients = coefficients.copy()
        self._residual = self._is_free * (scores - self._ridges * coefficients)
        self.direction = self._scaled(self._residual)
        self._size = self._first_size = float(np.vdot(self._residual, self.direction))

    @property
    def finished(self) -> bool:
        return self._size <= TOLERANCE * self._first_size

    def absorb(self, product: Floats) -> None:
        """Take a step, given the sites' product with the direction."""
        product = self._is_free * (product + self._ridges * self.direction)
        length = self._size / float(np.vdot(self.direction, product))
        self.coefficients += length * self.direction
        self._residual = self._residual - length * product
        scaled = self._scaled(self._residual)
        size = float(np.vdot(self._residual, scaled))
        self.direction = scaled + size / self._size * self.direction
        self._size = size

    def _scaled(self, residual: Floats) -> Floats:
        scaled: Floats = residual / self._diagonal
        for features, column, solve in self._solvers:
            scaled[features, column] = solve(residual[features, column])
        return scaled
