"""Shorter ways to the same numbers: combinations of levels, and factors of a stable A."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hftd.td.joint_slots import JointSlots
from hftd.td.linear_system import LARGEST_EXACT_SPECTRUM, LinearSystem


@given(st.integers(0, 1000))
def test_combinations_give_each_row_its_value(seed):
    generator = np.random.default_rng(seed)
    hour, day, unit = generator.integers([3, 4, 200], size=(1000, 3)).T
    slots = [0 * hour, 1 + hour, 4 + day, 8 + 4 * hour + day, 20 + unit]
    columns = np.column_stack(slots).astype(np.int32)
    joint = JointSlots.of(columns, valued=1, size=220)
    model = np.append(generator.normal(size=220), np.zeros(joint.size - 220))
    model += np.bincount(joint.combinations, model[joint.members], joint.size)
    assert joint.columns.shape[1] == 3
    np.testing.assert_allclose(model[joint.columns].sum(axis=1), model[columns].sum(axis=1))


@pytest.mark.parametrize("flaw", [None, "a repeated feature", "instability"])
def test_a_large_system_has_the_least_solution_and_its_stability_is_told(flaw):
    generator = np.random.default_rng(0)
    size = LARGEST_EXACT_SPECTRUM + 5
    phi = generator.normal(size=(2000, size)) * generator.uniform(0.1, 10, size)
    phi[:, 0] = 0
    phi[:, 1] = phi[:, 2] if flaw == "a repeated feature" else phi[:, 1]
    following = 0.5 * np.roll(phi, -1, axis=0)
    following[:, 3] += 2 * phi[:, 3] * (flaw == "instability")
    A = phi.T @ (phi - following)
    b = phi.T @ generator.normal(size=len(phi))
    system = LinearSystem(A, b, phi.T @ phi)
    inverse = np.linalg.pinv(A, rcond=1e-12)
    np.testing.assert_allclose(system.solution, inverse @ b, atol=1e-9)
    np.testing.assert_allclose(system.solve_transposed(b), b @ inverse, atol=1e-9)
    np.testing.assert_allclose(system.value_root @ system.value_root.T, system.C, atol=1e-6)
    assert (system.least_rate > 0) == (flaw != "instability")
    assert ("basis" in vars(system)) == bool(flaw)
