"""`check` against figures that are worked out from `predict` and the rows."""

import json

import polars as pl
import pytest
from known import FLIGHTS, SMALL_FIT, command, small_log

import hftd

EXAMPLES = FLIGHTS.parent
OLD = small_log(0, episodes=150)
NEW = small_log(1, episodes=150)
OPTIONS = SMALL_FIT | {"gamma": 1}


@pytest.fixture(scope="module")
def model():
    return hftd.fit(OLD, **OPTIONS)


def errors_of(model, log, **asked):
    returns = pl.col("reward").cum_sum(reverse=True).over("site", "episode")
    return log.with_columns(error=pl.lit(pl.Series(model.predict(log, **asked).values)) - returns)


def test_error_and_bias_are_those_of_the_predictions(model):
    checked = hftd.check(model, NEW.sample(fraction=1, shuffle=True, seed=0))
    scored = errors_of(model, NEW)
    assert checked.rmse == pytest.approx((scored["error"] ** 2).mean() ** 0.5)
    assert checked.bias == pytest.approx(scored["error"].mean())
    for site in checked.sites:
        own = scored.filter(pl.col("site") == site.name)["error"]
        assert (site.rows, site.bias) == (len(own), pytest.approx(own.mean()))
    centred = scored.group_by("site", "episode").agg((pl.col("error") - checked.bias).sum())[
        "error"
    ]
    squares = (centred**2).sum() * len(centred) / (len(centred) - 1)
    assert checked.bias_se == pytest.approx(squares**0.5 / NEW.height)
    gaps = [(each.predicted - each.realised) * each.rows for each in checked.calibration]
    assert sum(gaps) / checked.rows == pytest.approx(checked.bias)
    assert not any(drift.drifted for drift in checked.drift)


def test_the_fits_figures_stand_beside_them(model):
    checked = hftd.check(model, OLD)
    assert checked.fit.rmse == pytest.approx(checked.rmse)
    assert [site.fit.bias for site in checked.sites] == pytest.approx(
        [s.bias for s in checked.sites]
    )
    assert [drift.size for drift in checked.drift] == pytest.approx([0, 0, 0], abs=1e-9)
    held_out = hftd.fit(OLD, **OPTIONS, holdout=0.3)
    checked = hftd.check(held_out, NEW)
    assert checked.fit_was_held_out
    assert checked.fit.rmse == pytest.approx(held_out.holdout.groups[-1].shared)


def test_clusters_that_span_sites_count_once():
    model = hftd.fit(OLD.with_columns(day="episode"), **OPTIONS, cluster="day")
    checked = hftd.check(model, NEW.with_columns(day="episode"))
    sums = errors_of(model, NEW).group_by("episode").agg((pl.col("error") - checked.bias).sum())
    assert checked.bias_se == pytest.approx(
        ((sums["error"] ** 2).sum() * 150 / 149) ** 0.5 / NEW.height
    )


@pytest.mark.parametrize("options", [{}, {"auto": True}])
def test_it_names_the_columns_that_have_drifted(options):
    model = hftd.fit(OLD, **OPTIONS, **options)
    moved = NEW.with_columns(pl.col("x") + 10, pl.col("ward").replace({"b": "new", "c": "C"}))
    checked = hftd.check(model, moved, max_drift=0.8)
    drifts = {drift.column: drift for drift in checked.drift}
    assert [column for column, drift in drifts.items() if drift.drifted] == ["x", "ward"]
    # A mean of 1,300 rows has a standard error of 0.03 deviations, and a share one of 0.013.
    assert drifts["x"].size == pytest.approx(1, abs=0.12)
    assert drifts["ward"].size == pytest.approx(2 / 3, abs=0.1)
    assert checked.bias == pytest.approx(errors_of(model, moved, unseen="average")["error"].mean())
    assert not checked.passed
    assert len(checked.failures) == 1


def test_new_data_may_have_gaps_that_the_fit_had_not(model):
    gaps = NEW.with_columns(x=pl.when(pl.col("episode") > 0).then("x"))
    checked = hftd.check(model, gaps, missing="drop-episodes")
    assert checked.rmse == hftd.check(model, NEW.filter(pl.col("episode") > 0)).rmse


def test_with_a_horizon_first_rows_are_scored():
    model = hftd.fit(OLD, **OPTIONS, horizon=2)
    scored = errors_of(model, NEW.filter(pl.col("step") < 2)).filter(pl.col("step") == 0)
    assert hftd.check(model, NEW).rmse == pytest.approx((scored["error"] ** 2).mean() ** 0.5)


@pytest.mark.parametrize(
    ("name", "asked"), [("trial", {}), ("orders", {"until": "1998-06-30"}), ("repairs", {})]
)
def test_periods_events_and_evaluations_are_checked(name, asked):
    work = hftd.evaluate if name == "repairs" else hftd.fit
    result = work(config=EXAMPLES / f"{name}.toml")
    checked = hftd.check(result, next(EXAMPLES.glob(f"{name}.csv*")), **asked)
    assert abs(checked.bias) < checked.bias_se
    assert not any(drift.drifted for drift in checked.drift)
    if checked.fit:
        assert checked.rmse == pytest.approx(checked.fit.rmse, rel=0.01)
    if asked:
        with pytest.raises(hftd.InputError, match="--until"):
            hftd.check(result, EXAMPLES / "orders.csv")


def test_the_command_exits_with_3_past_a_limit(model, tmp_path):
    model.save(tmp_path / "model")
    NEW.with_columns(pl.col("reward") + 1).write_csv(tmp_path / "new.csv")
    arguments = ["check", tmp_path / "model", tmp_path / "new.csv"]
    passed = command(*arguments, "--max-bias", 5, "--json")
    assert passed.returncode == 0
    assert json.loads(passed.stdout).keys() >= {"rmse", "bias", "sites", "drift"}
    failed = command(*arguments, "--max-bias", 1)
    assert failed.returncode == 3
    assert "over the limit of 1" in failed.stdout


@pytest.mark.parametrize(
    ("log", "asked", "message"),
    [
        (NEW.drop("reward"), {}, "reward"),
        (NEW.with_columns(x=pl.lit("high")), {}, "'x'"),
        (NEW, {"max_rmse": float("nan")}, "--max-rmse"),
        (NEW, {"gamma": 0.5}, "gamma"),
    ],
)
def test_what_cannot_be_checked_names_the_cause(model, log, asked, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.check(model, log, **asked)
