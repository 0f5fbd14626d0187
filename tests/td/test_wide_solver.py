"""The wide solver on small dense systems that are indefinite, against NumPy's eigenvalues."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from hftd.td.wide_solver import MEASURED, Effort, Products, WideSolver
from hftd.td.wide_system import WideSystem

SIZE = 25


@given(st.integers(0, 10_000), st.sampled_from([0.3, -0.05]), st.sampled_from([0, 5]))
def test_it_solves_an_indefinite_system_and_tells_whether_td_is_stable(seed, slowest, block):
    generator = np.random.default_rng(seed)
    squares = generator.uniform(1, 50, SIZE)
    # A triangular matrix has its rates on the diagonal, however indefinite it is.
    rates = np.append(slowest, generator.uniform(0.3, 1, SIZE - 1))
    triangle = np.diag(rates) + 0.3 * np.triu(generator.normal(size=(SIZE, SIZE)), 1)
    rotation = np.sqrt(squares)[:, None] * np.linalg.qr(generator.normal(size=(SIZE, SIZE)))[0]
    A = rotation @ triangle @ rotation.T
    b = generator.normal(size=SIZE)
    system = WideSystem(
        squares, np.zeros(SIZE), np.ones(SIZE, bool), np.arange(block), A[:block, :block]
    )
    solver = WideSolver([system], [b], Effort(1e-6, 200, 48, local_steps=False, confirms=True))
    while not solver.finished:
        models = solver.request().models
        measured = squares @ models[:, -MEASURED:] ** 2
        solver.absorb(Products(A @ models[:, :-MEASURED], measured, np.zeros((SIZE, 0))))
    assume(solver.indefinite or slowest < 0)
    assert solver.state.converged
    assert solver.unstable == (slowest < 0)
    exact = np.linalg.solve(A, b)
    np.testing.assert_allclose(solver.solutions[0], exact, atol=1e-5 * abs(exact).max())
