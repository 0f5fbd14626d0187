"""`--trace auto` keeps TD(0) where the features hold the state, and the returns where not."""

import numpy as np
import polars as pl
import pytest
import trace_cases as cases
from hypothesis import given, settings
from hypothesis import strategies as st
from known import SMALL_FIT, small_log
from wide_cases import OPTIONS, ExactFit, random_log

import hftd


def fitted(family, seed=0, **options):
    trial = family(np.random.default_rng(seed))
    return trial, hftd.fit(trial.log, **trial.options | options)


def error(trial, result):
    at_start = "horizon" in trial.options
    errors = result.predict(trial.rows, at_start=at_start).values - trial.values
    return np.sqrt(np.average(np.square(errors), weights=trial.weights))


@pytest.mark.parametrize("steps", [2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"cluster": "episode"}, {"horizon": 4}, {"ridge": "auto"}])
def test_a_start_that_later_rows_forget_keeps_its_value(steps, options):
    trial = cases.forgotten_start(np.random.default_rng(steps), steps)
    result = hftd.fit(trial.log, **trial.options | options)
    predicted = result.predict(trial.rows[:2], at_start=True)
    assert (abs(predicted.values - [0.9, 0.1]) < 3.5 * predicted.standard_errors).all()
    assert predicted.standard_errors.max() < 0.04
    assert result.trace > 0.95


def test_a_wide_model_gets_its_trace_too():
    trial, result = fitted(cases.a_wide_model_with_forgotten_starts)
    assert result.method == "hftd-wide"
    assert error(trial, result) < 0.3 * error(
        *fitted(cases.a_wide_model_with_forgotten_starts, trace=0)
    )


def test_where_the_features_hold_the_state_the_precision_of_td_is_kept():
    errors = {
        trace: np.mean(
            [error(*fitted(cases.thirty_states, seed, trace=trace)) for seed in range(6)]
        )
        for trace in (0, "auto", 1)
    }
    assert errors["auto"] < 1.1 * errors[0] < errors[1]


def test_the_trace_in_the_result_gives_the_same_model_at_any_sites():
    trial, result = fitted(cases.thirty_states_shown_as_ten)
    assert 0 < result.trace < 1
    given_trace = hftd.fit(trial.log, **trial.options, trace=result.trace)
    at_one_site = hftd.fit(trial.log.with_columns(site=0), **trial.options)
    for other in (given_trace, at_one_site):
        assert other.coefficients == pytest.approx(result.coefficients)


@pytest.mark.parametrize(
    ("options", "trace"),
    [({"method": "lstd"}, 0), ({"trace": 0}, 0), ({"trace": 0.3, "method": "lstd"}, 0.3)],
)
def test_a_named_method_or_trace_does_what_it_says(options, trace):
    trial = cases.forgotten_start(np.random.default_rng(0), steps=2)
    result = hftd.fit(trial.log, **trial.options | options)
    first, second = result.predict(trial.rows[:2]).values
    assert result.trace == trace
    assert first - second == pytest.approx(0.8 * trace, abs=0.08)


def test_rounds_of_training_reach_the_chosen_traces_model():
    trial, solved = fitted(cases.forgotten_start)
    trained = hftd.fit(trial.log, **trial.options, local_steps=500)
    assert (trained.method, trained.trace) == ("hftd-cv", solved.trace)
    assert trained.coefficients == pytest.approx(solved.coefficients, abs=1e-3)


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([0.3, 0.9, 1.0]), st.sampled_from([0.0, 0.2]))
def test_the_sums_of_any_trace_are_the_textbooks(seed, trace, censored):
    log = random_log(seed, episodes=60, censored=censored)
    options = OPTIONS | {"gamma": 0.9, "ridge": 3, "trace": trace}
    values = hftd.fit(log, **options).predict(log, raw=True).values
    assert ExactFit(log, **options).gap(values) < 1e-8


@pytest.mark.parametrize("trace", [1, "auto"])
def test_on_censored_periods_the_start_values_are_what_happened(trace):
    trial, result = fitted(cases.customers_who_quit_unseen, trace=trace, by="channel")
    for group, truth in zip(result.groups, trial.values, strict=True):
        assert group.start_value == pytest.approx(group.mean_return, rel=0.03)
        assert abs(group.start_value - truth) < 3.5 * group.start_value_se


def test_start_values_keep_the_level_of_what_happened_if_first_rows_look_like_others():
    trial, result = fitted(cases.no_step_among_the_features)
    assert result.start_value == pytest.approx(result.mean_return)
    assert result.start_value_se == result.mean_return_se
    first_rows = trial.log.filter(step=0)
    assert result.predict(first_rows, at_start=True).values.mean() == pytest.approx(
        result.mean_return
    )
    assert result.predict(trial.rows).values == pytest.approx([5.5, 11], abs=0.6)
    assert all(abs(site.excess) < 3.5 * site.excess_se for site in result.sites)
    assert result.warnings == []


def test_a_study_chooses_the_same_trace(tmp_path):
    pytest.importorskip("flwr")
    from whole_study import WholeStudy

    log = small_log(episodes=60).with_columns(reward=pl.col("reward") * pl.col("step"))
    options = SMALL_FIT | {"bins": {"x": 3}}
    local = hftd.fit(log, **options)
    deployed = WholeStudy(tmp_path, log, **options).serve()
    assert deployed.trace == local.trace > 0
    assert deployed.coefficients == pytest.approx(local.coefficients)
