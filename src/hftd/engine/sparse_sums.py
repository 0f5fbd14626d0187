"""A log's sparse rows as kernels read them, and sums over them, for fits too wide for matrices."""

from typing import NamedTuple

import numpy as np

from hftd.engine.jit import kernel, with_inlined_methods
from hftd.engine.layout import Array
from hftd.types import Floats, Ints


@with_inlined_methods
class SparseLog(NamedTuple):
    """Rows in the order of time.

    A pass goes from the last row to the first. For A's transpose, time is reversed.

    Attributes:
        columns: Each row's features.
        values: The values of its first so many. The others are 1.
        counted: The weight of the transition that each row begins, which is 1 in a plain fit, or 0.
        links: That weight times the discount from each row to the next.
    """

    columns: Array
    values: Array
    counted: Array
    links: Array

    def value_in(self, row: int, slot: int) -> float:
        return self.values[row, slot] if slot < self.values.shape[1] else 1.0

    def row_of_pass(self, index: int, transposed: bool) -> int:
        return index if transposed else len(self.links) - 1 - index

    def link_back(self, row: int, transposed: bool) -> float:
        """Return the link to the row that comes before this one in a pass."""
        earlier = row - 1 if transposed else row
        return self.links[earlier] if earlier >= 0 else 0.0


@kernel
def _add_block(
    log: SparseLog,
    trace: float,
    places: Array,
    work: Array,
    members: Array,
    own_products: Array,
    next_products: Array,
) -> None:
    """`work` and `members` have room for a row's values and places, and the next state's."""
    count, slots = log.columns.shape
    next_count = 0
    for row in range(count - 1, -1, -1):
        now = row % 2
        later = 1 - now
        own_count = 0
        for slot in range(slots):
            place = places[log.columns[row, slot]]
            if place >= 0:
                members[now, own_count] = place
                work[now, own_count] = log.value_in(row, slot)
                own_count += 1
        link = log.links[row]
        for one in range(own_count if log.counted[row] else 0):
            place = members[now, one]
            value = work[now, one]
            weighted = log.counted[row] * value
            for other in range(one + 1):
                own_products[place, members[now, other]] += weighted * work[now, other]
            if link == 0.0:
                continue
            if trace == 0.0:
                for other in range(next_count):
                    next_products[place, members[later, other]] += link * value * work[later, other]
            else:
                for other in range(len(next_products)):
                    next_products[place, other] += link * value * work[2, other]
        if trace != 0.0:
            # The blend of this state and of later ones, which the row before leads to.
            for other in range(len(next_products)):
                work[2, other] *= trace * link
            for one in range(own_count):
                work[2, members[now, one]] += (1.0 - trace * log.counted[row]) * work[now, one]
        next_count = own_count


def block_sums(
    log: SparseLog, size: int, trace: float, block: Ints, squares: Floats
) -> tuple[Floats, Floats]:
    """A and C among the features of `block`. `squares` is the diagonal of the whole C."""
    places = np.full(size, -1, np.int32)
    places[block] = np.arange(len(block))
    room = max(len(block), log.columns.shape[1])
    own_products = np.zeros((len(block), len(block)))
    next_products = np.zeros((len(block), len(block)))
    members = np.zeros((2, room), np.int32)
    _add_block(log, trace, places, np.zeros((3, room)), members, own_products, next_products)
    C = own_products + own_products.T
    np.fill_diagonal(C, squares[block])
    return C - next_products, C


@kernel
def add_totals(log: SparseLog, rewards: Array, totals: Array) -> None:
    """Add up Σ φ, Σ φ² and Σ φr over the transitions, for each feature. `rewards` are weighted."""
    for row in range(len(rewards)):
        for slot in range(log.columns.shape[1] if log.counted[row] else 0):
            feature = log.columns[row, slot]
            value = log.value_in(row, slot)
            totals[feature, 0] += log.counted[row] * value
            totals[feature, 1] += log.counted[row] * value * value
            totals[feature, 2] += value * rewards[row]
