"""Horizons, periods, rates and traces, against closed forms and plain loops."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import SMALL_FIT, small_log

import hftd

SOLVED = SMALL_FIT | {"method": "lstd"}
PERIODS = {"episode": "id", "stop": "stop", "terminal": "died", "gamma": 1, "method": "lstd"}


def periods(*rows):
    return pl.DataFrame(rows, ["id", "start", "stop", "died", "cost"], orient="row")


@pytest.mark.parametrize("horizon", [1, 3, 9])
def test_a_horizon_counts_the_first_steps(horizon):
    data = small_log(episodes=40)
    counted = data.filter(pl.col("step") < horizon)
    expected = (counted["reward"] * 0.9 ** counted["step"]).sum() / 120
    result = hftd.fit(data, **SOLVED, horizon=horizon)
    assert [result.mean_return, result.start_value] == pytest.approx([expected] * 2)
    assert list(result.coefficients) == ["intercept", "x", "flag", "ward=c", "ward=café"]
    assert result.warnings == []


@pytest.mark.parametrize("first_step", [0, 1])
def test_values_depend_on_the_time_left(first_step):
    data = pl.DataFrame({"id": np.repeat(np.arange(30), 12), "year": np.tile(np.arange(12), 30)})
    data = data.with_columns(pl.col("year") + first_step, pay=1 + pl.col("id") % 2)
    options = {"episode": "id", "order": "year", "reward": "pay", "features": ["pay"], "gamma": 1}
    result = hftd.fit(data, **options, ends="censored", horizon=10, method="lstd")
    rows = pl.DataFrame({"pay": [1, 2, 2, 2], "year": [0, 4, 0, 10]})
    written = rows.with_columns(pl.col("year") + first_step)
    assert result.predict(written).values == pytest.approx([10, 12, 20, 0])
    assert result.predict(rows.rename({"year": "t"}), time="t").values == pytest.approx(
        [10, 12, 20, 0]
    )
    assert result.predict(written, at_start=True).values == pytest.approx([10, 20, 20, 20])
    with pytest.raises(hftd.InputError, match=r"lack the column 'year'.*--at-start"):
        result.predict(rows.drop("year"))
    with pytest.raises(hftd.InputError, match=r"row 2.*time is missing.*--at-start"):
        result.predict(pl.DataFrame({"pay": 1, "year": [1, None]}))
    with pytest.raises(hftd.InputError, match="Give one of them"):
        result.predict(written, time="year", at_start=True)
    with pytest.raises(hftd.InputError, match="before the episode's start"):
        result.predict(pl.DataFrame({"pay": [1], "year": [-1]}))


def test_an_order_that_is_no_elapsed_time_is_not_taken_for_one():
    data = small_log(episodes=30).with_columns(step=pl.col("step") + pl.col("episode"))
    result = hftd.fit(data, **SOLVED, horizon=3)
    with pytest.raises(hftd.InputError, match=r"'step' is not that time.*--time.*--at-start"):
        result.predict(data)


def test_a_rate_accrues_and_a_reward_comes_at_the_stop():
    data = periods((1, 0, 2, 0, 10), (1, 2, 7, 1, 100), (2, 0, 4, 1, 50))
    options = PERIODS | {"gamma": 0.9, "reward": "cost", "rate": 3}

    def accrued(time):
        return 3 * (0.9**time - 1) / math.log(0.9)

    returns = [accrued(7) + 10 * 0.9**2 + 100 * 0.9**7, accrued(4) + 50 * 0.9**4]
    assert hftd.fit(data, **options).mean_return == pytest.approx(np.mean(returns))
    returns[0] = accrued(4) + 10 * 0.9**2
    limited = hftd.fit(data, **options, start="start", horizon=4)
    assert [limited.mean_return, limited.start_value] == pytest.approx([np.mean(returns)] * 2)


def test_a_rate_from_a_column_with_durations_and_with_steps():
    data = periods((1, 0, 2, 0, 10), (1, 0, 3, 1, 100))
    options = {"episode": "id", "terminal": "died", "rate": "cost", "gamma": 1, "by": ["id"]}
    assert hftd.fit(data, **options).mean_return == 110
    assert hftd.fit(data, **options, duration="stop").mean_return == 320
    assert hftd.fit(data, **options, duration="stop", horizon=2.5).mean_return == 70


def test_a_censored_period_counts():
    data = periods(
        (1, 0, 2, 1, 0), (2, 0, 3, 0, 0), (3, 0, 4, 1, 0), (4, 0, 9, 0, 0), (5, 0, 0, 1, 0)
    )
    # A fifth die at once, a quarter of the rest at 2, and half of those still seen at 4.
    kaplan_meier = 0.8 * (2 + 0.75 * (2 + 0.5 * 1))
    result = hftd.fit(data, **PERIODS, rate=1, horizon=5)
    assert result.mean_return == pytest.approx(kaplan_meier)
    # Without a horizon, the model has one hazard: the deaths over all the time that was seen.
    assert hftd.fit(data, **PERIODS, rate=1).start_value == pytest.approx(18 / 3)


def test_a_far_horizon_does_not_make_the_grid_coarse():
    generator = np.random.default_rng(0)
    lifetimes = generator.exponential(10, 4000)
    leaves = generator.exponential(20, 4000)
    data = pl.DataFrame({"id": range(4000), "stop": np.minimum(lifetimes, leaves)})
    result = hftd.fit(data.with_columns(died=lifetimes < leaves), **PERIODS, rate=1, horizon=5000)
    assert [result.mean_return, result.start_value] == pytest.approx([10, 10], abs=3 * 0.23)


@given(st.integers(0, 10_000), st.sampled_from([1e-3, 0.1, 1, 86_400]))
def test_splitting_shuffling_and_units_of_time_change_nothing(seed, unit):
    generator = np.random.default_rng(seed)
    stop = generator.integers(2, 14, 60)
    whole = pl.DataFrame(
        {"id": range(60), "start": 0, "stop": stop, "died": generator.random(60) < 0.7}
    )
    middle = pl.Series(generator.integers(1, stop))
    halves = [whole.with_columns(stop=middle, died=False), whole.with_columns(start=middle)]
    split = pl.concat(halves, how="vertical_relaxed").sample(fraction=1, shuffle=True, seed=seed)
    split = split.with_columns(pl.col("start", "stop") * unit)
    plain = hftd.fit(whole, **PERIODS, rate=1, horizon=10)
    scaled = hftd.fit(split, **PERIODS, start="start", rate=1 / unit, horizon=10 * unit)
    tolerance = 0.02 if unit == 86_400 else 1e-9  # Days in seconds do not fall on the grid.
    assert scaled.mean_return == pytest.approx(plain.mean_return, rel=tolerance)
    assert scaled.start_value == pytest.approx(plain.start_value, rel=tolerance)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(1, 0, 2, 0, 0), (1, 3, 5, 1, 0)], {"start": "start"}, "row 2.*Add a row for the gap"),
        ([(1, 0, 2, 0, 0), (1, 1, 5, 1, 0)], {"start": "start"}, "Remove the overlap"),
        ([(1, 0, -2, 1, 0)], {}, "stops at -2, before it starts at 0"),
        ([(1, 0, 2, 0, 0), (1, 2, None, 1, 0)], {}, "column 'stop': the value is missing"),
        ([(1, 0, 2, 1, 0), (1, 2, 5, 0, 0)], {}, "has rows after it"),
        ([], {"stop": None, "start": "start"}, "--start needs --stop"),
        ([], {"duration": "cost"}, "Give one"),
        ([], {"stop": None, "horizon": 2.5}, "not a whole number of steps"),
        ([], {"features": ["stop"]}, "not known when it begins"),
        ([], {"horizon": 2, "features": ["cost"], "intercept": False}, "Drop --no-intercept"),
    ],
)
def test_impossible_times_are_named(rows, options, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.fit(periods(*rows), **PERIODS | {"rate": 1} | options)


@pytest.mark.parametrize("horizon", [None, 5])
def test_a_level_whose_episodes_are_all_censored_is_named(horizon):
    data = periods((1, 0, 2, 1, 0), (2, 0, 6, 1, 0), (3, 0, 3, 0, 1))
    with pytest.raises(hftd.DivergenceError, match="None does with cost=1"):
        hftd.fit(data, **PERIODS, rate=1, categorical=["cost"], horizon=horizon)


def test_late_starts_and_a_horizon_beyond_the_data_get_warnings():
    data = periods((1, 5, 7, 1, 0), (2, 0, 3, 0, 0))
    warnings = " ".join(hftd.fit(data, **PERIODS, start="start", rate=1, horizon=9).warnings)
    assert "give --origin" in warnings
    assert "Choose a shorter --horizon" in warnings


@pytest.mark.parametrize(("trace", "method"), [(0.6, "lstd"), (1, "lstd"), (0.6, "hftd-cv")])
def test_a_trace_gives_lstd_lambda(trace, method):
    data = small_log(episodes=20).with_columns(done=pl.col("done") * (pl.col("episode") % 4 > 0))
    A = np.zeros((3, 3))
    b = np.zeros(3)
    for rows in data.partition_by("site", "episode"):
        phi = np.column_stack([np.ones(len(rows)), rows["x"], rows["flag"]])
        if rows["done"][-1]:
            phi = np.vstack([phi, np.zeros(3)])
        eligibility = np.zeros(3)
        for step in range(len(phi) - 1):
            eligibility = 0.9 * trace * eligibility + phi[step]
            A += np.outer(eligibility, phi[step] - 0.9 * phi[step + 1])
            b += eligibility * rows["reward"][step]
    options = {"features": ["x", "flag"], "trace": trace, "method": method, "tolerance": 1e-8}
    result = hftd.fit(data, **SMALL_FIT | options)
    assert list(result.coefficients.values()) == pytest.approx(np.linalg.solve(A, b), rel=1e-5)
