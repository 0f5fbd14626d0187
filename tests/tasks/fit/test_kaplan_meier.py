"""The mean return of censored periods, against a plain loop over the distinct times."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hftd

SURVIVAL = {"episode": "id", "stop": "time", "terminal": "died", "rate": 1, "gamma": 1}


def restricted_mean(time, died, horizon):
    """Return the area under the curve of Kaplan and Meier, and Greenwood's standard error."""
    times = np.unique(time[died & (time < horizon)])
    at_risk = np.array([(time >= each).sum() for each in times])
    deaths = np.array([(died & (time == each)).sum() for each in times])
    areas = np.append(1, np.cumprod(1 - deaths / at_risk)) * np.diff([0, *times, horizon])
    after = np.cumsum(areas[::-1])[::-1][1:]
    return areas.sum(), np.sqrt(np.sum(after**2 * deaths / at_risk / (at_risk - deaths)))


def as_log(time, died):
    episode = np.arange(len(time))
    return pl.DataFrame({"id": episode, "site": episode % 3, "time": time, "died": died})


def early_exits(generator, count=1500):
    """Many die in the first days, and many leave just after. Some do either at time 0."""
    kind = generator.choice(3, count, p=[0.25, 0.3, 0.45])
    early = [
        generator.integers(0, 3, count),
        generator.integers(2, 5, count) * (generator.random(count) < 0.9),
    ]
    time = np.choose(kind, [*early, generator.exponential(600, count)])
    return time, kind != 1


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([None, 1.0, 30.4375, 1 / 12]))
def test_it_is_kaplan_and_meiers_at_all_sites_and_at_each(seed, unit):
    generator = np.random.default_rng(seed)
    time = np.append(generator.exponential(4, 200), [20.0] * 6)
    time = np.floor(time) * unit if unit else time
    died = generator.random(len(time)) < 0.6
    horizon = 7.5 * (unit or 1)
    result = hftd.fit(as_log(time, died), **SURVIVAL, site="site", horizon=horizon)
    mean, error = restricted_mean(time, died, horizon)
    assert result.mean_return == pytest.approx(mean, rel=1e-9)
    assert result.mean_return_se == pytest.approx(error, rel=0.05)
    for place, site in enumerate(result.sites):
        own, _ = restricted_mean(time[place::3], died[place::3], horizon)
        assert site.mean_return == pytest.approx(own, rel=1e-9)


@pytest.mark.parametrize("method", ["auto", "lstd"])
def test_a_model_without_features_starts_at_it(method):
    time, died = early_exits(np.random.default_rng(0), 400)
    log = as_log(time, died)
    result = hftd.fit(log, **SURVIVAL, horizon=1000, method=method)
    mean, _ = restricted_mean(time, died, 1000)
    assert result.start_value == pytest.approx(mean, rel=1e-9)
    assert result.predict(log).values == pytest.approx(mean, rel=1e-9)


@pytest.mark.parametrize("trace", [0, 1])
def test_early_deaths_and_early_censoring_leave_the_model_right_too(trace):
    time, died = early_exits(np.random.default_rng(0))
    result = hftd.fit(as_log(time, died), **SURVIVAL, horizon=730, trace=trace)
    mean, error = restricted_mean(time, died, 730)
    assert result.mean_return == pytest.approx(mean, rel=1e-9)
    assert abs(result.start_value - mean) < 0.1 * error


def test_a_death_in_a_row_of_no_length_counts_at_its_time():
    time, died = early_exits(np.random.default_rng(1))
    log = as_log(time, died)
    two_rows = pl.concat(
        [log.with_columns(died=False, part=0), log.filter("died").with_columns(part=1)]
    )
    result = hftd.fit(two_rows.sort("id", "part"), **SURVIVAL, horizon=730)
    assert result.mean_return == pytest.approx(restricted_mean(time, died, 730)[0], rel=1e-9)


def test_quantiles_stand_in_for_too_many_times(monkeypatch):
    monkeypatch.setattr("hftd.inference.timing.AFFORDABLE_SUMS", 1)
    time, died = early_exits(np.random.default_rng(2))
    mean, error = restricted_mean(time, died, 730)
    result = hftd.fit(as_log(time, died), **SURVIVAL, horizon=730)
    assert abs(result.mean_return - mean) < 0.05 * error


def test_a_study_comes_close_though_no_site_names_a_patients_time(tmp_path):
    pytest.importorskip("flwr")
    from whole_study import DefaultStudy

    generator = np.random.default_rng(3)
    time, died = early_exits(generator)
    time = time + generator.uniform(0, 0.5, len(time))
    log = as_log(time, died).with_columns(pl.format("site-{}", "site").alias("site"))
    study = DefaultStudy(tmp_path, log, **SURVIVAL, site="site", horizon=730)
    mean, error = restricted_mean(time, died, 730)
    assert abs(study.serve().mean_return - mean) < 0.1 * error
    record = (study.folders["site-0"] / "sent.jsonl").read_text()
    assert set(re.findall(r'"censored_at": ?(\[.*?\])', record)) == {"[]"}


def test_a_mean_return_that_leaves_out_more_than_its_noise_is_withheld():
    episode, step = np.indices((400, 50)).reshape(2, -1)
    generator = np.random.default_rng(0)
    log = pl.DataFrame({"id": episode, "x": generator.normal(size=len(step))})
    log = log.with_columns(reward=1 + 0.01 * pl.col("x"))
    result = hftd.fit(
        log, episode="id", reward="reward", features=["x"], gamma=0.9, ends="censored"
    )
    assert result.mean_return is None
    assert abs(result.start_value - 10) < 3.5 * result.start_value_se
    assert result.summary().startswith("On average, the model expects")
