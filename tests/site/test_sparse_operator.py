"""A site's compiled products and steps, against matrices and a plain loop."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hftd.site.systems.effort import Workload
from hftd.site.systems.sparse_operator import TOTAL_STEP, SparseOperator, SparseRows
from hftd.td import joint_slots
from hftd.td.wide_solver import Operands

ROWS = 30
SIZE = 9


def random_rows(generator):
    """With Φ. A row has a number and two levels."""
    columns = np.column_stack([np.zeros(ROWS), generator.integers([1, 5], [5, 9], (ROWS, 2))])
    columns = columns.astype(np.int32)
    values = 3 * generator.normal(size=(ROWS, 1))
    ends = np.append(generator.random(ROWS - 1) < 0.3, True)
    is_transition = ~ends | (generator.random(ROWS) < 0.5)
    discounts = generator.uniform(0.5, 1, ROWS) * ~ends
    phi = np.zeros((ROWS, SIZE))
    np.put_along_axis(phi, columns, np.hstack([values, np.ones((ROWS, 2))]), axis=1)
    ranks = np.zeros(ROWS, np.int8)
    with patch.object(joint_slots, "LARGEST_GROWTH", generator.choice([0, 9])):
        joint = joint_slots.JointSlots.of(columns, 1, SIZE)
    rows = SparseRows(
        np.arange(SIZE), columns, values, joint, is_transition, discounts, ends, ranks
    )
    return rows, phi


@given(st.integers(0, 1000), st.sampled_from([0, 0.4, 1]), st.booleans(), st.integers(1, 19))
def test_products_and_sums_are_those_of_lstd_lambda(seed, trace, transposed, count):
    generator = np.random.default_rng(seed)
    rows, phi = random_rows(generator)
    traces = phi.copy()
    for row in range(1, ROWS):
        traces[row] += trace * rows.discounts[row - 1] * traces[row - 1]
    traces *= rows.is_transition[:, None]
    A = traces.T @ (phi - rows.discounts[:, None] * np.roll(phi, -1, axis=0))
    counted = phi[rows.is_transition]
    system = SparseOperator(rows, "all", float(trace))

    models = generator.normal(size=(SIZE, count + 2))
    no_lanes = np.zeros((SIZE, 0))
    request = Operands(transposed, models, no_lanes, no_lanes)
    response = system.respond(request, Workload(passes=1), np.arange(SIZE), weight=0.5)
    expected = (A.T if transposed else A) @ models[:, :count]
    np.testing.assert_allclose(2 * response.products, expected, atol=1e-9)
    np.testing.assert_allclose(
        2 * response.value_squares, np.square(counted @ models[:, -2:]).sum(0)
    )

    block = np.array([0, 2, 3, 7])
    for found, whole in zip(system.block_sums(block), (A, counted.T @ counted), strict=True):
        np.testing.assert_allclose(found, whole[np.ix_(block, block)], atol=1e-9)
    rewards = generator.normal(size=ROWS)
    np.testing.assert_allclose(system.totals(rewards).b, traces.T @ rewards, atol=1e-9)


@given(st.integers(0, 1000), st.sampled_from([1, 3, 11]), st.sampled_from([7, 30, 75]))
def test_local_steps_are_those_of_a_plain_loop(seed, lanes, steps):
    generator = np.random.default_rng(seed)
    rows, phi = random_rows(generator)
    pulls = generator.normal(size=(SIZE, lanes))
    decay = generator.random(SIZE)
    request = Operands(False, np.zeros((SIZE, 3)), pulls, np.tile(decay[:, None], lanes))
    workload = Workload(passes=1, steps=steps)
    found = SparseOperator(rows, "all", 0.0).respond(request, workload, np.arange(SIZE)).changes

    squares = np.square(phi[rows.is_transition]).sum(axis=0)
    step_sizes = 1 / (max(1, steps / ROWS) * squares * (1 + decay) / TOTAL_STEP + 3 + decay)
    for lane in range(lanes):
        change = np.zeros(SIZE)
        for row in (ROWS - 1 - step % ROWS for step in range(steps)):
            own = phi[row] * rows.is_transition[row]
            error = (rows.discounts[row] * phi[(row + 1) % ROWS] - own) @ change
            direction = own * error + own**2 * (pulls[:, lane] - decay * change)
            change += step_sizes * direction / max(1, step_sizes @ own**2)
        np.testing.assert_allclose(found[:, lane], squares * change, atol=1e-9)
