"""Local steps along a tape of transitions, for dense and for sparse features.

Anchored steps reduce the variance on a finite log, as SVRG does. A lane then holds only the
change Δ, the drift holds the agent's exact direction at θ, and a sample corrects for Δ alone.
That correction vanishes at the solution, so an outlying row may be damped without bias: a
record's `reward` then holds the largest step that its row can take.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from hftd.engine.intrinsics import WIDTH, load, prefetch, store, total, zeros
from hftd.engine.jit import inlined
from hftd.engine.layout import Array, Lanes, Table
from hftd.methods.rules import local_step, value_gap

u64 = np.uint64
LOOK_AHEAD = 8
CACHED_NUMBERS = 100_000


@inlined
def _td_error(record: Any, gap: float, step_size: float, anchored: bool) -> Any:
    return gap * min(1.0, record["reward"] / step_size) if anchored else record["reward"] + gap


@inlined
def _dense_loop(
    records: Array,
    phi: Array,
    lanes: Lanes,
    length: int,
    width: int,
    step_size: float,
    drifting: bool,
    anchored: bool,
    trace: float,
    far: bool,
) -> None:
    models = lanes.models
    for at in range(length):
        if far:
            coming = records[lanes.tape[u64(min(at + LOOK_AHEAD, length - 1))]]
            for chunk in range(width // WIDTH):
                prefetch(phi, np.int64(coming["state"]) * width + chunk * WIDTH)
                prefetch(phi, np.int64(coming["next_state"]) * width + chunk * WIDTH)
        record = records[lanes.tape[u64(at)]]
        own = np.int64(lanes.tape_lane[u64(at)]) * width
        here = np.int64(record["state"]) * width
        there = np.int64(record["next_state"]) * width
        discount = record["discount"]
        gaps = zeros()
        for chunk in range(width // WIDTH):
            j = chunk * WIDTH
            difference = value_gap(discount, load(phi, there + j), load(phi, here + j))
            gaps = gaps + difference * load(models, own + j)
        error = _td_error(record, total(gaps), step_size, anchored)
        for chunk in range(width // WIDTH):
            j = chunk * WIDTH
            model = load(models, own + j)
            along = load(phi, here + j)
            if trace > 0:
                along = along + load(lanes.traces, own + j)
                store(lanes.traces, own + j, along * (trace * discount * (record["alias"] >= 0)))
            if drifting:
                model = model + load(lanes.drifts, own + j)
            store(models, own + j, local_step(model, step_size, error, along))


@inlined
def dense_steps(
    records: Array,
    table: Table,
    lanes: Lanes,
    length: int,
    step_size: float,
    trace: float,
    drifting: bool,
    anchored: bool,
) -> None:
    """The constants in each call make the compiler specialise the loop for the common cases."""
    phi = table.values
    width = table.width
    far = len(phi) > CACHED_NUMBERS
    plain = not (anchored or far or trace > 0)
    if plain and width == WIDTH:
        _dense_loop(records, phi, lanes, length, WIDTH, step_size, drifting, False, 0.0, False)
    elif plain and width == 64:
        _dense_loop(records, phi, lanes, length, 64, step_size, drifting, False, 0.0, False)
    else:
        _dense_loop(records, phi, lanes, length, width, step_size, drifting, anchored, trace, far)


@inlined
def _sparse_gap(table: Any, stride: int, record: Any, model: Array, own: Any) -> Any:
    here = np.int64(record["state"]) * stride
    there = np.int64(record["next_state"]) * stride
    # Two running sums halve the chain of additions that each step has to wait for.
    one = -0.0
    other = -0.0
    for j in range(stride):
        now = model[u64(own + table.columns[u64(here + j)])]
        then = model[u64(own + table.columns[u64(there + j)])]
        if len(table.values):
            now = now * table.values[u64(here + j)]
            then = then * table.values[u64(there + j)]
        extended = one + value_gap(record["discount"], then, now)
        one = other
        other = extended
    return one + other


@inlined
def _sparse_move(
    table: Any, stride: int, record: Any, model: Array, own: Any, step_size: float, error: float
) -> None:
    here = np.int64(record["state"]) * stride
    for j in range(stride):
        at = u64(own + table.columns[u64(here + j)])
        along = table.values[u64(here + j)] if len(table.values) else 1.0
        model[at] = local_step(model[at], step_size, error, along)


@inlined
def _sparse_loop(
    records: Array,
    table: Table,
    stride: int,
    width: int,
    lanes: Lanes,
    length: int,
    step_size: float,
    drifting: bool,
    anchored: bool,
) -> None:
    for at in range(length):
        record = records[lanes.tape[u64(at)]]
        lane = lanes.tape_lane[u64(at)]
        own = np.int64(lane) * width
        gap = _sparse_gap(table, stride, record, lanes.models, own)
        if drifting:
            drift_gap = _sparse_gap(table, stride, record, lanes.drifts, own)
            gap += lanes.pending_drifts[lane] * drift_gap
            lanes.pending_drifts[lane] += 1
        error = _td_error(record, gap, step_size, anchored)
        _sparse_move(table, stride, record, lanes.models, own, step_size, error)


@inlined
def sparse_steps(
    records: Array,
    table: Table,
    lanes: Lanes,
    length: int,
    step_size: float,
    trace: float,
    drifting: bool,
    anchored: bool,
) -> None:
    """The drift is dense, so it is not added but counted, in `pending_drifts`."""
    stride = table.stride
    width = table.width
    if stride == 1 and not anchored:
        _sparse_loop(records, table, 1, width, lanes, length, step_size, drifting, False)
    else:
        _sparse_loop(records, table, stride, width, lanes, length, step_size, drifting, anchored)


def take_steps(*arguments: Any) -> None:
    """Dense or sparse steps. The table's type decides, so only one kind is compiled."""
    raise NotImplementedError


@overload(take_steps, strict=False, jit_options={"forceinline": True, "error_model": "numpy"})
def _choose_steps(records, table, lanes, length, step_size, trace, drifting, anchored):  # type: ignore[no-untyped-def]
    return dense_steps if table[1] == types.none else sparse_steps


@inlined
def borrowed_steps(
    records: Array, table: Table, stride: int, tape: Array, model: Array, step_size: float
) -> None:
    """One agent's uncorrected sparse steps, on a model that it has to itself for the while."""
    for at in range(len(tape)):
        record = records[tape[u64(at)]]
        error = record["reward"] + _sparse_gap(table, stride, record, model, 0)
        _sparse_move(table, stride, record, model, 0, step_size, error)
