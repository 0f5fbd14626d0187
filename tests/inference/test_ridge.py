"""A ridge on the narrow path, against plain NumPy."""

import numpy as np
import polars as pl
import pytest
from wide_cases import OPTIONS, ExactFit, random_log

import hftd

LOG = random_log(0, episodes=300, censored=0.1)
RIDGE = OPTIONS | {"gamma": 0.9, "ridge": 3, "trace": 0}


def test_a_ridge_counts_as_so_many_rows_without_an_effect():
    log = pl.DataFrame({"id": [1, 2, 3], "ward": ["a", "a", "b"], "cost": [5, 7, 12]})
    options = {"episode": "id", "reward": "cost", "gamma": 1, "ends": "terminal"}
    result = hftd.fit(log, **options, features=["ward"], intercept=False, ridge=2)
    assert result.coefficients == pytest.approx({"ward=a": 12 / (2 + 2), "ward=b": 12 / (1 + 2)})


@pytest.mark.parametrize("options", [{}, {"trace": 0.6}, {"weights": "sites"}])
def test_every_level_and_each_combination_that_occurs_is_a_feature(options):
    log = LOG.filter(~((pl.col("place") == 2) & (pl.col("shift") == "b")).any().over("episode"))
    result = hftd.fit(log, **RIDGE | options)
    exact = ExactFit(log, **RIDGE | options)
    assert "place=2:shift=b" not in result.coefficients
    assert result.coefficients == pytest.approx(exact.coefficients, abs=1e-8)
    assert (result.features, result.ridge, result.base_levels) == (len(exact.theta), 3, {})
    everyone = np.ones(exact.first.sum(), bool)
    assert result.start_value_se == pytest.approx(exact.start_value_se(everyone))


@pytest.mark.parametrize("terms", [{}, {"categorical": ["shift"], "interactions": []}])
@pytest.mark.parametrize("method", ["hftd-cv", "scafflsa"])
def test_rounds_of_training_reach_the_ridges_solution(method, terms):
    options = RIDGE | terms | {"ridge": 300}
    solved = hftd.fit(LOG, **options).predict(LOG).values
    trained = hftd.fit(LOG, **options, method=method, local_steps=400, rounds=300)
    gap = np.linalg.norm(trained.predict(LOG).values - solved) / np.linalg.norm(solved)
    assert gap < (2e-4 if method == "hftd-cv" else 0.01)


def test_what_was_never_seen_has_no_effect():
    result = hftd.fit(LOG, **RIDGE)
    rows = pl.DataFrame({"x": [2.0, 2.0], "unit": [999, 3], "place": [1, 777], "shift": ["z", "a"]})
    effects = result.coefficients
    base = effects["intercept"] + 2 * effects["x"]
    predicted = result.predict(rows)
    assert predicted.values == pytest.approx([base + effects["place=1"], base + effects["unit=3"]])
    assert "taken to have no effect" in predicted.warnings[0]
    assert np.isnan(result.predict(rows, unseen="empty").values).all()


@pytest.mark.parametrize("method", ["lstd", "hftd-wide"])
def test_plain_numbers_that_repeat_others_are_still_dropped(method):
    log = LOG.with_columns(twice=2 * pl.col("x"), zero=0)
    result = hftd.fit(log, **RIDGE | {"features": ["x", "twice", "zero"]}, method=method)
    assert result.coefficients == pytest.approx(ExactFit(LOG, **RIDGE).coefficients, abs=1e-6)
    assert [warning.rpartition(" ")[2] for warning in result.warnings[:2]] == ["zero.", "twice."]


@pytest.mark.parametrize("method", ["lstd", "hftd-wide"])
@pytest.mark.parametrize("noise", [1, 10])
def test_auto_finds_the_ratio_of_the_noise_to_the_effects(noise, method):
    generator = np.random.default_rng(0)
    level = generator.integers(200, size=40_000 if noise > 1 else 1500)
    reward = generator.normal(size=200)[level] + noise * generator.normal(size=len(level))
    log = pl.DataFrame({"level": level, "reward": reward}).with_row_index()
    options = {"episode": "index", "reward": "reward", "gamma": 1, "ends": "terminal"}
    result = hftd.fit(log, **options, categorical=["level"], ridge="auto", method=method)
    # The best ridge is σ²/τ², and the ridges that are tried lie a factor of ten apart.
    assert abs(np.log10(result.ridge / noise**2)) < 0.5
    assert result.options["ridge"] == "auto"


def test_auto_never_looks_at_the_holdout():
    spoiled = LOG.with_columns(reward=pl.col("reward") * (1 + 50 * (pl.col("episode") % 3 == 0)))
    options = RIDGE | {"ridge": "auto", "trace": "auto", "holdout": "held"}
    clean, other = (
        hftd.fit(log.with_columns(held=pl.col("episode") % 3 == 0), **options)
        for log in (LOG, spoiled)
    )
    assert (clean.ridge, clean.trace) == (other.ridge, other.trace)


def test_auto_says_when_there_are_too_few_episodes():
    with pytest.raises(hftd.InputError, match="too few episodes for --ridge auto"):
        hftd.fit(LOG.filter(pl.col("episode") == 1), **RIDGE | {"ridge": "auto"})
