"""What happened, overall, by site and by group, against known answers and plain loops."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import FLIGHTS_CONFIG, ROLES, SMALL_FIT, small_log

import hftd

SOLVED = SMALL_FIT | {"method": "lstd"}
KAPLAN_MEIER = {"Obs": (315, 1339.07, 33.47), "Lev": (310, 1322.95, 34.21)}
KAPLAN_MEIER["Lev+5FU"] = (304, 1450.51, 33.02)


def test_the_flights():
    result = hftd.fit(config=FLIGHTS_CONFIG, method="lstd")
    rows = {"all": result} | {site.name: site for site in result.sites}
    known = {"all": (-16.7566, 0.2517), "EV": (-30.2481, 0.8275)}
    known |= {"UA": (-14.1353, 0.5330), "US": (-7.2729, 0.5545)}
    for name, figures in known.items():
        assert (rows[name].mean_return, rows[name].mean_return_se) == pytest.approx(
            figures, abs=5e-5
        )
    assert rows["EV"].excess == pytest.approx(-30.2481 + 19.67, abs=0.01)
    assert result.warnings == []


@pytest.mark.parametrize("sites", [1, 6])
def test_days_alive_in_the_colon_trial(sites):
    colon = pl.read_csv(Path(__file__).with_name("colon.csv"))
    result = hftd.fit(
        colon.with_columns(centre=pl.col("id") % sites),
        site="centre",
        stop="time",
        terminal="status",
        rate=1,
        gamma=1,
        horizon=1826,
        features=["rx"],
        by=["rx"],
        reference={"rx": "Obs"},
    )
    assert [group.level for group in result.groups] == ["Obs", "Lev", "Lev+5FU"]
    for group in result.groups:
        patients, days, error = KAPLAN_MEIER[group.level]
        assert group.episodes == patients
        assert [group.mean_return, group.start_value] == pytest.approx([days] * 2, rel=1e-3)
        assert [group.mean_return_se, group.start_value_se] == pytest.approx([error] * 2, rel=0.02)
    assert result.groups[2].difference == pytest.approx(1450.51 - 1339.07, abs=0.5)
    assert result.groups[2].difference_se == pytest.approx(np.hypot(33.47, 33.02), rel=0.01)
    assert result.coefficients["rx=Lev+5FU"] == pytest.approx(1450.51 - 1339.07, abs=1)
    assert result.warnings == []


def product_limit(episodes, gamma, weights):
    """Each episode is its rewards, and whether it terminated after the last."""
    total = 0.0
    surviving = 1.0
    for step in range(max(len(rewards) for rewards, _ in episodes)):
        seen = [index for index, (rewards, _) in enumerate(episodes) if len(rewards) > step]
        rewards = [episodes[index][0][step] for index in seen]
        ends = [episodes[index][1] and len(episodes[index][0]) == step + 1 for index in seen]
        total += gamma**step * surviving * np.average(rewards, weights=weights[seen])
        surviving *= 1 - np.average(ends, weights=weights[seen])
    return total


@given(st.integers(0, 10_000), st.sampled_from([0.5, 0.9, 1.0]))
def test_with_censoring_it_is_the_product_limit_with_its_influences(seed, gamma):
    censored = (pl.col("episode") % 3 == 0) & (pl.col("step") < 4)
    data = small_log(seed).with_columns(done=pl.col("done") * ~censored)
    episodes = []
    for rows in data.partition_by("site", "episode"):
        terminated = bool(rows["done"][-1])
        episodes.append((rows["reward"].to_list()[: None if terminated else -1], terminated))
    ones = np.ones(len(episodes))
    expected = product_limit(episodes, gamma, ones)
    nudged = [product_limit(episodes, gamma, ones + 1e-6 * own) for own in np.eye(len(ones))]
    influences = (np.array(nudged) - expected) / 1e-6

    result = hftd.fit(data, **SOLVED | {"gamma": gamma, "features": ["flag"]})
    assert result.mean_return == pytest.approx(expected)
    assert result.mean_return_se == pytest.approx(6 * influences.std(ddof=1), rel=1e-4)


def test_it_is_null_where_the_episodes_are_too_short():
    options = {**ROLES, "features": ["x"], "ends": "censored", "method": "lstd"}
    result = hftd.fit(small_log(), **options, gamma=0.9)
    assert (result.mean_return, result.sites[0].excess) == (None, None)
    assert any("--horizon" in note for note in result.notes)
    assert hftd.fit(small_log(), **options, gamma=0.3).mean_return is not None
    assert hftd.fit(small_log(), **options, gamma=0.9, horizon=3).mean_return is not None


def test_a_bad_hospital_stands_out_and_a_small_one_is_shrunk():
    generator = np.random.default_rng(0)
    site = np.repeat(["bad", "frail", "good", "plain", "small"], [600, 600, 600, 600, 12])
    frail = generator.random(len(site)) < np.where(site == "frail", 0.9, 0.2)
    chance = 0.85 - 0.3 * frail - 0.15 * (site == "bad") + 0.1 * (site == "good")
    data = pl.DataFrame(
        {"site": site, "frail": frail, "lived": generator.random(len(site)) < chance}
    )
    options = {"site": "site", "episode": "index", "reward": "lived", "features": ["frail"]}
    result = hftd.fit(data.with_row_index(), **options, gamma=1, ends="terminal", method="lstd")
    sites = {own.name: own for own in result.sites}
    for name, own in sites.items():
        assert own.mean_return == pytest.approx(data.filter(site=name)["lived"].mean())
        assert own.excess == own.mean_return - own.start_value
    assert min(sites.values(), key=lambda own: own.mean_return).name == "frail"
    assert min(sites.values(), key=lambda own: own.shrunk_excess).name == "bad"
    kept = np.array([own.shrunk_excess / own.excess for own in sites.values()])
    between = kept / (1 - kept) * np.square([own.excess_se for own in sites.values()])
    assert between == pytest.approx(between[0])
    assert 0.05 < np.sqrt(between[0]) < 0.2
    assert kept[-1] < 0.7 < 0.9 < kept[0]


def test_groups_are_by_the_first_row_and_share_clusters():
    data = small_log(episodes=40).with_columns(week=pl.col("episode") % 8)
    options = {"gamma": 1, "by": ["flag", "ward"], "reference": {"ward": "c"}, "cluster": "week"}
    groups = hftd.fit(data, **SOLVED | options).group_frame()
    assert groups["level"].to_list() == ["0", "1", "c", "b", "café"]
    episodes = data.group_by("site", "episode").agg(pl.sum("reward"), pl.first("flag", "week"))

    def difference(rows):
        return rows.filter(flag=1)["reward"].mean() - rows.filter(flag=0)["reward"].mean()

    without = [difference(episodes.filter(pl.col("week") != week)) for week in range(8)]
    jackknife = np.sqrt(7 / 8 * np.square(np.array(without) - difference(episodes)).sum())
    assert groups["difference"][1] == pytest.approx(difference(episodes))
    assert groups["difference_se"][1] == pytest.approx(jackknife)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["ward"], "reference": {"ward": "cafe"}}, "no level 'cafe'. Did you mean 'café'"),
        ({"by": ["step"], "reference": {"step": 1}}, "'step' has no level '1'"),
        ({"reference": {"flag": 1}}, "List it in --categorical"),
        ({"reference": {"wards": "b"}}, "neither a feature nor in --by. Did you mean 'ward'"),
        ({"by": ["x"]}, "--by takes a column with a few levels"),
    ],
)
def test_a_slip_in_groups_is_named(options, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.fit(small_log(episodes=100), **SOLVED | options)
