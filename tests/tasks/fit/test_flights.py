import numpy as np
import polars as pl
import pytest
from known import FLIGHTS, FLIGHTS_CONFIG

import hftd

ANSWERS = {
    7: (
        -13.580055,
        [-10.0005, -0.5212, -17.7136, -0.1017, -1.9572, 0.4313, -10.5001, 5.6009, 5.5010],
    ),
    28: (
        -16.756639,
        [-26.9507, -0.2916, -15.9058, -0.0417, -2.7482, 2.2255, -6.0980, 3.2382, 1.8202],
    ),
}


@pytest.fixture(scope="module")
def flights():
    return pl.read_csv(FLIGHTS)


def distance(data, **options):
    fitted, exact = (
        hftd.fit(data, config=FLIGHTS_CONFIG, **options | own) for own in ({}, {"method": "lstd"})
    )
    values, truth = (hftd.predict(model, data).values for model in (fitted, exact))
    return fitted, np.linalg.norm(values - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("days", ANSWERS)
def test_lstd_meets_the_known_answers(flights, days):
    result = hftd.fit(flights.filter(pl.col("day") <= days), config=FLIGHTS_CONFIG, method="lstd")
    assert (
        round(result.start_value, 6),
        [round(x, 4) for x in result.coefficients.values()],
    ) == ANSWERS[days]
    assert list(result.coefficients)[-3:] == ["rain", "airport=JFK", "airport=LGA"]


def test_hftd_cv_converges_within_30_rounds(flights):
    result, gap = distance(flights, method="hftd-cv")
    assert result.converged
    assert result.rounds <= 30
    assert gap == pytest.approx(result.gaps[-1], rel=1e-6)
    assert gap <= 1e-4
    assert "lstd would have sent fewer bytes" in result.notes[-1]
    assert not result.warnings


def test_sparse_features_converge_too(flights):
    more = {
        "method": "hftd-cv",
        "categorical": ["hour"],
        "interactions": [["airport", "waited"]],
        "bins": {"visibility": [2, 9]},
    }
    result, gap = distance(
        flights, **more, tiles=[{"columns": ["backlog", "waited"], "tiles": 5, "tilings": 3}]
    )
    assert result.model.design.sparse
    assert gap <= 1e-4


def test_plain_averaging_settles_elsewhere_and_says_so(flights):
    few = flights.filter(pl.col("site").is_in(["FL", "VX", "WN"]))
    (_, near), (biased, far) = (
        distance(few, method=method, tolerance=5e-3) for method in ("hftd", "fedtd")
    )
    assert near <= 5e-3 < far
    assert "from the pooled solution" in biased.warnings[0]


def test_too_few_rounds_are_reported(flights):
    result = hftd.fit(flights, config=FLIGHTS_CONFIG, method="hftd-cv", rounds=2)
    assert (result.rounds, result.converged) == (2, False)
    assert "not converged" in result.warnings[0]


def test_the_held_out_table():
    smallest, everyone = hftd.fit(config=FLIGHTS_CONFIG, holdout="day>7", trace=0).holdout.groups
    assert smallest.name == "the 4 smallest (AS, F9, HA, YV)"
    table = [
        [round(x, 1) for x in (row.shared, row.own, row.constant)] for row in (smallest, everyone)
    ]
    assert table == [[59.4, 83.7, 73.1], [46.5, 46.3, 53.0]]
    assert everyone.personalized < min(everyone.shared, everyone.own)


def test_threads_give_the_same_bits(flights):
    large = flights.filter(pl.col("site").is_in(["B6", "EV", "UA"]))
    options = {"config": FLIGHTS_CONFIG, "method": "hftd-cv"}
    one, two = (hftd.fit(large, **options, threads=n).to_dict() for n in (1, 2))
    assert one == two
