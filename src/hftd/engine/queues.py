"""Live transitions: each stream has a queue of rows, which the kernel has refilled as it needs.

The steps read a table and records, as for any other source. Here those belong to one thread, and
hold just the transitions of its tape: record t leads from state 2t to state 2t + 1.
"""

from typing import Any, NamedTuple

import numpy as np

from hftd.engine import layout
from hftd.engine.intrinsics import address_of, call
from hftd.engine.jit import inlined
from hftd.engine.layout import Array
from hftd.runtime.random_draws import mix
from hftd.td.live import ENDS, FILLED, FIRST_FEATURE, REWARD, TERMINATED

u64 = np.uint64
# A queue's head is its request, followed by its current row and the draw that took that row.
CURRENT, LAST_DRAW = range(FILLED + 1, FILLED + 3)
HEAD_CELLS = 8


class Queues(NamedTuple):
    """A source for one thread. Threads share the `heads` and `rows`, which have one per stream.

    Attributes:
        refill: The address of the function that fills a queue, and `context` that of its context.
        mixture: Empty, or the running sum of the weights by which one learner picks an agent.
        width: The numbers of φ in a row.
        scales: Empty for dense rows; else what each feature's 1 becomes.
        basis: Empty, or what dense rows are multiplied by.
        values: Those of the thread's `Table`, as are `columns` and `stride`. Either may be empty.
    """

    refill: int
    context: int
    heads: Array
    rows: Array
    discounts: Array
    reward_shifts: Array
    mixture: Array
    width: int
    scales: Array
    basis: Array
    records: Array
    values: Array
    columns: Array
    stride: int
    control: Array


@inlined
def take_transition(source: Queues, slot: int, agent: int, draw: Any, at: int) -> None:
    """Put the transition of a draw at a place of the tape."""
    stream = slot
    if len(source.mixture):
        agent = _mixed_agent(source.mixture, draw)
        stream = slot * len(source.mixture) + agent
    row = source.rows[u64(stream), u64(_current_row(source, u64(stream), np.int64(draw)))]
    record = source.records[u64(at)]
    record["reward"] = row[REWARD] + source.reward_shifts[u64(agent)]
    record["discount"] = (1 - row[TERMINATED]) * source.discounts[u64(agent)]
    record["alias"] = -np.int32(row[ENDS])
    for side in range(2):
        first = FIRST_FEATURE + side * source.width
        _write_features(source, row, first, (2 * at + side) * source.stride)


@inlined
def _mixed_agent(mixture: Array, draw: Any) -> int:
    uniform = (mix(draw) >> u64(11)) * 2.0**-53
    low = 0
    high = len(mixture) - 1
    while low < high:
        middle = (low + high) // 2
        if uniform < mixture[middle]:
            high = middle
        else:
            low = middle + 1
    return low


@inlined
def _current_row(source: Queues, stream: Any, draw: Any) -> Any:
    """The next row, unless the draw is the last one again, as it is after a probe."""
    head = source.heads[stream]
    rows = source.rows[stream]
    if draw != head[LAST_DRAW]:
        head[LAST_DRAW] = draw
        head[CURRENT] += 1
    if head[CURRENT] >= head[FILLED]:
        head[CURRENT] = 0
        head[FILLED] = 0
        if not source.control[layout.FAILED_STREAM]:
            call(source.refill, address_of(head, 0), address_of(rows, 0), source.context)
            if head[FILLED] == 0:
                source.control[layout.FAILED_STREAM] = stream + u64(1)
                source.control[layout.STOP] = 1
        # A failed refill may leave anything, even a column outside the model.
        for cell in range(rows.shape[1] if head[FILLED] == 0 else 0):
            rows[0, cell] = 0.0
    return head[CURRENT]


@inlined
def _write_features(source: Queues, row: Array, first: int, place: int) -> None:
    """Copy features from `row[first:]` to the table's cells from `place` on."""
    values = source.values
    if len(source.columns):
        for j in range(source.width):
            column = np.uint32(row[u64(first + j)])
            source.columns[u64(place + j)] = column
            if len(values):
                values[u64(place + j)] = source.scales[column]
    elif len(source.scales):
        for j in range(source.stride):
            values[u64(place + j)] = 0.0
        for j in range(source.width):
            column = np.uint32(row[u64(first + j)])
            values[u64(place + column)] += source.scales[column]
    elif len(source.basis):
        for k in range(source.basis.shape[1]):
            values[u64(place + k)] = 0.0
        for j in range(source.width):
            entry = row[u64(first + j)]
            for k in range(source.basis.shape[1]):
                values[u64(place + k)] += entry * source.basis[u64(j), u64(k)]
    else:
        for j in range(source.width):
            values[u64(place + j)] = row[u64(first + j)]
