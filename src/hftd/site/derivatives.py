"""`Derivatives`: how some mean returns change with the sums by step, each up to its own last step.

A table of all steps by all mean returns would be large, so they are worked out where asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hftd.types import Floats, Ints

# The rows of the sums by step that a mean return depends on.
OBSERVED = 0
TERMINATING = 1
REWARDS = 2


@dataclass(frozen=True)
class Derivatives:
    """Every answer has a column for each mean return.

    Attributes:
        whole: By row and step, those of the mean return over all steps.
        per_omitted: What they change by, for each unit of it that comes after a last step.
        omitted: That part, for each of the `last_steps`.
    """

    whole: Floats
    per_omitted: Floats
    omitted: Floats
    last_steps: Ints

    @classmethod
    def of_all_steps(cls, whole: Floats) -> "Derivatives":
        return cls(whole, np.zeros(whole.shape), np.zeros(1), np.array([whole.shape[1] - 1]))

    def within(self, counted: int, steps: int) -> "Derivatives":
        """Return them for so many steps, of which only the first are `counted`."""
        counted = min(counted, self.whole.shape[1])
        whole, per_omitted = np.zeros((2, len(self.whole), steps))
        whole[:, :counted] = self.whole[:, :counted]
        per_omitted[:, :counted] = self.per_omitted[:, :counted]
        return replace(self, whole=whole, per_omitted=per_omitted)

    def without_rewards(self) -> "Derivatives":
        whole = self.whole.copy()
        whole[REWARDS] = 0.0
        return replace(self, whole=whole)

    def at(self, row: int, steps: Ints) -> Floats:
        """Return one row's derivatives at these steps."""
        steps = steps[:, None]
        values = self.whole[row][steps] + self.per_omitted[row][steps] * self.omitted
        return np.asarray(values * (steps <= self.last_steps))

    def before(self, row: int, steps: Ints, factors: Floats | float = 1.0) -> Floats:
        """Return their sums over the steps before each of these, with a factor for each step."""
        ends = np.minimum(steps[:, None], self.last_steps + 1)
        whole = np.append(0.0, np.cumsum(self.whole[row] * factors))
        per_omitted = np.append(0.0, np.cumsum(self.per_omitted[row] * factors))
        return np.asarray(whole[ends] + per_omitted[ends] * self.omitted)


def shares_reaching(hazard: Floats) -> Floats:
    """Return the share of the episodes that reach each step."""
    shares = np.ones(hazard.shape)
    shares[..., 1:] = np.cumprod(1 - hazard[..., :-1], axis=-1)
    return shares


def by_episode(amounts: Floats, steps: Ints, lengths: Ints, of: Callable[[Ints], Floats]) -> Floats:
    """Return each episode's sum over its entries of the amount times what its step has.

    The episodes' entries follow each other, and have these `lengths`.
    """
    occurs = np.bincount(steps, minlength=1) > 0
    places = (np.cumsum(occurs) - 1)[steps]
    ends = np.append(0, np.cumsum(lengths))
    matrix = sparse.csr_array((amounts, places, ends), (len(lengths), int(occurs.sum())))
    return np.asarray(matrix @ of(np.flatnonzero(occurs)), float)
