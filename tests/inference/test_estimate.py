"""Sums, differences and multiples of estimates, against the episodes' influences in NumPy."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from local_fit import pooled_sums

from hftd.inference.errors import ErrorRequest, find_errors
from hftd.inference.estimate import EVERYONE, SetKey, mean_return, start_value
from hftd.inference.fitted import episode_sets, fit_model

COUNT = 120
_generator = np.random.default_rng(0)
X = _generator.normal(size=COUNT)
IS_TREATED = _generator.random(COUNT) < 0.3 + 0.3 * (X > 0)
Y = X + IS_TREATED + _generator.normal(size=COUNT) * (1 + IS_TREATED)
LOG = pl.DataFrame({"id": range(COUNT), "x": X, "y": Y, "arm": np.where(IS_TREATED, "t", "c")})
OPTIONS = {"episode": "id", "reward": "y", "features": ["x"], "gamma": 1, "ends": "terminal"}
FACTORS = st.floats(0.1, 3) | st.floats(-3, -0.1)


@pytest.fixture(scope="module")
def fitted():
    pooled = pooled_sums(LOG, OPTIONS | {"by": ["arm"]})
    return pooled, fit_model(pooled), episode_sets(pooled)


def standard_error(fitted, estimate):
    pooled, logged, _ = fitted
    sandwiches, _ = find_errors(pooled, {"": ErrorRequest([logged], [estimate])})
    return sandwiches[""].standard_error(estimate)


def of_mean(values, members):
    return values[members].mean(), members * (values - values[members].mean()) / members.sum()


def of_prediction(members):
    """Episodes of one row make TD a regression."""
    phi = np.column_stack([np.ones(COUNT), X])
    predicted = phi @ np.linalg.lstsq(phi, Y)[0]
    value, direct = of_mean(predicted, members)
    through_model = (Y - predicted) * (
        phi @ np.linalg.solve(phi.T @ phi, phi[members].mean(axis=0))
    )
    return value, direct + through_model


@given(FACTORS, FACTORS, FACTORS)
def test_any_combination_has_the_error_of_its_influences(fitted, a, b, c):
    _, logged, sets = fitted
    estimate = (
        a * mean_return(sets[SetKey("arm", "t")])
        - start_value(logged.model, sets[SetKey("arm", "c")]) * b
        + start_value(logged.model, sets[EVERYONE]) / c
    )
    parts = [
        of_mean(Y, IS_TREATED),
        of_prediction(~IS_TREATED),
        of_prediction(np.ones(COUNT, bool)),
    ]
    values, influences = zip(*parts, strict=True)
    factors = np.array([a, -b, 1 / c])
    assert estimate.value == pytest.approx(factors @ values)
    expected = np.linalg.norm(factors @ influences) * np.sqrt(COUNT / (COUNT - 1))
    assert standard_error(fitted, estimate) == pytest.approx(expected)


def test_an_estimate_less_itself_has_no_error(fitted):
    _, logged, sets = fitted
    for estimate in (mean_return(sets[EVERYONE]), start_value(logged.model, sets[EVERYONE])):
        assert standard_error(fitted, estimate) > 0.1
        assert standard_error(fitted, estimate - estimate) == 0
