"""Passes over a log's sparse rows, for fits that are too wide for matrices.

Each costs the rows' non-zeros. With the values v = Φx, the product Ax is Σ φₜ(vₜ − γₜvₜ₊₁), which
is taken from the last row to the first. Aᵀx is the same with time reversed.
"""

from typing import NamedTuple

import numpy as np

from hftd.engine.intrinsics import WIDTH, load, store, zeros
from hftd.engine.jit import inlined, kernel
from hftd.engine.layout import Array, aligned_zeros
from hftd.types import Floats, Ints

# What local steps hold of each feature, side by side.
CHANGE, STEP_SIZE, PULL, DECAY = range(4)


class Rows(NamedTuple):
    """A log in the order of time.

    Attributes:
        columns: Each row's features.
        values: The values of its first so many. The others are 1.
        counted: 1 for a row that begins a transition, and 0 for any other.
        links: The discount from each row to the next, or 0 if there is no such transition.
    """

    columns: Array
    values: Array
    counted: Array
    links: Array


@inlined
def _value(rows: Rows, row: int, slot: int) -> float:
    return rows.values[row, slot] if slot < rows.values.shape[1] else 1.0


@inlined
def _link_to_previous(rows: Rows, row: int, transposed: bool) -> float:
    """To the row that comes before this one in a pass."""
    earlier = row - 1 if transposed else row
    return rows.links[earlier] if earlier >= 0 else 0.0


@kernel
def _multiply(
    rows: Rows, trace: float, transposed: bool, models: Array, products: Array, squares: Array
) -> None:
    """For eight models at once, which lie side by side under each feature."""
    count, slots = rows.columns.shape
    valued = rows.values.shape[1]
    carried = zeros()
    sum_of_squares = zeros()
    for index in range(count):
        row = index if transposed else count - 1 - index
        value = zeros()
        for slot in range(valued):
            value = value + rows.values[row, slot] * load(models, WIDTH * rows.columns[row, slot])
        for slot in range(valued, slots):
            value = value + load(models, WIDTH * rows.columns[row, slot])
        own = rows.counted[row] * value
        sum_of_squares = sum_of_squares + own * value

        # A trace passes on a blend of this row's value and of what came in.
        incoming = _link_to_previous(rows, row, transposed) * carried
        bootstrap = 1.0 - trace * rows.counted[row]
        difference = own - (bootstrap if transposed else 1.0) * incoming
        carried = (1.0 if transposed else bootstrap) * value + trace * incoming

        for slot in range(valued):
            place = WIDTH * rows.columns[row, slot]
            store(products, place, load(products, place) + rows.values[row, slot] * difference)
        for slot in range(valued, slots):
            place = WIDTH * rows.columns[row, slot]
            store(products, place, load(products, place) + difference)
    store(squares, 0, sum_of_squares)


def multiply(
    rows: Rows, size: int, trace: float, transposed: bool, models: Floats
) -> tuple[Floats, Floats]:
    """A times each column of `models`, and each one's sum of squared values."""
    count = models.shape[1]
    products = np.empty((size, count))
    squares = np.zeros(count + WIDTH)
    eight_models = aligned_zeros(size * WIDTH)
    eight_products = aligned_zeros(size * WIDTH)
    for first in range(0, count, WIDTH):
        own = slice(first, first + WIDTH)
        width = min(WIDTH, count - first)
        eight_models.reshape(size, WIDTH)[:, :width] = models[:, own]
        eight_products[:] = 0.0
        _multiply(rows, trace, transposed, eight_models, eight_products, squares[own])
        products[:, own] = eight_products.reshape(size, WIDTH)[:, :width]
    return products, squares[:count]


@inlined
def _change_of_value(rows: Rows, row: int, state: Array) -> float:
    change = 0.0
    for slot in range(rows.columns.shape[1]):
        change += _value(rows, row, slot) * state[rows.columns[row, slot], CHANGE]
    return change


@kernel
def take_anchored_steps(rows: Rows, transposed: bool, state: Array, first: int, stop: int) -> None:
    """Δⱼ += ηⱼ [φⱼ (γφ′ − φ)ᵀΔ + φⱼ² (pullⱼ − decayⱼ Δⱼ)], for part of a pass.

    Going back in time carries news through a whole episode in one pass.
    """
    count, slots = rows.columns.shape
    for index in range(first, stop):
        row = index if transposed else count - 1 - index
        link = _link_to_previous(rows, row, transposed)
        counted = rows.counted[row]
        error = 0.0
        if link != 0.0:
            error = link * _change_of_value(rows, row - 1 if transposed else row + 1, state)
        elif counted == 0.0:
            continue
        effect_on_itself = 0.0
        for slot in range(slots):
            feature = rows.columns[row, slot]
            value = _value(rows, row, slot)
            error -= counted * value * state[feature, CHANGE]
            effect_on_itself += value * value * state[feature, STEP_SIZE]
        # A long row must not overshoot.
        damping = 1.0 / max(1.0, effect_on_itself)
        for slot in range(slots):
            feature = rows.columns[row, slot]
            value = _value(rows, row, slot)
            anchor = state[feature, PULL] - state[feature, DECAY] * state[feature, CHANGE]
            step = damping * state[feature, STEP_SIZE] * value
            state[feature, CHANGE] += step * (error + counted * value * anchor)


@kernel
def _add_block(
    rows: Rows,
    trace: float,
    places: Array,
    work: Array,
    members: Array,
    own_products: Array,
    next_products: Array,
) -> None:
    """`work` and `members` have room for a row's values and places, and the next state's."""
    count, slots = rows.columns.shape
    next_count = 0
    for row in range(count - 1, -1, -1):
        now = row % 2
        later = 1 - now
        own_count = 0
        for slot in range(slots):
            place = places[rows.columns[row, slot]]
            if place >= 0:
                members[now, own_count] = place
                work[now, own_count] = _value(rows, row, slot)
                own_count += 1
        link = rows.links[row]
        for one in range(own_count if rows.counted[row] else 0):
            place = members[now, one]
            value = work[now, one]
            for other in range(one + 1):
                own_products[place, members[now, other]] += value * work[now, other]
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
                work[2, members[now, one]] += (1.0 - trace * rows.counted[row]) * work[now, one]
        next_count = own_count


def block_sums(
    rows: Rows, size: int, trace: float, block: Ints, squares: Floats
) -> tuple[Floats, Floats]:
    """A and C among the features of `block`. `squares` is the diagonal of the whole C."""
    places = np.full(size, -1, np.int32)
    places[block] = np.arange(len(block))
    room = max(len(block), rows.columns.shape[1])
    own_products = np.zeros((len(block), len(block)))
    next_products = np.zeros((len(block), len(block)))
    members = np.zeros((2, room), np.int32)
    _add_block(rows, trace, places, np.zeros((3, room)), members, own_products, next_products)
    C = own_products + own_products.T
    np.fill_diagonal(C, squares[block])
    return C - next_products, C


@kernel
def _add_rows(rows: Rows, weights: Array, sums: Array) -> None:
    for row in range(len(weights) // WIDTH):
        weight = load(weights, WIDTH * row)
        for slot in range(rows.columns.shape[1]):
            place = WIDTH * rows.columns[row, slot]
            store(sums, place, load(sums, place) + _value(rows, row, slot) * weight)


def weighted_sums(rows: Rows, size: int, weights: Floats) -> Floats:
    """Φᵀ times up to eight columns of `weights`."""
    width = weights.shape[1]
    padded = weights if width == WIDTH else np.pad(weights, [(0, 0), (0, WIDTH - width)])
    sums = aligned_zeros(size * WIDTH)
    _add_rows(rows, padded.ravel(), sums)
    return sums.reshape(size, WIDTH)[:, :width]


@kernel
def add_totals(rows: Rows, rewards: Array, totals: Array) -> None:
    """For each feature, Σ φ, Σ φ² and Σ φr over the transitions."""
    for row in range(len(rewards)):
        for slot in range(rows.columns.shape[1] if rows.counted[row] else 0):
            feature = rows.columns[row, slot]
            value = _value(rows, row, slot)
            totals[feature, 0] += value
            totals[feature, 1] += value * value
            totals[feature, 2] += value * rewards[row]
