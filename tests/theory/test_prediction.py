import itertools

import numpy as np
import pytest
from known import arrays_config, random_arrays, training

import hftd

DRAWN = {"low": 1, "high": 25}


@pytest.mark.parametrize("method", ["hftd", "fedtd", "local", "central"])
@pytest.mark.parametrize("steps", [[2, 30, 9], DRAWN])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_exact_prediction_meets_1000_runs(tmp_path, method, steps, seed):
    config = arrays_config(tmp_path, random_arrays(seed) | {"weights": [1, 2, 4]})
    settings = training(method=method, local_steps=steps, step_size=0.2, rounds=80) | {
        "repeats": 1000,
        "seed": seed,
    }
    predicted = hftd.analyze(config, settings)
    runs = hftd.run(config, settings)
    assert predicted.prediction_exact
    assert abs(predicted.predicted_error - runs.error) < 3 * runs.curve.error_se[-1]


def test_drawn_steps_against_every_possible_round(tmp_path):
    """With one state the steps have no noise, so the mean over all draws of K can be listed."""
    arrays = {
        "transitions": [[[1]]] * 3,
        "rewards": [[1], [4], [-2]],
        "features": [[1]],
        "weights": [1, 2, 3],
    }
    p = np.array([1, 2, 3]) / 6
    own = np.array([2, 8, -4])
    target = 1.0

    def rounds_from(theta):
        for K in map(np.array, itertools.product([1, 2, 3], repeat=3)):
            yield theta + (p @ K) * (p @ ((own - theta) * (1 - 0.85**K) / K))

    expected = np.mean(
        [(last - target) ** 2 for first in rounds_from(0.0) for last in rounds_from(first)]
    )
    settings = training(local_steps={"low": 1, "high": 3}, step_size=0.3, rounds=2)
    assert hftd.analyze(
        arrays_config(tmp_path, arrays, 0.5), settings
    ).predicted_error == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "settings",
    [
        {"sampling": "markov"},
        {"sampling": "markov", "method": "fedtd", "local_steps": DRAWN},
        {"average": True},
        {"method": "hftd-cv"},
        {"method": "hftd-cv", "local_steps": DRAWN},
        {"method": "hftd-cv", "sampling": "markov", "average": True, "step_size": "auto"},
        {
            "method": "hftd-acv",
            "average": "auto",
            "step_size": "auto",
            "local_steps": {"low": 1, "high": 30},
        },
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_approximations_are_within_15_percent(settings, seed):
    config = {"seed": seed, "repeats": 1500, "environment": {"kind": "garnet", "agents": 5}}
    settings = training(**{"rounds": 600, "local_steps": [2, 5, 10, 20, 25], **settings})
    predicted = hftd.analyze(config, settings)
    assert predicted.prediction_exact is False
    assert "approximate" in " ".join(predicted.notes)
    assert predicted.predicted_error == pytest.approx(hftd.run(config, settings).error, rel=0.15)


def test_what_costs_too_much_or_is_not_covered_says_so():
    with pytest.raises(hftd.TooCostlyError, match="operations"):
        hftd.analyze({"environment": {"kind": "garnet", "agents": 20_000}})
    partial = hftd.analyze(None, training(participation=0.5))
    assert partial.predicted_error is None
    assert "partial participation" in partial.notes[0]
    bold = hftd.analyze(
        {"environment": {"kind": "garnet"}}, training(method="hftd-cv", local_steps=300)
    )
    assert bold.predicted_error is None


@pytest.mark.parametrize(
    "settings",
    [
        {"local_steps": [2, 20, 5]},
        {"method": "hftd-cv", "average": True, "sampling": "markov", "local_steps": DRAWN},
    ],
)
def test_a_planned_run_reaches_the_error_and_half_of_it_does_not(settings):
    config = {"repeats": 300, "environment": {"kind": "garnet", "agents": 3}}
    settings = training(**settings)
    plan = hftd.plan(config, settings, error=0.01, max_local_steps=40)
    assert hftd.run(config, settings | plan.overrides).error <= 0.01
    assert (
        hftd.run(config, settings | plan.overrides | training(rounds=plan.rounds // 2)).error > 0.01
    )


def test_an_impossible_plan_gives_the_reason(two_agents):
    plan = hftd.plan(two_agents, error=1e-9, max_rounds=1000)
    assert not plan.feasible
    assert "statistical limit" in plan.reason


@pytest.mark.parametrize("rate", [0.25, 1.5])
def test_the_server_rate_counts_under_the_automatic_step(tmp_path, rate):
    """With A = 0.5 and one local step, α starts at 1. It is held for 8 rounds, and then falls."""
    arrays = {"transitions": [[[1]]], "rewards": [[1]], "features": [[1]]}
    hftd.register_method(hftd.Method(f"at rate {rate}", "steps", server_rate=rate))
    settings = training(method=f"at rate {rate}", step_size="auto", local_steps=1, rounds=16)
    found = hftd.analyze(arrays_config(tmp_path, arrays, 0.5), settings)
    assert found.spectral_radius == pytest.approx(1 - rate * 0.5 * 8 / 16)


def test_a_server_rate_that_makes_a_run_back_off_is_analysed_so():
    hftd.register_method(hftd.Method("eager", "steps", server_rate=16.0))
    config = {"repeats": 300, "environment": {"kind": "garnet", "agents": 5}}
    settings = training(method="eager", step_size="auto", rounds=1000)
    found = hftd.analyze(config, settings)
    runs = hftd.run(config, settings)
    assert found.stable
    assert "divided it by 8" in found.notes[0]
    assert "divided by 8" in runs.warnings[0]
    assert found.predicted_error == pytest.approx(runs.error, rel=0.15)
