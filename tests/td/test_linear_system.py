import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hftd.td.linear_system import LinearSystem


def random_system(seed, repeated=False):
    generator = np.random.default_rng(seed)
    phi = generator.normal(size=(50, 4)) * [1, 1e3, 1e-2, 1]
    if repeated:
        phi[:, 3] = phi[:, 0] - 5 * phi[:, 2]
    differences = phi - 0.5 * np.roll(phi, -1, axis=0)
    return LinearSystem(phi.T @ differences, phi.T @ generator.normal(size=50), phi.T @ phi)


@given(st.integers(0, 1000))
def test_solving_undoes_applying(seed):
    system = random_system(seed)
    x = np.random.default_rng(seed).normal(size=4)
    np.testing.assert_allclose(system.solve(system.apply(x)), x, atol=1e-8)
    np.testing.assert_allclose(system.solve_transposed(system.A.T @ x), x, atol=1e-8)
    np.testing.assert_allclose(system.solution, np.linalg.solve(system.A, system.b), rtol=1e-7)


@given(st.integers(0, 1000))
def test_a_repeated_feature_is_found_and_left_at_zero(seed):
    system = random_system(seed, repeated=True)
    assert system.redundant_features([0, 1, 2, 3]) == [3]
    assert system.redundant_features([3, 2, 1, 0]) == [0]
    solution = system.keeping(np.arange(4) < 3).solution
    expected = np.linalg.solve(system.A[:3, :3], system.b[:3])
    np.testing.assert_allclose(solution, [*expected, 0], rtol=1e-7)
