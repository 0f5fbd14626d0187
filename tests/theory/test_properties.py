import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import arrays_config, random_arrays, stationary, training

import hftd

seeds = st.integers(0, 10**6)


def own_sums(arrays, gamma=0.8):
    phi = arrays["features"]
    for chain, rewards in zip(arrays["transitions"], arrays["rewards"], strict=True):
        weighted = phi.T * stationary(chain)
        yield weighted @ (phi - gamma * chain @ phi), weighted @ rewards


@given(seeds)
def test_the_target_solves_the_mixture_environment(tmp_path, seed):
    arrays = random_arrays(seed) | {"weights": np.random.default_rng(seed).uniform(0.1, 1, 3)}
    found = hftd.analyze(arrays_config(tmp_path, arrays))
    mixture = {key: np.array([found.mixture[key]]) for key in ("transitions", "rewards")}
    ((A, b),) = own_sums(arrays | mixture)
    np.testing.assert_allclose(A @ found.target, b, atol=1e-10)


@given(seeds, st.floats(0.01, 100))
def test_beta_and_kappa_satisfy_their_inequality(tmp_path, seed, scale):
    arrays = random_arrays(seed)
    found = hftd.analyze(arrays_config(tmp_path, arrays))
    thetas = found.target + scale * np.random.default_rng(seed).normal(size=(200, 3))
    directions = np.array([b - thetas @ A.T for A, b in own_sums(arrays)])
    each = np.square(directions).sum(axis=2).mean(axis=0)
    pooled = np.square(directions.mean(axis=0)).sum(axis=1)
    assert (each <= found.beta2 * pooled + found.kappa2 + 1e-9).all()


@given(
    seeds,
    st.lists(st.integers(1, 12), min_size=3, max_size=3),
    st.floats(0.05, 1),
    st.integers(0, 8),
)
def test_theorem_1_bounds_the_exact_error(tmp_path, seed, steps, share, magnitude):
    config = arrays_config(tmp_path, random_arrays(seed))
    settings = training(local_steps=steps, rounds=10**magnitude)
    largest = hftd.analyze(config, settings).theorem.largest_step
    found = hftd.analyze(config, settings | training(step_size=share * largest))
    assert found.theorem.conditions_hold
    assert found.prediction_exact
    assert found.theorem.bound >= found.predicted_error
    assert not hftd.analyze(
        config, settings | training(step_size=1.01 * largest)
    ).theorem.conditions_hold


@pytest.mark.parametrize(("agents", "K"), [(1, 1), (3, 4)])
def test_corollary_2_in_its_closed_form(tmp_path, agents, K):
    alpha = 1e-6
    T = 10**7
    N = agents
    settings = training(
        sampling="markov", local_steps=K, step_size=alpha, rounds=T, projection=50.0
    )
    found = hftd.analyze(arrays_config(tmp_path, random_arrays(1, agents)), settings)
    corollary = found.theorems[1]
    lam = found.lambda_
    H, beta2, kappa2, c, q, eta, rho, tau = corollary.constants.values()
    assert (H, c, tau) == (50, 1.8, math.ceil(math.log(alpha) / (K * math.log(rho))))
    c1 = 2 * c * eta
    q1 = 2 * q * eta
    drift = (
        (817 / lam**2 + 8 * tau**2 * alpha * c / lam)
        * (K - 1)
        * (2 * K - 1)
        / (3 - 6 * alpha**2 * c**2 * K * (K - 1))
    )
    noise = q1**2 / (N * K) + 2 * q * q1 * rho * (K - 1) / (N * K**2 * (1 - rho))
    noise += q1**2 * (N - 1) * (K - 1) * rho ** (4 * K * tau + 1) / (N * K**2 * (1 - rho))
    expected = (
        math.exp(-lam * alpha * K * T / 4) * found.target @ found.target
        + drift * alpha**2 * (8 * c**2 * (beta2 * H**2 + kappa2) + 4 * q**2)
        + 8 * alpha * (2 * K + 2 * tau**2 + 1) / lam * noise
        + 4 * alpha * (32 * c**2 * K + 16 * K * c + 8 * tau**2 * c + c1) * kappa2 / lam
        + 8 * alpha * H * (2 * c1 * H + q1 + 4 * beta2 * tau**2 * c * H) / lam
    )
    assert corollary.bound == pytest.approx(expected, rel=1e-12)
    assert corollary.bound == found.theorem.bound
    assert corollary.relies_on_projection
