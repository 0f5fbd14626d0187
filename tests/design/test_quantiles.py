"""Bins and tiles lie at the quantiles of the pooled rows."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hftd

ONE_ROW = {"site": "site", "episode": "id", "reward": "y", "gamma": 1, "ends": "terminal"}
SHAPES = {
    "skewed": lambda generator: generator.lognormal(0, 2, 3000),
    "with a stray value": lambda generator: np.append(generator.normal(size=2999), 1e9),
    "far from 0": lambda generator: generator.normal(1.7e9, 100, 3000),
}


def as_log(x, y=0.0):
    """Each site has another part of the range."""
    log = pl.DataFrame({"id": range(len(x)), "x": x, "site": np.argsort(np.argsort(x)) // 1000})
    return log.with_columns(y=y + np.random.default_rng(12345).normal(0, 0.1, len(x)))


def bins_of(x, count, **options):
    design = hftd.fit(as_log(x), **ONE_ROW, bins={"x": count}, **options).model.design
    return design.terms[1].groups[0]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(list(SHAPES)), st.sampled_from([2, 4, 10]))
def test_bins_hold_equally_many_rows(seed, shape, count):
    x = SHAPES[shape](np.random.default_rng(seed))
    sizes = np.bincount(bins_of(x, count).codes(x))
    assert sizes == pytest.approx([len(x) / count] * count, rel=0.011)


def test_tied_values_stay_together_under_round_edges():
    assert bins_of(np.tile([1.0, 2, 3, 4], 500), 4).levels == [
        "[-inf, 2)",
        "[2, 3)",
        "[3, 4)",
        "[4, inf)",
    ]
    assert bins_of(np.repeat([0.0, 7.0], [1900, 100]), 4).codes(np.array([0, 7])).tolist() == [0, 1]
    assert bins_of(np.ones(100), 4).levels == ["[-inf, inf)"]


@pytest.mark.parametrize("terms", [{"bins": {"x": 4}}, {"tiles": [{"columns": ["x"], "tiles": 4}]}])
def test_a_step_at_the_median_of_a_skewed_number_is_found(terms):
    x = SHAPES["skewed"](np.random.default_rng(0))
    log = as_log(x, np.where(x < np.median(x), 0.1, 0.9))
    rows = pl.DataFrame({"x": [0.1, 3.0]})
    assert hftd.fit(log, **ONE_ROW, **terms).predict(rows).values == pytest.approx(
        [0.1, 0.9], abs=0.03
    )
    even = hftd.fit(log, **ONE_ROW, **terms, spacing="even").predict(rows).values
    assert even[1] - even[0] < 0.75
