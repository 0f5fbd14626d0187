"""Late entry, competing risks and curves, against known answers and a plain loop."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known import ROOT

import hftd

HERE = Path(__file__).parent
CHANNING = pl.read_csv(HERE / "channing.csv").filter(pl.col("exit") > pl.col("entry"))
ALIVE = {"start": "entry", "stop": "exit", "terminal": "cens", "rate": 1, "gamma": 1}
MGUS = pl.read_csv(HERE / "mgus2.csv").with_columns(
    months=pl.when(pstat=1).then("ptime").otherwise("futime"),
    outcome=pl.when(pstat=1).then(pl.lit("progression")).when(death=1).then(pl.lit("death")),
)
CAUSES = {"stop": "months", "terminal": "outcome", "causes": ["progression", "death"], "gamma": 1}


def test_channing_house_has_its_known_answer():
    result = hftd.fit(CHANNING, **ALIVE, origin=840, horizon=240)
    assert result.mean_return == pytest.approx(171.04, abs=0.005)
    assert result.mean_return_se == pytest.approx(5.28, abs=0.005)
    assert result.start_value == pytest.approx(result.mean_return)
    assert "never at risk after the origin: 17" in result.summary()


def test_mgus_has_its_known_incidences():
    result = hftd.fit(MGUS, **CAUSES, horizon=120)
    progression, death = result.causes
    assert (progression.name, death.name) == ("progression", "death")
    assert (progression.incidence, death.incidence) == pytest.approx((0.06372, 0.53182), abs=1e-5)
    errors = (progression.incidence_se, death.incidence_se)
    assert errors == pytest.approx((0.00680, 0.01406), abs=1e-5)
    assert (result.mean_return, result.mean_return_se) == pytest.approx(
        (progression.incidence, progression.incidence_se)
    )
    with pytest.raises(hftd.InputError, match=r"no row of 'outcome' is 'deaht'.*'death'"):
        hftd.fit(MGUS, **CAUSES | {"causes": ["progression", "deaht"]})


def aalen_johansen(rows, weights, times):
    """Return the time alive, the survival, both incidences and those at risk, at whole times."""
    entry, exit, cause = np.array(rows).T
    alive, survival, incidences = 0.0, 1.0, np.zeros(2)
    found = []
    for time in range(1, int(max(times)) + 1):
        at_risk = weights * (entry < time) * (time <= exit)
        hazards = np.array([at_risk @ ((exit == time) & (cause == each)) for each in (1, 2)])
        alive += survival
        incidences = incidences + survival * hazards / at_risk.sum()
        survival = 1 - incidences.sum()
        found.append([alive, survival, *incidences, at_risk.sum()])
    return np.array(found)[np.array(times, int) - 1]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-3, 4), st.integers(1, 6), st.integers(0, 2)), max_size=12))
def test_curves_and_their_errors_are_those_of_a_plain_loop(drawn):
    rows = [(0, 9, 0), (0, 3, 1), (-1, 6, 2)]
    rows += [(entry, max(entry, 0) + stay, cause) for entry, stay, cause in drawn]
    log = pl.DataFrame(rows, ["entry", "exit", "cens"], orient="row")
    curve = hftd.fit(log, **ALIVE, causes=[1, 2], origin=0, horizon=6, trace=0).curve_frame()
    curve = curve.filter(pl.col("time") % 1 == 0, pl.col("time") > 0)
    ones = np.ones(len(rows))
    expected = aalen_johansen(rows, ones, curve["time"])
    series = ["mean_return", "survival", "incidence[1]", "incidence[2]", "at_risk"]
    np.testing.assert_allclose(curve.select(series), expected, atol=1e-9)
    moved = [aalen_johansen(rows, ones + 1e-7 * one, curve["time"]) for one in np.eye(len(rows))]
    variances = np.square((np.array(moved) - expected) / 1e-7).sum(axis=0)
    errors = ["mean_return_se", "survival_se", "incidence_se[1]", "incidence_se[2]"]
    expected_errors = np.sqrt(variances[:, :4] * len(rows) / (len(rows) - 1))
    np.testing.assert_allclose(curve.select(errors), expected_errors, atol=1e-5)


def test_with_late_entry_the_model_values_those_who_are_under_way_at_the_origin():
    generator = np.random.default_rng(0)
    frail = generator.random(12_000) < 0.5
    entry = generator.uniform(50, 75, len(frail))
    exit = entry + generator.exponential(np.where(frail, 5.0, 15.0))
    log = pl.DataFrame({"entry": entry, "exit": exit, "cens": True, "frail": frail})
    result = hftd.fit(log, **ALIVE, origin=60, horizon=10, features=["frail"])
    predicted = result.predict(pl.DataFrame({"frail": [True, False]}))
    truth = [mean * (1 - np.exp(-10 / mean)) for mean in (5, 15)]
    assert (abs(predicted.values - truth) < 3 * predicted.standard_errors).all()


def test_where_nobody_or_few_are_at_risk_the_result_says_so():
    result = hftd.fit(CHANNING, **ALIVE, origin=700, horizon=300)
    assert result.mean_return is None
    assert "no episode is at risk" in result.model.flaw
    result = hftd.fit(CHANNING, **ALIVE, origin=760, horizon=300, by=["sex"])
    women, men = result.groups
    assert women.mean_return > 0
    assert men.mean_return is None
    assert men.curve.survival[-1] is None
    assert any("fewer than 10 episodes are at risk" in text for text in result.warnings)


ORDERS = pl.read_csv(ROOT / "src/hftd/examples/orders.csv").filter(pl.col("customer") % 7 == 0)
ORDERS = ORDERS.with_columns(kind=pl.col("customer") % 2, town=pl.col("customer") % 13)
EVENTS = {"episode": "customer", "time": "date", "until": "1997-12-31", "gamma": 0.999}
STEPS = {"episode": "customer", "terminal": "last", "gamma": 0.9}


@pytest.mark.parametrize(
    ("options", "horizon", "earlier"),
    [(EVENTS, 330, 300), (EVENTS | {"cluster": "town"}, 330, 300), (STEPS, 4, 2)],
)
def test_each_point_is_the_answer_for_that_horizon(options, horizon, earlier):
    is_last = pl.int_range(pl.len()).over("customer") == pl.len().over("customer") - 1
    log = ORDERS.with_columns(last=is_last & (pl.col("town") > 3))
    whole, short = (
        hftd.fit(log, **options, reward="amount", by=["kind"], horizon=each, trace=0)
        for each in (horizon, earlier)
    )
    for long, cut in zip([whole, *whole.groups], [short, *short.groups], strict=True):
        point = long.curve.time.index(earlier)
        assert long.curve.mean_return[point] == pytest.approx(cut.mean_return)
        assert long.curve.mean_return_se[point] == pytest.approx(cut.mean_return_se)
        assert long.curve.survival[point] == pytest.approx(cut.curve.survival[-1])
        assert (long.curve.time[-1], long.curve.mean_return[-1]) == (horizon, long.mean_return)


def test_a_curve_ends_where_the_data_do_unless_every_episode_has_ended():
    log = pl.DataFrame({"days": [1, 2, 3, 4], "died": [1, 1, 1, 0]})
    options = {"stop": "days", "terminal": "died", "rate": 1, "gamma": 1, "horizon": 5}
    censored = hftd.fit(log, **options).curve
    assert censored.survival[censored.time.index(4)] == pytest.approx(0.25)
    assert (censored.mean_return[-1], censored.survival[-1]) == (None, None)
    ended = hftd.fit(log.with_columns(died=1), **options).curve
    assert (ended.mean_return[-1], ended.survival[-1], ended.at_risk[-1]) == (
        pytest.approx(2.5),
        0,
        0,
    )


def test_the_curves_are_a_frame_and_a_file(tmp_path):
    result = hftd.fit(MGUS, **CAUSES, horizon=120, by=["sex"], out=tmp_path / "fit")
    frame = result.curve_frame()
    assert frame["level"].unique(maintain_order=True).to_list() == [None, "F", "M"]
    men = frame.filter(level="M")["incidence[death]"]
    assert men[-1] == result.groups[1].causes[1].incidence
    stored = pl.read_csv(tmp_path / "fit/curves.csv")
    np.testing.assert_allclose(stored.drop("column", "level"), frame.drop("column", "level"))
    assert hftd.load(tmp_path / "fit").curve == result.curve
