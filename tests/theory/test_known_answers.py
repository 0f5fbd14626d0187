"""Values that were computed apart from the project, met to their printed digits."""

import numpy as np
import pytest
from known import arrays_config, training

import hftd


def same(found, expected, digits=8):
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.51 * 10.0**-digits)


def test_solutions_and_constants(two_agents):
    found = hftd.analyze(two_agents)
    same(found.target, [3.53250411, 4.81130639])
    same(found.local_targets, [[4.95358182, 4.58985728], [2.22461538, 5.52923077]])
    same(found.mixture["transitions"][0], [0.48297872, 0.48085106, 0.03617021])
    same(found.mixture["rewards"], [0.36170213, 1.40625, 1.2173913])
    same(
        [found.lambda_, found.dissimilarity, found.beta2, found.sigma2],
        [0.22401068, 0.26785797, 1.04280062, 26.30481785],
    )
    same(found.limit, [3.63026763, 4.77134452])
    same(hftd.analyze(two_agents, training(method="fedtd")).limit, [2.48405691, 5.32456699])
    same(found.statistical_limit, 0.03013812)
    same(hftd.analyze(two_agents, training(sampling="markov")).statistical_limit, 0.01199339)


@pytest.mark.parametrize(
    ("method", "rounds", "error"),
    [
        ("hftd", 0, 35.62725451),
        ("hftd", 10, 10.20253268),
        ("hftd", 200, 0.19298064),
        ("fedtd", 10, 12.96904541),
        ("fedtd", 200, 1.54975118),
    ],
)
def test_predicted_and_simulated_errors(two_agents, method, rounds, error):
    settings = training(method=method, rounds=rounds)
    same(hftd.analyze(two_agents, settings).predicted_error, error)
    runs = hftd.run(two_agents, settings | {"repeats": 4000})
    assert runs.error == pytest.approx(error, abs=3 * runs.curve.error_se[-1] + 1e-8)


def test_theorem_1(two_agents):
    loose = hftd.analyze(two_agents).theorem
    same(loose.bound, 8691.2797, 4)
    assert not loose.conditions_hold
    proven = hftd.analyze(two_agents, training(step_size=1e-4, rounds=100_000)).theorem
    same(proven.bound, 1.95552445)
    assert proven.conditions_hold


@pytest.mark.parametrize(
    ("winds", "values", "constants"),
    [
        (np.zeros((1, 4)), [-58.02353189, -44.16705701, -52.2211787], [0.01161727, 0]),
        (0.3 * np.eye(4), [-60.29930555, -45.42704964, -54.26937499], [0.01124836, 0.0562748]),
    ],
)
def test_gridworld(winds, values, constants):
    found = hftd.analyze({"environment": {"winds": winds}})
    same(found.target[[0, 5, 15]], values)
    same([found.lambda_, found.dissimilarity], constants)


def test_a_singular_system_gives_the_least_norm(tmp_path):
    arrays = {"transitions": [[[0.5, 0.5]] * 2], "rewards": [[1, 1]], "features": [[1, 2, 0]] * 2}
    found = hftd.analyze(arrays_config(tmp_path, arrays, gamma=0.5))
    same(found.target, [0.4, 0.8, 0])
    assert (found.rank, found.lambda_) == (1, pytest.approx(5))
    assert "singular" in found.notes[0]


def test_mixing_of_a_lazy_chain_and_a_periodic_one(tmp_path):
    arrays = {
        "transitions": [[[0.9, 0.1], [0.1, 0.9]], [[0, 1], [1, 0]]],
        "rewards": [[0, 1]] * 2,
        "features": np.eye(2),
    }
    found = hftd.analyze(arrays_config(tmp_path, arrays), training(sampling="markov"))
    assert found.mixing[0] == pytest.approx({"period": 1, "rate": 0.8, "factor": 0.5, "time": 4})
    assert found.mixing[1] == {"period": 2, "rate": 1, "factor": None, "time": None}
    assert found.theorem.bound is None
    assert "periodic" in found.theorem.note
    assert found.statistical_limit > 0
