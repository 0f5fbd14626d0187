"""What is known of (A + diag ρ)x = b when A is too large to form: a diagonal, and one block."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hftd.types import Bools, Floats, Ints

# Added to the block's diagonal, as a share of it, since some rows may leave the block singular.
JITTER = 1e-9
# So many features have their block of A sent to the coordinator, and solved exactly.
BLOCK_FEATURES = 600


def choose_block(counts: Floats, penalized: Bools) -> Ints:
    """Return the most frequent features and all that have no ridge, in increasing order."""
    order = np.argsort(np.where(penalized, -counts, -np.inf), kind="stable")
    return np.sort(order[: max(BLOCK_FEATURES, int((~penalized).sum()))])


@dataclass(frozen=True)
class WideSystem:
    """Products with A come from elsewhere.

    Attributes:
        squares: D, the diagonal of C.
        ridge: ρ.
        kept: The features that are solved for. The others stay 0.
        block: The most frequent features, with all that have no ridge.
        block_A: Their block of A.
    """

    squares: Floats
    ridge: Floats
    kept: Bools
    block: Ints
    block_A: Floats

    @cached_property
    def scales(self) -> Floats:
        """1/(D + ρ), and 0 for what is not solved for."""
        return self._over(self.squares + self.ridge)

    @cached_property
    def per_square(self) -> Floats:
        """1/D, likewise."""
        return self._over(self.squares)

    def size_of(self, residual: Floats) -> float:
        return float(np.sqrt(residual @ (self.scales * residual)))

    def on_block(self, residual: Floats, transposed: bool) -> Floats:
        """The move of the block's features that would remove their residual."""
        from scipy.linalg import lu_solve

        move = np.zeros(len(residual))
        features, factors = self._factored_block
        if len(features):
            move[features] = lu_solve(factors, residual[features], transposed, check_finite=False)
        return move

    def off_block(self, residual: Floats) -> Floats:
        """The move of each other feature that would remove its residual, if it were alone."""
        move = self.scales * residual
        move[self.block] = 0.0
        return move

    def _over(self, divisors: Floats) -> Floats:
        solved = self.kept & (divisors > 0)
        return np.asarray(solved / np.where(solved, divisors, 1.0))

    @cached_property
    def _factored_block(self) -> tuple[Ints, Any]:
        from scipy.linalg import lu_factor

        solved = self.scales[self.block] > 0
        features = self.block[solved]
        diagonal = self.ridge[features] + JITTER * self.squares[features]
        matrix = self.block_A[np.ix_(solved, solved)] + np.diag(diagonal)
        return features, lu_factor(matrix, check_finite=False)
