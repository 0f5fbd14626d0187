import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hftd.td.subspace import Subspace


@given(st.integers(0, 1000), st.integers(1, 6))
def test_it_finds_the_fixed_point_among_any_directions(seed, count):
    generator = np.random.default_rng(seed)
    A = 8 * np.eye(8) + generator.normal(size=(8, 8))
    b = generator.normal(size=8)
    directions = generator.normal(size=(count, 8))
    subspace = Subspace.starting(b)
    # A repeated direction and one of zeros add nothing.
    for direction in [*directions, 2 * directions[0], np.zeros(8)]:
        subspace.extend(direction.copy(), A @ direction, 8, np.ones(8))
    expected = np.linalg.solve(directions @ A @ directions.T, directions @ b) @ directions
    np.testing.assert_allclose(subspace.solution, expected, atol=1e-9)
    np.testing.assert_allclose(subspace.residual, b - A @ expected, atol=1e-9)
    assert not subspace.indefinite
