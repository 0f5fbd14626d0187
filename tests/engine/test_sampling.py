import numpy as np
import pytest
from known import training
from scipy import stats

import hftd
from hftd.engine.engine import Engine
from hftd.engine.stepper import Stepper
from hftd.environments.catalogue import environment_settings
from hftd.methods.catalogue import algorithm_named
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.td.features import Features
from hftd.td.transitions import Transitions


@pytest.mark.parametrize("sampling", ["iid", "markov"])
def test_transitions_are_drawn_with_their_probabilities(sampling):
    federation = environment_settings({"kind": "garnet", "agents": 3}).federation()
    schedule = Schedule(
        algorithm_named("hftd"), sampling, 1, 0.1, LocalSteps.fixed(np.full(3, 1000))
    )
    edges = federation.transitions
    visits = np.zeros(len(federation.transitions), np.int64)
    Engine(federation, schedule, 0).count_visits(0, 0, 1000, visits)
    # A trajectory's draws are independent only given the state.
    group = np.repeat(np.arange(3), np.diff(federation.offsets)) * 30 + edges.state * (
        sampling == "markov"
    )
    expected = (
        edges.weight / np.bincount(group, edges.weight)[group] * np.bincount(group, visits)[group]
    )
    chi_square = ((visits - expected) ** 2 / expected).sum()
    assert 1e-3 < stats.chi2.sf(chi_square, len(visits) - len(set(group))) < 1 - 1e-3


@pytest.mark.parametrize("rows", [1, 2, 5, 64, 1000])
def test_a_shuffled_pass_visits_each_row_once(rows):
    index = np.arange(rows, dtype=np.int32)
    ones = np.ones(rows)
    stepper = Stepper(Features.tabular(rows), Transitions(index, index, ones, 0 * ones, ones), 3, 9)
    for passes in range(3):
        change, _ = stepper.change(0 * ones, 0 * ones, 0.5, rows, taken=passes * rows)
        assert (change == 0.5).all()


def test_steps_that_diverged_leave_no_trace_in_the_next():
    index = np.zeros(1, np.int32)
    one = np.ones(1)
    stepper = Stepper(
        Features.dense(one[:, None]), Transitions(index, index, one, 0 * one, one), 0, 0
    )
    assert np.isnan(stepper.change(one + 1, 0 * one, 1e200, 10, 0)[0]).all()
    assert stepper.change(0 * one, 0 * one, 0.5, 1, 0)[0] == 0.5


def test_a_time_budget_ends_the_steps_and_counts_them():
    index = np.zeros(1, np.int32)
    one = np.ones(1)
    stepper = Stepper(Features.dense(one[:, None]), Transitions(index, index, one, one, one), 0, 0)
    change, steps = stepper.change(0 * one, 0 * one, 1.0, 10**15, 0, seconds=0.05)
    assert 0 < steps < 10**15
    assert change[0] == steps


@pytest.mark.parametrize("method", ["hftd", "hftd-cv", "fedhsa", "local"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_threads_give_the_same_bits(method, repeats):
    config = {"repeats": repeats, "environment": {"kind": "garnet", "agents": 150, "features": 20}}
    settings = training(
        method=method,
        rounds=200,
        local_steps={"low": 2, "high": 30},
        participation=0.8,
        average=True,
    )
    one, *others = (hftd.run(config, settings, threads=threads) for threads in (1, 2, 5))
    for other in others:
        assert np.array_equal(one.theta, other.theta)
        assert one.curve == other.curve


def test_a_repeat_depends_on_the_seed_and_its_number_alone():
    few, many, other = (
        hftd.run({"repeats": r, "seed": s, "environment": {"seed": 0}})
        for r, s in ((2, 0), (5, 0), (2, 1))
    )
    assert np.array_equal(few.theta, many.theta[:2])
    assert len({row.tobytes() for row in [*many.theta, *other.theta]}) == 7


def test_updates_count_those_who_take_part():
    result = hftd.run({"repeats": 2}, training(rounds=50, local_steps=7, participation=0.5))
    assert result.updates == 2 * 50 * 5 * 7


def test_a_million_sparse_features_train_without_a_target():
    environment = {
        "kind": "garnet",
        "states": 2000,
        "features": 10**6,
        "active_features": 4,
        "gamma": 0.5,
    }
    result = hftd.run({"environment": environment}, training(rounds=300, step_size="auto"))
    assert result.theta.shape == (1, 10**6)
    assert 4000 < np.count_nonzero(result.theta) <= 8000
    assert result.error is None
    assert "too costly" in result.warnings[0]
