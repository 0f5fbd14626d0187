"""Each way in which a number may mislead gets its warning, and ordinary logs get none."""

import interval_cases as cases
import numpy as np
import polars as pl
import pytest

import hftd


def fitted(case, **changes):
    trial = case(np.random.default_rng(1))
    return hftd.fit(trial.log, **{"method": "lstd"} | trial.options | changes)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (cases.features_miss_the_state, "far from the mean return.*--trace"),
        (cases.every_return_is_1, "far from the mean return, 1:"),
        (cases.one_cluster_holds_half, "A few large clusters"),
        (cases.lognormal_costs, "rare or extreme returns"),
        (cases.events_in_1_of_100, "rare or extreme returns"),
        (cases.informative_censoring, "are censored. All figures assume"),
    ],
)
def test_a_hard_case_gets_its_warning(case, words):
    assert any(pl.Series(fitted(case).warnings, dtype=pl.String).str.contains(words))


@pytest.mark.parametrize("case", cases.ORDINARY)
def test_an_ordinary_case_gets_none(case):
    assert fitted(case).warnings == []


def test_a_trace_mends_the_misfit():
    result = fitted(cases.the_same_with_a_trace_and_a_flag_for_the_start)
    assert result.start_value == pytest.approx(result.mean_return)
    assert result.warnings == []


def test_a_small_set_borrows_its_variance_from_all():
    result = fitted(cases.a_group_of_five)
    many, five = result.groups
    assert five.mean_return_se**2 >= 0.5 * result.mean_return_se**2 * 305 / 5
    assert five.difference_se == pytest.approx(np.hypot(five.mean_return_se, many.mean_return_se))


@pytest.mark.parametrize(("base", "with_errors"), [("a", ["intercept"]), ("b", [])])
def test_a_level_of_three_rows_has_no_interval(base, with_errors):
    result = fitted(cases.a_level_of_three_rows, reference={"ward": base})
    assert list(result.coefficient_se) == with_errors
    errors = result.predict(pl.DataFrame({"ward": ["a", "b"]})).standard_errors
    assert np.isnan(errors).tolist() == [False, True]
    assert any("fewer than 10 times" in note for note in result.notes)


def test_a_groups_start_value_is_a_possible_one():
    result = fitted(cases.negative_lifetimes)
    assert result.predict(pl.DataFrame({"x": [3.75]}), raw=True).values[0] < 0
    assert result.groups[-1].start_value == 0


def test_a_site_without_events_gets_a_warning_and_no_excess_without_error():
    generator = np.random.default_rng(0)
    lived = (generator.random(420) < 0.8) | (np.arange(420) >= 400)
    log = cases.one_row(generator, 1.0 * lived, site=np.arange(420) // 100)
    result = hftd.fit(log, **cases.ONE_ROW, method="lstd")
    assert "Every return is the same for site '4'" in result.warnings[0]
    assert result.sites[4].excess_se > 0.03
