"""No value depends on where periods are cut, or on where a number has its 0."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hftd

PERIODS = {"episode": "id", "stop": "stop", "terminal": "died", "reward": "cost", "rate": "care"}
ONE_ROW = {"episode": "id", "reward": "y", "gamma": 1, "ends": "terminal"}
MODELS = st.fixed_dictionaries(
    {"gamma": st.sampled_from([1, 0.99]), "ridge": st.sampled_from([0, 5])},
    optional={
        "horizon": st.sampled_from([30, 47.5]),
        "trace": st.sampled_from([0, 0.6, 1]),
        "interactions": st.sampled_from([[["x", "arm"]], [["x", "z"]], [["x", "z", "arm"]]]),
        "bins": st.just({"z": 3}),
        "tiles": st.just([{"columns": ["x"], "tiles": 3, "tilings": 2}]),
    },
)


def stays(seed, episodes=120):
    """Up to three periods each, in whole days so that times are tied, and some of no length."""
    generator = np.random.default_rng(seed)
    episode = np.repeat(np.arange(episodes), generator.integers(1, 4, episodes))
    rows = len(episode)
    log = pl.DataFrame({"id": episode, "days": generator.integers(1, 30, rows)})
    return log.with_columns(
        stop=pl.col("days").cum_sum().over("id").cast(float),
        died=pl.col("id").is_last_distinct() & (pl.col("id") % 3 > 0),
        arm=np.array(["a", "b"])[episode % 2],
        x=generator.normal(size=rows),
        z=generator.integers(6, size=episodes)[episode] * 1.0,
        cost=generator.exponential(5, rows),
        care=generator.uniform(0, 2, rows),
    )


def cut_in_two(log, seed):
    """Cut some periods anywhere, also at their very end. The cost and the death stay at the end."""
    generator = np.random.default_rng(seed)
    before_the_end = generator.choice([0, 0.1, 0.5, 0.99], len(log)) * log["days"].to_numpy()
    firsts = log.with_columns(stop=pl.col("stop") - before_the_end, died=False, cost=0.0, part=0)
    firsts = firsts.filter(generator.random(len(log)) < 0.6)
    return pl.concat([firsts, log.with_columns(part=1)]).sort("id", "stop", "part")


def figures(result, rows):
    values = result.predict(rows, raw=True, time="days" if "horizon" in result.options else None)
    overall = [result.trace, result.start_value, result.start_value_se]
    return [*overall, result.mean_return or 0, result.mean_return_se or 0, *values.values]


@settings(max_examples=20)
@given(st.integers(0, 1000), MODELS)
def test_cutting_periods_in_two_changes_nothing(seed, model):
    log = stays(seed)
    options = PERIODS | model | {"features": ["arm", "x"]}
    whole, cut = (hftd.fit(each, **options) for each in (log, cut_in_two(log, seed)))
    assert figures(cut, log) == pytest.approx(figures(whole, log), rel=1e-6, abs=1e-6)
    assert cut.coefficients == pytest.approx(whole.coefficients, rel=1e-6, abs=1e-6)
    assert cut.base_levels == whole.base_levels


@settings(max_examples=20)
@given(st.integers(0, 1000), MODELS, st.sampled_from([0.37, -2020, 1e6]))
def test_adding_a_constant_to_the_numbers_changes_no_value(seed, model, constant):
    log = stays(seed)
    moved = log.with_columns(pl.col("x", "z") + constant)
    options = PERIODS | model | {"features": ["arm", "x"]}
    plain, shifted = (figures(hftd.fit(each, **options), each) for each in (log, moved))
    assert shifted == pytest.approx(plain, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("features", [["year", "kind"], ["kind"], []])
def test_slopes_by_kind_survive_a_ridge_and_keep_their_own_units(features):
    generator = np.random.default_rng(0)
    log = pl.DataFrame({"id": range(4000), "year": generator.normal(2020, 3, 4000)})
    log = log.with_columns(kind=np.array(["a", "b"] * 2000))
    slope = np.array([-1, 1] * 2000)
    log = log.with_columns(y=slope * (log["year"].to_numpy() - 2020) + generator.normal(size=4000))
    result = hftd.fit(log, **ONE_ROW, features=features, interactions=[["year", "kind"]], ridge=10)
    values = result.predict(pl.DataFrame({"year": 2023, "kind": ["a", "b"]})).values
    assert values == pytest.approx([-3, 3], abs=0.15)

    is_centred = any("measure year from 20" in note for note in result.notes)
    assert is_centred == (not features)
    year = 2023 - is_centred * log["year"].mean()
    row = {"intercept": 1, "year": year, "kind=b": 1, "year:kind=b": year}
    by_hand = sum(value * row.get(name, 0) for name, value in result.coefficients.items())
    assert by_hand == pytest.approx(values[1])


@pytest.mark.parametrize("ridge", [0, 1])
def test_two_times_a_minute_apart_are_both_kept_and_an_exact_repeat_is_not(ridge):
    generator = np.random.default_rng(0)
    called = 1.7e9 + generator.uniform(0, 3e8, 2000)
    wait = generator.uniform(0, 60, 2000)
    log = pl.DataFrame({"id": range(2000), "called": called, "answered": called + wait})
    log = log.with_columns(y=wait + generator.normal(size=2000), days=called / 86400)
    result = hftd.fit(log, **ONE_ROW, features=["called", "answered", "days"], ridge=ridge)
    assert list(result.coefficients) == ["intercept", "called", "answered"]
    for name, truth in {"called": -1, "answered": 1}.items():
        assert abs(result.coefficients[name] - truth) < 3.5 * result.coefficient_se[name] < 0.01
    assert np.std(result.predict(log).values - wait) < 0.1
    assert result.warnings == [
        "These features repeat what other features say, and are dropped: days."
    ]


def test_a_huge_constant_in_the_rewards_changes_no_error():
    generator = np.random.default_rng(0)
    log = pl.DataFrame({"id": range(16000), "x": generator.normal(size=16000)})
    log = log.with_columns(y=0.2 * pl.col("x") + generator.normal(size=16000))
    plain, huge = (
        hftd.fit(log.with_columns(pl.col("y") + constant), **ONE_ROW, features=["x"])
        for constant in (0, 1e11)
    )
    assert huge.mean_return_se == pytest.approx(plain.mean_return_se, rel=1e-3)
    assert huge.coefficient_se == pytest.approx(plain.coefficient_se, rel=1e-3)
    assert len(huge.calibration) == len(plain.calibration)
    assert huge.warnings == []
