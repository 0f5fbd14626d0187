"""Live agents: streams of fresh transitions, in place of a table to draw from.

A stream belongs to one agent in one repeat. It gives transitions as rows of doubles: the reward,
whether the step is terminal, whether it ends its episode, and then φ(s) and φ(s′). Dense features
are given by their values, and sparse ones by the columns that hold a 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hftd.td.features import Features
from hftd.td.transitions import Transitions
from hftd.types import Arrays, Floats, Ints

REWARD, TERMINATED, ENDS, FIRST_FEATURE = range(4)
# The cells of a request to compiled streams, which write how many rows they have `FILLED`.
STREAM, ROOM, FILLED = range(3)


class Streams(Protocol):
    """What a stream gives depends on its key alone, not on how much is asked for at a time.

    Attributes:
        compiled: Where there is one, the address of a C function that does what `fill` does, and
            that of its context. It takes the addresses of a request, of the rows and of the
            context. Where `fill` would raise an error, it fills no row.
        state: Where the streams stand. To restore them, write into these arrays before any `fill`.
    """

    compiled: tuple[int, int] | None
    state: Arrays

    def fill(self, stream: int, rows: Floats) -> int:
        """Write the stream's next transitions. Returns how many, which is at least one."""


@dataclass(frozen=True)
class Demand:
    """The streams that a run wants. Stream j is of agent j modulo the number of agents.

    Attributes:
        keys: Each stream's seed.
        steps: About how many transitions each agent's streams will be asked for.
        in_order: Whether transitions come as trajectories, or else independent of each other.
    """

    keys: Ints
    steps: Floats
    in_order: bool


@dataclass(frozen=True)
class Live:
    """How a federation's agents step their environments.

    Attributes:
        discounts: Each agent's γ.
        reward_shifts: What is added to each agent's rewards.
        only_shuffles: Whether it can only shuffle trajectories, in place of independent draws.
        basis: Training sees the features times this, as in `Features.transformed`.
        mixed: If given, one learner takes each step from an agent drawn by these weights.
    """

    open: Callable[[Demand], Streams]
    size: int
    width: int
    sparse: bool
    discounts: Floats
    reward_shifts: Floats
    only_shuffles: bool = False
    basis: Floats | None = None
    mixed: Floats | None = None

    @property
    def agents(self) -> int:
        return len(self.discounts)

    @property
    def row_cells(self) -> int:
        return FIRST_FEATURE + 2 * self.width

    def sample(self, rows: Floats, agent: int) -> tuple[Features, Transitions]:
        """Some rows of an agent's stream as transitions of weight 1."""
        features = features_of(rows, self.size if self.sparse else None)
        state = 2 * np.arange(len(rows))
        reward = rows[:, REWARD] + self.reward_shifts[agent]
        discount = (1 - rows[:, TERMINATED]) * self.discounts[agent]
        transitions = Transitions(state, state + 1, reward, discount, np.ones(len(rows)))
        return features if self.basis is None else features.transformed(self.basis), transitions


def features_of(rows: Floats, sparse_size: int | None) -> Features:
    """Row t leads from state 2t to state 2t + 1. Without a size, the features are dense."""
    table = rows[:, FIRST_FEATURE:].reshape(2 * len(rows), -1)
    if sparse_size is None:
        return Features.dense(table)
    return Features.binary(table.astype(np.int32), int(sparse_size))


def live_like(features: Features, agents: int, open_streams: Callable[[Demand], Streams]) -> Live:
    """Agents whose features have this form, with a discount of 1."""
    sparse = features.columns is not None
    width = features.values.shape[1]
    return Live(open_streams, features.size, width, sparse, np.ones(agents), np.zeros(agents))
