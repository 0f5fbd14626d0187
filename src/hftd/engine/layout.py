"""The flat arrays and plain numbers that kernels work on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

IID, CHAIN, REPLAY, SHUFFLED = range(4)
TAPE_LENGTH = 1024

# A transition and its alias cell share half a cache line. In a recording, `alias` is negative
# at the end of an episode.
RECORD = np.dtype(
    [
        ("state", np.uint32),
        ("next_state", np.uint32),
        ("reward", np.float64),
        ("discount", np.float64),
        ("threshold", np.uint32),
        ("alias", np.int32),
    ],
    align=True,
)


class Source(NamedTuple):
    """Where transitions come from. `rows` says where each (agent, state) begins in a chain."""

    sampler: int
    weighted: bool
    records: Array
    offsets: Array
    rows: Array
    states: int


class Table(NamedTuple):
    """`stride` numbers per state. Dense features have no `columns`; binary ones no `values`.

    `width` is the number of features, padded to whole vectors.
    """

    values: Array
    columns: Array | None
    stride: int
    width: int


class Rule(NamedTuple):
    """A schedule as numbers. `parts` is N if agents learn alone, else 1.

    `divisor` and `gain` are the addresses of the method's compiled functions. A gain
    that is always 1 has the address 0, which saves its calls.
    """

    divisor: int
    gain: int
    corrects: bool
    probes: bool
    server_rate: float
    step_size: float
    hold: float
    trace: float
    radius: float
    blow_up: float
    average_from: int
    participants: int
    parts: int
    width: int
    lanes: int
    weights: Array
    low: Array
    high: Array


class State(NamedTuple):
    """All that a run carries from round to round, and so all that a checkpoint holds.

    The first three have a row per run, the others per repeat and agent. `lag` is the sum of the
    moves since averaging began, each times the rounds it missed: the mean is θ − lag/rounds.
    """

    theta: Array
    lag: Array
    diverged_in: Array
    keys: Array
    steps: Array
    joined: Array
    position: Array
    corrections: Array
    traces: Array


class Round(NamedTuple):
    """What the threads that work on one round share.

    `partial_sums` has a row per group: Σ pᵢdᵢ, then a vector with the two cells named below.
    """

    agents: Array
    counts: Array
    partial_sums: Array
    board: Array


class Lanes(NamedTuple):
    """One thread's scratch space, for a group of agents that take their steps in turns.

    Sparse steps do not add the dense drift, but count in `pending_drifts` how often it is due.
    """

    models: Array
    drifts: Array
    traces: Array
    agent: Array
    counter: Array
    position: Array
    left: Array
    pending_drifts: Array
    active: Array
    tape: Array
    tape_lane: Array
    coins: Array


DIVISOR_SUM, WEIGHT_SUM = range(2)

# Cells of `Round.board` and of the control array, far enough apart not to share cache lines.
UNCLAIMED, LAST_GROUP, RUN, ROUND, PARTICIPANTS, PROBING, DISMISSED, DRAWN = range(8)
UNFINISHED = 16
BOARD_SIZE = 48
STOP = 0
NEXT_RUN = 16
ROUNDS_DONE = 32


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Zeros on cache lines of their own."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 192, np.uint8)
    skip = 64 + -raw.ctypes.data % 64
    return np.reshape(raw[skip : skip + size].view(dtype), shape)
