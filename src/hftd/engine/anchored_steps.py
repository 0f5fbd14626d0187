"""Local TD steps on a sparse log, with a step size for each feature. A step costs its non-zeros.

    Δⱼ += ηⱼ [φⱼ (γφ′ − φ)ᵀΔ + φⱼ² (pullⱼ − decayⱼ Δⱼ)]

Going back in time carries news through a whole episode in one pass.
"""

from typing import Any, NamedTuple

import numpy as np

from hftd.engine.intrinsics import WIDTH, load, store
from hftd.engine.jit import inlined, kernel, with_inlined_methods
from hftd.engine.layout import Array, aligned_zeros
from hftd.engine.sparse_sums import SparseLog
from hftd.types import Floats

# What the steps hold of each feature, side by side.
FIELDS = 4
CHANGE, STEP_SIZE, PULL, DECAY = range(FIELDS)


@with_inlined_methods
class OneLane(NamedTuple):
    table: Array

    def field_of(self, feature: int, field: int) -> Any:
        return self.table[feature, field, 0]

    def set_change(self, feature: int, change: Any) -> None:
        self.table[feature, CHANGE, 0] = change

    def largest_step(self, feature: int) -> Any:
        return self.table[feature, STEP_SIZE, 0]


@with_inlined_methods
class EightLanes(NamedTuple):
    """They step through the rows together, as one vector."""

    table: Array
    largest_steps: Array

    def field_of(self, feature: int, field: int) -> Any:
        return load(self.table, WIDTH * (FIELDS * feature + field))

    def set_change(self, feature: int, change: Any) -> None:
        store(self.table, WIDTH * (FIELDS * feature + CHANGE), change)

    def largest_step(self, feature: int) -> Any:
        return self.largest_steps[feature]


Lanes = OneLane | EightLanes


def new_lanes(step_sizes: Floats, pulls: Floats, decays: Floats) -> Lanes:
    """Return lanes that start at Δ = 0.

    Each array has a row for each feature, and up to eight columns.
    """
    size, count = pulls.shape
    table = aligned_zeros((size, FIELDS, 1 if count == 1 else WIDTH))
    table[:, STEP_SIZE, :count] = step_sizes
    table[:, PULL, :count] = pulls
    table[:, DECAY, :count] = decays
    return OneLane(table) if count == 1 else EightLanes(table, np.max(step_sizes, axis=1))


def changes_in(lanes: Lanes, count: int) -> Floats:
    return lanes.table[:, CHANGE, :count]


@inlined
def _change_of_value(log: SparseLog, row: int, lanes: Lanes) -> Any:
    change = log.value_in(row, 0) * lanes.field_of(log.columns[row, 0], CHANGE)
    for slot in range(1, log.columns.shape[1]):
        change = change + log.value_in(row, slot) * lanes.field_of(log.columns[row, slot], CHANGE)
    return change


@kernel
def take_steps(log: SparseLog, transposed: bool, lanes: Lanes, first: int, stop: int) -> None:
    """Take the steps for this part of a pass."""
    slots = log.columns.shape[1]
    for index in range(first, stop):
        row = log.row_of_pass(index, transposed)
        link = log.link_back(row, transposed)
        counted = log.counted[row]
        if link == 0.0 and counted == 0.0:
            continue
        error = -counted * _change_of_value(log, row, lanes)
        if link != 0.0:
            error = error + link * _change_of_value(log, row - 1 if transposed else row + 1, lanes)
        effect_on_itself = 0.0
        for slot in range(slots):
            square = log.value_in(row, slot) ** 2
            effect_on_itself += square * lanes.largest_step(log.columns[row, slot])
        # A long or heavy row must not overshoot.
        damping = 1.0 / max(1.0, effect_on_itself * max(1.0, counted))
        for slot in range(slots):
            feature = log.columns[row, slot]
            value = log.value_in(row, slot)
            change = lanes.field_of(feature, CHANGE)
            anchor = lanes.field_of(feature, PULL) - lanes.field_of(feature, DECAY) * change
            step_size = damping * value * lanes.field_of(feature, STEP_SIZE)
            lanes.set_change(feature, change + step_size * (error + counted * value * anchor))
