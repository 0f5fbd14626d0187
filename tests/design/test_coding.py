"""On one-row episodes, a fit is least squares with treatment coding."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.formula.api import ols

import hftd

GENERATOR = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "id": range(500),
        "a": GENERATOR.choice(["p", "q", "r"], 500),
        "b": GENERATOR.choice(["u", "v"], 500),
        "c": GENERATOR.choice([2, 10, 30], 500),
        "x": GENERATOR.normal(5, 2, 500),
        "y": GENERATOR.normal(size=500),
    }
)
ONE_ROW = {"episode": "id", "reward": "y", "gamma": 0.9, "ends": "terminal", "method": "lstd"}


def factors(name):
    """The same for both programs' names of one coefficient."""
    parts = re.sub(r"C\((\w), [^:]*\)\[(?:T\.)?(\w+)\]", r"\1=\2", name).lower()
    return frozenset(parts.split(":"))


@pytest.mark.parametrize("reference", [{}, {"a": "q"}, {"a": "r", "b": "v", "c": 10}])
@pytest.mark.parametrize(
    "terms",
    ["a b c x", "a b c a:b", "a b c x x:a x:b:a a:b x:b", "a b c a:b:c a:b a:c b:c", "a b c x:a"],
)
def test_coefficients_and_names_are_those_of_statsmodels(terms, reference):
    bases = {"a": "p", "b": "u", "c": 2} | reference
    coded = {column: f"C({column}, Treatment({level!r}))" for column, level in bases.items()}
    formula = re.sub("[abc]", lambda match: coded[match[0]], terms.replace(" ", " + "))
    peer = ols(f"y ~ {formula}", pd.DataFrame(ROWS.to_dict(as_series=False))).fit(cov_type="HC0")
    result = hftd.fit(
        ROWS,
        **ONE_ROW,
        features=[term for term in terms.split() if ":" not in term],
        interactions=[term.split(":") for term in terms.split() if ":" in term],
        categorical=["c"],
        reference=reference,
    )
    for ours, theirs in (
        (result.coefficients, peer.params),
        (result.coefficient_se, peer.bse * np.sqrt(500 / 499)),
    ):
        expected = {factors(name): value for name, value in theirs.items()}
        assert {factors(name): value for name, value in ours.items()} == pytest.approx(expected)
    assert result.base_levels == {column: str(level) for column, level in bases.items()}
    assert f"a={bases['a']}, b={bases['b']}" in result.summary(full=True)
    assert result.warnings == []


def test_a_base_combination_without_data_is_named():
    rows = ROWS.filter((pl.col("a") != "p") | (pl.col("b") != "u"))
    result = hftd.fit(rows, **ONE_ROW, features=["a", "b"], interactions=[["a", "b"]])
    assert "no data, and are dropped: a=p:b=u" in result.warnings[0]
    assert "repeat what other features say, and are dropped: a=r:b=v" in result.warnings[1]
