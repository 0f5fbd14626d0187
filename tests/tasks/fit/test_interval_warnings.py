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
        (cases.every_return_is_1, "far from the mean return, 1\\."),
        (cases.a_site_of_four_patients, "fewer than 10 episodes for site '4'"),
        (cases.a_group_of_five, "fewer than 10 episodes for arm=true"),
        (cases.a_level_of_three_rows, "fewer than 10 times.*ward=b"),
        (cases.one_cluster_holds_half, "A few large clusters"),
        (cases.lognormal_costs, "rare or extreme returns"),
        (cases.events_in_1_of_100, "rare or extreme returns"),
        (cases.negative_lifetimes, r"outside the range of the returns \(at least 0\)"),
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


def test_more_than_ten_years_out_of_ten():
    fitness = np.linspace(0, 1, 200)
    data = pl.DataFrame({"fitness": fitness, "years": np.minimum(10, 2 + 14 * fitness)})
    options = {"episode": "index", "reward": "years", "features": ["fitness"], "ends": "terminal"}
    result = hftd.fit(data.with_row_index(), **options, gamma=1, method="lstd")
    assert "outside the range of the returns (0 to 10)" in result.warnings[0]
    assert "(0 to 10): 1." in result.predict(pl.DataFrame({"fitness": [0.5, 1]})).warnings[0]


def test_a_site_without_events_gets_a_warning_and_no_excess_without_error():
    generator = np.random.default_rng(0)
    lived = (generator.random(420) < 0.8) | (np.arange(420) >= 400)
    log = cases.one_row(generator, 1.0 * lived, site=np.arange(420) // 100)
    result = hftd.fit(log, **cases.ONE_ROW, method="lstd")
    assert "Every return is the same for site '4'" in result.warnings[0]
    assert result.sites[4].excess_se > 0.03
