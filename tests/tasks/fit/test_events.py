"""Event tables and dates: known answers, a plain loop, and the ways in which people write them."""

import datetime

import customers
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known import ROOT

import hftd

ORDERS = pl.read_csv(ROOT / "src/hftd/examples/orders.csv", try_parse_dates=True)
CDNOW = {"episode": "customer", "time": "date", "reward": "amount", "gamma": 1}
FEW = ORDERS.filter(pl.col("customer") % 20 == 0)
DATE = pl.col("date")


def fit(table=FEW, **options):
    return hftd.fit(table, **CDNOW | {"until": "1997-12-31", "horizon": 330} | options)


def table(*rows, columns=("customer", "date", "amount")):
    return pl.DataFrame(rows, list(columns), orient="row")


@pytest.mark.parametrize(
    ("until", "horizon", "value", "error"),
    [("1998-06-30", 365, 90.427, 4.057), ("1997-12-31", 330, 86.354, 3.943)],
)
def test_cdnow_has_its_known_answers(until, horizon, value, error):
    result = fit(ORDERS, until=until, horizon=horizon)
    assert result.mean_return == pytest.approx(value, abs=1e-3)
    assert result.mean_return_se == pytest.approx(error, rel=1e-3)
    assert result.time_unit == "days"
    assert f"in the first {horizon} days" in result.summary()
    assert not any("censored" in warning for warning in result.warnings)


def test_the_mean_value_of_simulated_customers_is_right_and_its_interval_holds():
    options = customers.OPTIONS | {"until": 1095, "horizon": 730}
    truth = customers.true_value(730)
    result = hftd.fit(customers.orders(np.random.default_rng(0)), **options)
    assert result.mean_return == pytest.approx(truth, rel=0.02)
    trials = [
        hftd.fit(customers.orders(np.random.default_rng(seed), 400), **options, trace=0)
        for seed in range(40)
    ]
    scores = [(trial.mean_return - truth) / trial.mean_return_se for trial in trials]
    assert abs(np.mean(scores)) < 3 / np.sqrt(40)
    assert np.std(scores) == pytest.approx(1, abs=3 / np.sqrt(80))


EPISODE = st.tuples(
    st.integers(0, 8), st.lists(st.tuples(st.integers(0, 12), st.integers(-5, 9)), max_size=4)
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(EPISODE, max_size=5), st.integers(1, 9), st.sampled_from([0.8, 1.0]))
def test_the_mean_return_is_the_sum_of_each_days_mean_among_those_observed(drawn, horizon, gamma):
    until = 10
    episodes = [(0, [(0, 1)]), *drawn]
    rows = [(name, start, None, None) for name, (start, _) in enumerate(episodes)]
    for name, (start, events) in enumerate(episodes):
        rows += [(name, start, start + age, amount) for age, amount in events]
    expected = 0.0
    for age in range(horizon + 1):
        seen = [events for start, events in episodes if start + age <= until]
        total = sum(amount for events in seen for at, amount in events if at == age)
        expected += gamma**age * total / len(seen)
    log = table(*rows[::-1], columns=("customer", "joined", "date", "amount"))
    result = fit(log, start="joined", until=until, horizon=horizon, gamma=gamma, trace=0)
    assert result.mean_return == pytest.approx(expected, abs=1e-9)


WRITTEN = {
    "ISO text": (DATE.cast(pl.String), {}),
    "month first": (DATE.dt.strftime("%m/%d/%Y"), {}),
    "named months": (DATE.dt.strftime("%d %b %Y"), {}),
    "a given format": (DATE.dt.strftime("%d.%m.%y"), {"date_format": "%d.%m.%y"}),
    "eight digits": (DATE.dt.strftime("%Y%m%d").cast(int), {"until": 19971231}),
    "midnight, where the clocks change": (DATE.cast(pl.Datetime), {"time_zone": "Europe/Berlin"}),
    "a date in Python": (DATE, {"until": datetime.date(1997, 12, 31)}),
    "plain days": (DATE.cast(int), {"until": 10226}),
    "weeks": (DATE, {"time_unit": "weeks", "horizon": 330 / 7}),
    "a column of ends": (DATE, {"until": "end"}),
}


@pytest.mark.parametrize("way", WRITTEN)
def test_however_dates_are_written_the_answer_is_the_same(way):
    column, options = WRITTEN[way]
    log = FEW.with_columns(date=column, end=pl.lit("1997-12-31"))
    result = fit(log.sample(fraction=1, shuffle=True, seed=0), **options)
    assert result.mean_return == pytest.approx(fit().mean_return)


def test_times_of_day_count_and_a_date_as_the_end_covers_its_whole_day():
    log = table(
        ("a", "2024-03-01T18:00:00+01:00", 1),
        ("a", "2024-03-02T17:00:00Z", 10),
        ("a", "2024-03-02T17:00:01Z", 100),
        ("a", "2024-03-03T00:00:00Z", 1000),
    )
    assert fit(log, until="2024-03-02", horizon=1).mean_return == pytest.approx(11)
    result = fit(log, until="2024-03-02", horizon=30, time_unit="hours")
    assert result.mean_return == pytest.approx(111)
    assert "Left out are events after the end of observation: 1." in result.summary()


def test_a_terminal_event_ends_an_episode_and_events_count_1_without_a_reward():
    log = table(
        *[("a", 0, "visit"), ("a", 2, "died"), ("a", 2, "visit")],
        *[("b", 0, "visit"), ("b", 3, "visit"), ("b", 9, "died")],
        ("c", 7, "visit"),
        columns=("customer", "date", "kind"),
    ).with_columns(died=pl.col("kind") == "died")
    options = {"reward": None, "terminal": "died", "until": 6, "horizon": 5}
    result = fit(log, **options)
    assert (result.episodes, result.mean_return) == (2, pytest.approx(2))
    assert "episodes that start after it: 1" in result.summary()
    assert fit(log, **options, rate=1).mean_return == pytest.approx((2 + 5) / 2)
    with pytest.raises(hftd.InputError, match="marks the end, but the episode has rows after"):
        fit(log.with_columns(died=pl.col("date") == 0), **options)


def test_a_feature_holds_from_its_event_and_is_never_taken_from_the_future():
    rows = [(name, 0, 1, 0, "free") for name in range(12)]
    rows += [(name, 0, 4, 0, "paid") for name in range(6)]
    log = table(*rows, columns=("customer", "joined", "date", "amount", "plan"))
    log = log.with_columns(fee=(pl.col("plan") == "paid") * 3.0)
    assert fit(log, rate="fee", until=20, horizon=10).mean_return == pytest.approx(7 * 3 / 2)
    with pytest.raises(hftd.InputError, match="'plan' changes from event to event"):
        fit(log, start="joined", features=["plan"], until=20, horizon=10)


def test_without_a_horizon_a_start_value_has_the_first_event_or_is_not_given():
    seen = fit(ORDERS, horizon=None, gamma=0.9)
    assert seen.start_value == pytest.approx(seen.mean_return, rel=0.01)
    assert "Give --history, or a --horizon" in fit(horizon=None, gamma=0.995).model.flaw


def test_an_end_long_after_the_last_event_gets_a_warning():
    assert any(
        "No event comes after 1998-06-30" in text
        for text in fit(ORDERS, until="1998-12-31").warnings
    )


def test_inspect_suggests_the_options_of_an_event_table():
    found = hftd.inspect(FEW.sort("date"))
    assert found.options == {"episode": "customer", "time": "date", "reward": "amount"}
    assert (found.open_options, found.warnings) == (["until", "horizon", "gamma"], [])


def test_periods_may_have_dates_and_go_on_at_the_end_of_observation():
    log = table(
        ("2024-01-01", "2024-01-11"),
        ("2024-02-20", "2024-03-21"),
        ("2024-01-01", None),
        ("2024-03-27", "2024-04-20"),
        ("2024-04-02", None),
        columns=("joined", "left"),
    )
    options = {"start": "joined", "stop": "left", "ends": "terminal", "rate": 1, "gamma": 1}
    result = hftd.fit(log, **options, until="2024-03-31", horizon=60)
    assert result.mean_return == pytest.approx((10 + 30 + 60) / 3)
    assert (result.episodes, result.censored_rows) == (4, 1)
    assert not any("--origin" in warning for warning in result.warnings)
    with pytest.raises(hftd.InputError, match="If the period still goes on, give --until"):
        hftd.fit(log, **options)
    with pytest.raises(
        hftd.InputError, match="stops at 2024-01-01, before it starts at 2024-01-11"
    ):
        hftd.fit(log.head(1), **options | {"start": "left", "stop": "joined"})


def test_a_horizon_on_rows_with_dates_means_time_or_is_refused():
    options = {"episode": "customer", "order": "date", "reward": "amount", "gamma": 1}
    options |= {"ends": "terminal", "horizon": 2}
    with pytest.raises(
        hftd.InputError, match=r"would count rows, not days.*--time date and --until"
    ):
        hftd.fit(FEW.unique(["customer", "date"]), **options)
    with pytest.raises(hftd.InputError, match=r"is repeated.*give --time and --until"):
        hftd.fit(ORDERS, **options | {"horizon": None}, features=["cds"])
    monthly = table(*((1, f"2024-0{month}-01", month) for month in (1, 2, 3)))
    assert hftd.fit(monthly, **options, time_unit="months").mean_return == 3


@pytest.mark.parametrize(
    ("column", "options", "cause"),
    [
        (DATE, {"until": None}, "--time needs --until"),
        (DATE, {"until": 400}, "is a date, but --until is a number"),
        (DATE, {"until": "01/02/1998"}, "neither a number nor a date"),
        (DATE, {"until": "1990-01-01"}, "Every episode starts after --until"),
        (DATE, {"until": "date"}, "another row of the episode has another time"),
        (DATE, {"start": "late"}, "is before its 'late', 1997-02-01"),
        (DATE, {"order": "date"}, "has no --order"),
        (DATE.dt.strftime("%m/01/%Y"), {}, "the day or the month may come first"),
        (pl.when(DATE.dt.day() > 1).then(DATE), {}, "column 'date': the value is missing"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(column, options, cause):
    with pytest.raises(hftd.InputError, match=cause):
        fit(FEW.with_columns(date=column, late=pl.lit("1997-02-01")), **options)
