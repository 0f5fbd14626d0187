"""Weighted transitions: (state, reward, discount, next state), each with a probability.

The discount is 0 into a terminal state, so a finite chain, a recorded rollout and a user's log
are all described alike.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hftd.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Transitions:
    """Parallel arrays. `weight` is the probability of a transition within its agent.

    In a chain, `ends` is None: transitions are sorted by state, and `next_state` is where the
    chain goes on, even after an episode. In a recording they stand in the order of time, and
    `ends` marks the last transition of each episode.
    """

    state: Ints
    next_state: Ints
    reward: Floats
    discount: Floats
    weight: Floats
    ends: Bools | None = None

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: slice | Ints | Bools) -> "Transitions":
        return Transitions(
            self.state[rows],
            self.next_state[rows],
            self.reward[rows],
            self.discount[rows],
            self.weight[rows],
            None if self.ends is None else self.ends[rows],
        )

    def td_errors(self, values: Floats) -> Floats:
        """δ = r + γV(s′) − V(s) of each transition, given each state's value."""
        return self.reward + self.discount * values[self.next_state] - values[self.state]


def transition_matrix(transitions: Transitions, states: int, factor: Floats | float = 1.0) -> Any:
    """P of one agent as a sparse array, each entry times `factor`. Unvisited rows are empty."""
    visits = np.bincount(transitions.state, transitions.weight, states)
    probability = transitions.weight / visits[transitions.state]
    where = (transitions.state, transitions.next_state)
    return sparse.csr_array((probability * factor, where), shape=(states, states))
