"""Products with a sparse log's A, at the cost of its non-zeros.

With the values v = Φx, the product Ax is Σ φₜ(vₜ − γₜvₜ₊₁).
"""

from typing import NamedTuple

import numpy as np

from hftd.engine.intrinsics import WIDTH, load, prefetch, store, zeros
from hftd.engine.jit import kernel
from hftd.engine.layout import Array, aligned_zeros
from hftd.engine.sparse_sums import SparseLog
from hftd.td.joint_slots import JointSlots
from hftd.types import Floats, Ints

# Larger tables make a pass wait for memory, unless it asks for its features early.
NUMBERS_IN_CACHE = 2**19
ROWS_AHEAD = 24


@kernel
def _multiply(
    log: SparseLog, trace: float, transposed: bool, models: Array, products: Array, squares: Array
) -> None:
    """Multiply for eight models at once, which lie side by side under each feature."""
    columns = log.columns
    values = log.values
    count = len(columns)
    # Unsigned indices are not checked for counting from the end, which saves a quarter.
    slots = np.uint64(columns.shape[1])
    valued = np.uint64(values.shape[1])
    looks_ahead = len(models) > NUMBERS_IN_CACHE
    carried = zeros()
    sum_of_squares = zeros()
    for index in range(count):
        position = log.row_of_pass(index, transposed)
        row = np.uint64(position)
        if looks_ahead and index + ROWS_AHEAD < count:
            ahead = np.uint64(log.row_of_pass(index + ROWS_AHEAD, transposed))
            for slot in range(slots):
                prefetch(models, WIDTH * columns[ahead, slot])
                prefetch(products, WIDTH * columns[ahead, slot])
        value = zeros()
        for slot in range(valued):
            value = value + values[row, slot] * load(models, WIDTH * columns[row, slot])
        for slot in range(valued, slots):
            value = value + load(models, WIDTH * columns[row, slot])
        counted = log.counted[row]
        weighted = counted * value
        sum_of_squares = sum_of_squares + weighted * value

        # A trace passes on a blend of this row's value and of what came in.
        incoming = log.link_back(position, transposed) * carried
        bootstrap = 1.0 - trace * counted
        difference = weighted - (bootstrap if transposed else 1.0) * incoming
        carried = (1.0 if transposed else bootstrap) * value + trace * incoming

        for slot in range(valued):
            place = WIDTH * columns[row, slot]
            store(products, place, load(products, place) + values[row, slot] * difference)
        for slot in range(valued, slots):
            place = WIDTH * columns[row, slot]
            store(products, place, load(products, place) + difference)
    store(squares, 0, sum_of_squares)


@kernel
def _take_eight(source: Array, rows: Array, first: int, eight: Array) -> None:
    """Copy eight columns of these rows, from `first` on."""
    width = min(WIDTH, source.shape[1] - first)
    for row in range(len(rows)):
        if width == WIDTH:
            store(eight, WIDTH * row, load(source, rows[row] * source.shape[1] + first))
            continue
        for column in range(width):
            eight[WIDTH * row + column] = source[rows[row], first + column]


@kernel
def _move_eight(eight: Array, factor: float, target: Array, first: int) -> None:
    """Move eight numbers into the columns from `first` on, as far as there are any.

    It leaves zeros behind.
    """
    width = min(WIDTH, target.shape[1] - first)
    for row in range(len(target)):
        if width == WIDTH:
            store(target, row * target.shape[1] + first, factor * load(eight, WIDTH * row))
        else:
            for column in range(width):
                target[row, first + column] = factor * eight[WIDTH * row + column]
        store(eight, WIDTH * row, 0.0)


@kernel
def _add_along(eights: Array, sources: Array, targets: Array) -> None:
    for index in range(len(sources)):
        place = WIDTH * targets[index]
        store(eights, place, load(eights, place) + load(eights, WIDTH * sources[index]))


@kernel
def _add_rows(log: SparseLog, weights: Array, sums: Array) -> None:
    for row in range(len(weights) // WIDTH):
        weight = load(weights, WIDTH * row)
        for slot in range(log.columns.shape[1]):
            place = WIDTH * log.columns[row, slot]
            store(sums, place, load(sums, place) + log.value_in(row, slot) * weight)


def weighted_sums(log: SparseLog, joint: JointSlots, weights: Floats) -> Floats:
    """Φᵀ times the eight columns of `weights`. Rows for the combinations follow the features'."""
    sums = aligned_zeros(joint.size * WIDTH)
    _add_rows(log._replace(columns=joint.columns), weights.reshape(len(weights) * WIDTH), sums)
    _add_along(sums, joint.combinations, joint.members)
    return sums.reshape(joint.size, WIDTH)


class Multiplier(NamedTuple):
    """A, or its transpose, times `weight`. The log's features are these `rows` of a model."""

    log: SparseLog
    joint: JointSlots
    rows: Ints
    trace: float
    transposed: bool
    weight: float

    def times(self, models: Floats, wanted: int) -> tuple[Floats, Floats]:
        """The products of the first so many columns, and each column's sum of squared values."""
        size = len(self.rows)
        count = models.shape[1]
        models = np.require(models, float, ["C", "W"])
        products = np.empty((size, wanted))
        squares = np.zeros(count + WIDTH)
        joint = self.joint
        log = self.log._replace(columns=joint.columns)
        eight_models, eight_products = eights = aligned_zeros((2, joint.size * WIDTH))
        for first in range(0, count, WIDTH):
            _take_eight(models, self.rows, first, eight_models)
            _add_along(eight_models, joint.members, joint.combinations)
            rest = squares[first:]
            _multiply(log, self.trace, self.transposed, eight_models, eight_products, rest)
            _add_along(eight_products, joint.combinations, joint.members)
            _move_eight(eight_products, self.weight, products, first)
            eights[:, size * WIDTH :] = 0.0
        return products, self.weight * squares[:count]
