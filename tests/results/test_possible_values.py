"""A prediction is a value that a return can have, or none."""

import numpy as np
import polars as pl
import pytest
from wide_cases import OPTIONS, random_log

import hftd

ONE_ROW = {"episode": "id", "reward": "y", "gamma": 1, "ends": "terminal", "features": ["x"]}
X = np.random.default_rng(0).normal(size=2000)
CHANCE = np.random.default_rng(1).random(2000)


@pytest.mark.parametrize(
    ("y", "ends"),
    [
        (np.exp(1.5 * X), [0, None]),
        (-np.exp(-1.5 * X), [None, 0]),
        (1.0 * (X - CHANCE > 1.8), [0, 1]),
        (np.clip(5 + 4 * X, 1, 10), [1, 10]),
    ],
)
def test_a_row_gets_the_nearest_possible_value_unless_it_is_raw(y, ends):
    result = hftd.fit(pl.DataFrame({"id": range(2000), "x": X, "y": y}), **ONE_ROW)
    rows = pl.DataFrame({"x": [-500.0, 500.0]})
    raw = result.predict(rows, raw=True).values
    assert raw == pytest.approx(np.polyval(np.polyfit(X, y, 1), rows["x"].to_numpy()))
    predicted = result.predict(rows)
    assert predicted.values == pytest.approx(
        [value if end is None else end for value, end in zip(raw, ends, strict=True)]
    )
    assert (predicted.low <= predicted.values).all()
    assert (predicted.values <= predicted.high).all()
    assert predicted.warnings == []


def test_nobody_lives_longer_than_the_time_that_is_left():
    lifetime = np.exp(2 + X) * -np.log(CHANCE)
    log = pl.DataFrame(
        {"id": range(2000), "x": X, "years": np.minimum(lifetime, 20), "died": lifetime < 20}
    )
    result = hftd.fit(
        log,
        episode="id",
        stop="years",
        terminal="died",
        rate=1,
        gamma=1,
        horizon=10,
        features=["x"],
    )
    rows = pl.DataFrame({"x": 5.0, "time": [0, 6, 10]})
    assert result.predict(rows, time="time").values.tolist() == [10, 4, 0]
    assert result.predict(rows).values.tolist() == [10, 10, 10]


def test_a_combination_without_data_is_left_empty():
    log = pl.DataFrame({"id": range(90), "a": list("ppq") * 30, "b": list("uvu") * 30, "y": X[:90]})
    result = hftd.fit(log, **ONE_ROW | {"features": ["a", "b"]}, interactions=[["a", "b"]])
    rows = pl.DataFrame({"a": "q", "b": ["u", "v"]})
    predicted = result.predict(rows)
    assert np.isnan(predicted.values).tolist() == [False, True]
    assert "a=q:b=v" in predicted.warnings[0]
    assert np.isfinite(result.predict(rows, raw=True).values).all()


@pytest.mark.parametrize("method", ["hftd-wide", "hftd-cv"])
def test_a_model_that_was_cut_short_is_not_printed_or_used(method, monkeypatch, tmp_path):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 0)
    log = random_log(0)
    options = OPTIONS | {"gamma": 0.9, "ridge": 3, "method": method, "rounds": 2}
    result = hftd.fit(log, **options, holdout=0.3, out=tmp_path / "model")
    assert not result.converged
    assert f"{result.mean_return:.6g}" in result.summary(full=True)
    for words in ("start value", "Coefficients", "Terms", "excess"):
        assert words not in result.summary(full=True)
    assert (result.holdout is None) == (method == "hftd-wide")
    with pytest.raises(hftd.InputError, match="not converged after 2 rounds"):
        hftd.predict(tmp_path / "model", log)


def test_by_default_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    from hftd.solvers import krylov
    from hftd.td.wide_solver import Effort

    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 0)
    monkeypatch.setattr("hftd.solvers.choice.MOST_NARROW_FEATURES", 10)
    monkeypatch.setattr(krylov, "effort_for", lambda *_: Effort(1e-3, 2, 4, local_steps=False))
    with pytest.raises(hftd.DivergenceError, match="not converged"):
        hftd.fit(random_log(0), **OPTIONS, gamma=0.9, ridge=3)


@pytest.mark.parametrize("method", ["hftd-wide", "lstd"])
def test_a_site_whose_own_rows_determine_no_model_is_not_scored(method):
    log = random_log(0, episodes=300).with_columns(held=pl.col("episode") % 4 == 0)
    last_site = log["site"].max()
    # None of its training episodes ends, so without a discount its values have no bound.
    never_ends = (pl.col("site") == last_site) & ~pl.col("held")
    log = log.with_columns(done=pl.col("done") * ~never_ends, x=pl.col("x") * ~never_ends)
    result = hftd.fit(log, **OPTIONS, gamma=1, ridge=3, holdout="held", method=method)
    *others, last = result.holdout.sites
    assert (last.own, last.sharing, result.holdout.groups[-1].own) == (None, "unclear", None)
    assert all(site.own > 0 for site in others)
    assert last.shared > 0


def test_a_horizon_that_no_episode_comes_near_gives_no_values():
    log = pl.DataFrame({"id": range(2000), "x": X, "years": 5 * CHANCE, "died": X > 1})
    options = {"episode": "id", "stop": "years", "terminal": "died", "rate": 1, "gamma": 1}
    result = hftd.fit(log, **options, horizon=10)
    assert result.summary().startswith(
        "The average time per episode, up to time 10, cannot be told"
    )
    with pytest.raises(hftd.InputError, match="No episode is followed up to the horizon of 10"):
        result.predict(log)
