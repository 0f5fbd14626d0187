"""`--history`: values beyond what was observed, and each episode's value as of a date."""

import datetime
import io

import customers
import numpy as np
import polars as pl
import pytest
from known import ROOT

import hftd

ORDERS = pl.read_csv(ROOT / "src/hftd/examples/orders.csv", try_parse_dates=True)
CDNOW = {"episode": "customer", "time": "date", "reward": "amount", "gamma": 1, "history": True}
CUT = datetime.date(1997, 9, 30)
A_YEAR = customers.OPTIONS | {"until": 365, "horizon": 730, "history": True}


@pytest.fixture(scope="module")
def cdnow():
    return hftd.fit(ORDERS, **CDNOW, until=CUT, horizon=273)


def test_cdnow_is_forecast_as_well_as_by_bg_nbd(cdnow):
    spent = ORDERS.group_by("customer", maintain_order=True).agg(
        pl.col("amount").filter(pl.col("date") > CUT).sum()
    )
    errors = cdnow.predict(ORDERS, until=CUT).values - spent["amount"].to_numpy()
    # BG/NBD with Gamma-Gamma, as `benchmarks/events.py` fits it, has 72.30.
    assert np.sqrt(np.mean(errors**2)) < 72.30


def test_nothing_comes_from_the_future(cdnow):
    past = ORDERS.filter(pl.col("date") <= CUT)
    assert hftd.fit(past, **CDNOW, until=CUT, horizon=273).coefficients == cdnow.coefficients
    with_future = cdnow.predict(ORDERS, until=CUT)
    np.testing.assert_allclose(with_future.values, cdnow.predict(past, until=CUT).values)
    assert with_future.skipped == ["Left out are events after the end of observation: 1,959."]


def test_what_happened_is_the_same_with_a_history():
    log = ORDERS.with_columns(shop=pl.col("customer") % 2)
    options = CDNOW | {"site": "shop", "until": CUT, "horizon": 100}
    with_it, without = (hftd.fit(log, **options | {"history": each}) for each in (True, False))
    np.testing.assert_allclose(
        *(each.site_frame().select("mean_return", "mean_return_se") for each in (with_it, without))
    )
    assert with_it.curve.mean_return == pytest.approx(without.curve.mean_return)


def test_one_year_values_two_in_each_segment_also_where_customers_quit_soon():
    generator = np.random.default_rng(0)
    stays = {"usual": 400, "fickle": 100}
    parts = [
        customers.orders(generator, 5000, 365, stay).with_columns(
            segment=pl.lit(name), customer=pl.col("customer") + 5000 * index
        )
        for index, (name, stay) in enumerate(stays.items())
    ]
    result = hftd.fit(pl.concat(parts), **A_YEAR, features=["segment"], by=["segment"])
    for group in result.groups:
        truth = 30 + 0.6 * stays[group.level] * (1 - np.exp(-730 / stays[group.level]))
        assert group.start_value == pytest.approx(truth, abs=3 * group.start_value_se)
        assert group.start_value_se < 0.035 * truth
    assert result.mean_return is None
    assert "rests on an assumption" in result.summary()
    assert not result.warnings


def test_standard_errors_are_as_large_as_the_estimates_vary():
    values, errors = [], []
    for seed in range(30):
        result = hftd.fit(customers.orders(np.random.default_rng(seed), 600, 365), **A_YEAR)
        values.append(result.start_value)
        errors.append(result.start_value_se)
    assert np.std(values) / np.mean(errors) == pytest.approx(1, abs=3 / np.sqrt(60))


@pytest.mark.parametrize(("horizon", "gamma"), [(300, 1), (300, 0.99), (None, 0.99)])
def test_a_rate_until_a_terminal_event_has_its_closed_form(horizon, gamma):
    generator = np.random.default_rng(1)
    joined = generator.uniform(0, 200, 3000)
    days = np.append(joined, joined + generator.exponential(100, 3000))
    log = pl.DataFrame(
        {"who": np.tile(np.arange(3000), 2), "day": days, "died": np.repeat([0, 1], 3000)}
    )
    options = {"episode": "who", "time": "day", "terminal": "died", "rate": 1, "until": 200}
    result = hftd.fit(log, **options, gamma=gamma, horizon=horizon, history=True)
    fading = 1 / 100 - np.log(gamma)
    truth = (1 - np.exp(-fading * (horizon or np.inf))) / fading
    assert result.start_value == pytest.approx(truth, abs=3 * result.start_value_se)
    predicted = result.predict(log, until=200, horizon=horizon and 90)
    has_died = days[3000:] <= 200
    assert not predicted.values[has_died].any()
    left = (1 - np.exp(-fading * (90 if horizon else np.inf))) / fading
    assert predicted.values[~has_died].mean() == pytest.approx(left, rel=0.1)


def test_predict_gives_each_episode_as_it_is_written_in_order_of_first_appearance(cdnow, tmp_path):
    (tmp_path / "new.csv").write_text(
        "customer,date,amount\n"
        "=zed,2024-03-01,20\n007,2024-01-31,5\nlate,2024-04-01,9\n=zed,2024-01-01,10\n"
        "007,2024-01-31,2.5\n=zed,2024-05-01,99\n"
    )
    predicted = hftd.predict(
        cdnow.save(tmp_path / "model"), tmp_path / "new.csv", until="2024-03-31"
    )
    assert predicted.episodes == ["=zed", "007"]
    written = pl.read_csv(io.BytesIO(predicted.to_csv()))
    assert written.drop("value").rows() == [("'=zed", 90, 30, 2, 30.0), ("007", 60, 60, 1, 7.5)]
    assert written["value"][0] > written["value"][1] > 0
    shorter = [
        cdnow.predict(tmp_path / "new.csv", until="2024-03-31", horizon=h).values
        for h in (10, 100, 273)
    ]
    assert (np.diff(shorter, axis=0) > 0).all()
    np.testing.assert_allclose(shorter[-1], predicted.values)


def test_predict_takes_the_features_that_hold_on_the_day_and_knows_sites_apart():
    log = ORDERS.with_columns(
        shop=pl.col("customer") % 2,
        basket=pl.when(pl.col("cds") > 1).then(pl.lit("large")).otherwise(pl.lit("small")),
    )
    result = hftd.fit(log, **CDNOW, site="shop", features=["basket", "cds"], until=CUT, horizon=90)
    rows = [(0, 1, 0, "small"), (0, 1, 5, "large"), (0, 1, 20, "small"), (1, 1, 0, "huge")]
    new = pl.DataFrame(rows, ["shop", "customer", "day", "basket"], orient="row").with_columns(
        date=pl.col("day").cast(pl.Date), amount=20.0, cds=2
    )
    with pytest.raises(hftd.InputError, match=r"row 4.*'huge' was not seen"):
        result.predict(new, until="1970-01-11")
    written = pl.read_csv(result.predict(new, until="1970-01-11", unseen="average").to_csv())
    assert written.select("shop", "basket", "count").rows() == [(0, "large", 2), (1, "huge", 1)]
    assert (written["value"] > 0).all()


def test_what_a_history_cannot_tell_is_refused(cdnow):
    for options, cause in [
        ({}, "with --until DATE"),
        ({"until": CUT, "horizon": 400}, "Fit it with --horizon 400 or more"),
        ({"until": CUT, "time_unit": "weeks"}, "counts time in days"),
    ]:
        with pytest.raises(hftd.InputError, match=cause):
            cdnow.predict(ORDERS, **options)
    plain = hftd.fit(ORDERS.head(200), **CDNOW | {"history": False}, until=CUT, horizon=90)
    with pytest.raises(hftd.InputError, match="Fit it with --history"):
        plain.predict(ORDERS, until=CUT)
    with pytest.raises(hftd.InputError, match="takes no --holdout"):
        hftd.fit(ORDERS, **CDNOW, until=CUT, horizon=90, holdout=0.2)
    with pytest.raises(hftd.InputError, match="With gamma = 1, rewards count for over 16 times"):
        hftd.fit(ORDERS, **CDNOW, until=CUT)
    with pytest.raises(hftd.InputError, match="3650 is over 16 times as long"):
        hftd.fit(ORDERS, **CDNOW, until="1997-03-31", horizon=3650)
