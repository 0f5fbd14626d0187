"""The wide flights, against values that were computed apart from the project."""

import numpy as np
import polars as pl
import pytest
from gmres_peer import problem, solved
from known import FLIGHTS
from wide_logs import FLIGHTS as OPTIONS
from wide_logs import FLIGHTS_CONFIG

import hftd

FIRST_VALUES = [-11.59652145, -10.35608687, -9.70082435]


@pytest.fixture(scope="module")
def flights():
    return pl.read_csv(FLIGHTS)


@pytest.fixture(scope="module")
def result():
    return hftd.fit(config=FLIGHTS_CONFIG, trace=0)


@pytest.fixture(scope="module")
def gap(flights):
    phi, *rest = problem(flights, OPTIONS)
    exact = phi @ solved(phi, *rest, "formed", 1e-11)
    assert exact[:3] == pytest.approx(FIRST_VALUES, abs=1e-7)
    return lambda fit: (
        np.linalg.norm(fit.predict(flights, raw=True).values - exact) / np.linalg.norm(exact)
    )


def test_the_default_is_within_a_thousandth_and_says_what_it_did(result, flights, gap):
    assert (result.features, result.ridge, result.method) == (16_230, 100, "hftd-wide")
    assert result.predict(flights[:3]).values == pytest.approx(FIRST_VALUES, rel=1e-3)
    assert result.converged
    assert gap(result) <= result.gaps[-1] <= 1e-3
    assert len(result.gaps) - 1 == result.rounds < result.exchanges
    assert len(result.coefficients) == len(result.coefficient_se) == 16_230
    assert result.base_levels == {}
    assert "nor the ridge's shrinkage" in result.notes[0]
    assert "excesses do not compare the sites" in result.notes[2]


def test_a_small_tolerance_gives_every_digit(flights):
    result = hftd.fit(flights, config=FLIGHTS_CONFIG, tolerance=1e-10)
    assert result.predict(flights[:3]).values == pytest.approx(FIRST_VALUES, abs=1e-7)


def test_four_exchanges_come_within_a_hundredth_but_do_not_claim_convergence(flights, gap):
    result = hftd.fit(flights, config=FLIGHTS_CONFIG, rounds=4, trace=0)
    assert (result.rounds, result.converged) == (4, False)
    assert 1e-3 < gap(result) < 1e-2
    assert "not converged after 4 rounds" in result.warnings[0]


def test_the_held_out_week(flights):
    fixed, chosen = (
        hftd.fit(
            flights, config=FLIGHTS_CONFIG, holdout="day>21", ridge=ridge, trace=0
        ).holdout.groups[-1]
        for ridge in (100, "auto")
    )
    assert (round(fixed.shared, 2), round(fixed.constant, 2)) == (37.57, 40.73)
    # `benchmarks/wide.py` finds no fixed ridge below this.
    assert chosen.shared <= 1.005 * 37.40


def test_a_model_of_three_weeks_predicts_the_fourth_with_its_new_planes(flights):
    model = hftd.fit(flights.filter(pl.col("day") <= 21), config=FLIGHTS_CONFIG, trace=0)
    later = flights.filter(pl.col("day") > 21)
    waits = later.select(pl.col("reward").cum_sum(reverse=True).over("site", "episode"))
    predicted = model.predict(later, raw=True)
    assert (
        round(float(np.sqrt(np.mean((predicted.values - waits["reward"].to_numpy()) ** 2))), 2)
        == 37.57
    )
    assert "taken to have no effect" in predicted.warnings[0]


def test_a_terms_importance_is_the_spread_of_its_effects(result, flights):
    terms = {term.name: term for term in result.terms}
    effects = [result.coefficients[f"plane={plane}"] for plane in flights["plane"]]
    assert terms["plane"].features == 3115
    assert terms["plane"].importance == pytest.approx(np.std(effects))
    assert max(map(abs, terms["plane"].largest.values())) == max(map(abs, effects))
    slope = abs(result.coefficients["backlog"])
    assert result.terms[0].importance == pytest.approx(slope * flights["backlog"].std(ddof=0))


def test_threads_give_the_same_bits(flights):
    large = flights.filter(pl.col("site").is_in(["B6", "EV", "UA"]))
    one, two = (hftd.fit(large, config=FLIGHTS_CONFIG, threads=n).to_dict() for n in (1, 2))
    assert one == two


def test_without_a_ridge_the_message_suggests_one(flights):
    with pytest.raises(hftd.InputError, match="Give --ridge auto"):
        hftd.fit(flights, config=FLIGHTS_CONFIG, ridge=0)
    with pytest.raises(hftd.InputError, match=r"limit of --method lstd\. Use --method auto"):
        hftd.fit(flights, config=FLIGHTS_CONFIG, method="lstd")


def test_flight_numbers_are_no_ids_even_on_one_day_but_a_ticket_is(flights):
    one_day = hftd.fit(flights.filter(pl.col("day") == 5), config=FLIGHTS_CONFIG)
    assert one_day.converged
    assert "'flight' looks like an ID" in one_day.warnings[0]
    tickets = flights.with_columns(plane=pl.format("{} {}", "site", "episode"))
    with pytest.raises(hftd.InputError, match="'plane' looks like an ID"):
        hftd.fit(tickets, config=FLIGHTS_CONFIG)
