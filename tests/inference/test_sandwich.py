import numpy as np
import polars as pl
import pytest
from known import ROLES, SMALL_FIT, small_log

import hftd

# Two states at three sites. An episode ends with chance 0.4 at each step.
STAY = 0.6
REWARDS = np.array([[1.0, 3.0], [1.5, 2.0], [0.0, 4.0]])
EPISODES = (60, 100, 40)
FIRST_IS_B = 0.3
TRIALS = 1000


def simulated_log(generator):
    site = np.repeat(np.arange(3), EPISODES)
    lengths = generator.geometric(1 - STAY, len(site))
    episode = np.repeat(np.arange(len(site)), lengths)
    step = np.arange(len(episode)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    state = (generator.random(len(step)) < np.where(step == 0, FIRST_IS_B, 0.5)).astype(int)
    reward = REWARDS[site[episode], state] + generator.normal(size=len(step))
    return pl.DataFrame(
        {"site": site[episode], "episode": episode, "step": step, "b": state, "reward": reward}
    )


@pytest.mark.slow
def test_intervals_cover_the_known_value():
    rewards = np.average(REWARDS, axis=0, weights=EPISODES)
    values = rewards + 0.9 * STAY * rewards.mean() / (1 - 0.9 * STAY)
    start = values @ [1 - FIRST_IS_B, FIRST_IS_B]
    generator = np.random.default_rng(0)
    covered = []
    for _ in range(TRIALS):
        result = hftd.fit(
            simulated_log(generator),
            **ROLES,
            features=["b"],
            gamma=0.9,
            ends="terminal",
            method="lstd",
        )
        at_b = hftd.predict(result, pl.DataFrame({"b": [1]}))
        site = result.sites[2]
        misses = [
            result.start_value - start,
            site.start_value - start,
            result.coefficients["b"] - values[1] + values[0],
        ]
        errors = np.array([result.start_value_se, site.start_value_se, result.coefficient_se["b"]])
        covered.append(
            [
                *(np.abs(misses) <= result.interval_factor * errors),
                at_b.low[0] <= values[1] <= at_b.high[0],
            ]
        )
    shares = np.mean(covered, axis=0)
    print("coverage of the start value, a site's, a coefficient and a prediction:", shares)
    assert ((shares >= 0.93) & (shares <= 0.97)).all()


def test_clusters_across_sites_get_the_sandwich_with_their_leverages():
    data = small_log(episodes=30).with_columns(week=pl.col("episode") % 7)
    result = hftd.fit(
        data, **SMALL_FIT | {"features": ["x", "flag"]}, cluster="week", method="lstd"
    )
    phi = np.column_stack([np.ones(len(data)), data["x"], data["flag"]])
    differences = phi - 0.9 * np.roll(phi, -1, axis=0) * (1 - data["done"].to_numpy())[:, None]
    bread = np.linalg.inv(phi.T @ differences)
    theta = bread @ phi.T @ data["reward"].to_numpy()
    weeks = np.eye(7)[data["week"]].T
    influence = weeks @ (phi * (data["reward"].to_numpy() - differences @ theta)[:, None]) @ bread.T
    influence /= 1 - weeks.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(
        list(result.coefficient_se.values()), np.sqrt(6 / 7 * np.square(influence).sum(axis=0))
    )
    first = (data["step"] == 0).to_numpy()
    direct = weeks @ (first * (phi @ theta - result.start_value)) / first.sum()
    of_start = influence @ phi[first].mean(axis=0) + direct / (1 - weeks[:, first].mean(axis=1))
    assert result.start_value_se == pytest.approx(np.sqrt(6 / 7 * of_start @ of_start))
    assert "bias of the chosen features" in result.notes[0]


def test_one_row_episodes_give_the_standard_error_of_a_mean():
    data = small_log(sites=["only"], episodes=40).filter(pl.col("step") == 0)
    result = hftd.fit(data, **ROLES, features=["x"], gamma=0.9, ends="terminal", method="lstd")
    assert result.start_value_se == pytest.approx(data["reward"].std() / 40**0.5)


def test_a_site_unlike_the_others_gets_its_own_model(tmp_path):
    data = small_log(episodes=150).with_columns(pl.col("reward") + 5 * (pl.col("site") == "west"))
    options = SMALL_FIT | {"gamma": 0.3}
    result = hftd.fit(data, **options, holdout=0.3, out=tmp_path / "model")
    west = result.holdout.sites[2]
    assert west.sharing == "hurts"
    assert west.personalized < west.shared
    rows = data.filter(pl.col("site") == "west")
    own = hftd.predict(hftd.fit(rows, **options), rows).values
    shared, personal = (
        hftd.predict(tmp_path / "model", rows, personalized=flag).values for flag in (False, True)
    )
    assert np.abs(personal - own).mean() < np.abs(shared - own).mean() / 4
    assert np.array_equal(hftd.predict(result, rows.drop("site"), site="west").values, personal)


def test_censored_episodes_are_scored_as_far_as_they_were_seen():
    data = small_log().with_columns(done=pl.col("done") * (pl.col("episode") < 10))
    result = hftd.fit(data, **SMALL_FIT, holdout="episode>=8")
    assert result.holdout.groups[-1].rows == len(data.filter(pl.col("episode") >= 8)) - 6
    assert (result.holdout.completed_episodes, result.holdout.censored_episodes) == (6, 0)


def test_a_holdout_finds_the_odd_site_when_every_episode_is_censored():
    data = small_log(episodes=200).with_columns(pl.col("reward") + 5 * (pl.col("site") == "west"))
    result = hftd.fit(
        data, **ROLES, features=["x"], gamma=0.3, ends="censored", holdout="episode>=150"
    )
    held = data.filter(pl.col("episode") >= 150)
    everyone = result.holdout.groups[-1]
    assert everyone.rows == len(held) - 150
    assert result.holdout.completed_episodes == 150
    assert result.holdout.sites[2].sharing == "hurts"
    assert everyone.personalized < everyone.shared < everyone.constant
    assert result.warnings == []


@pytest.mark.parametrize("method", ["lstd", "hftd-cv"])
def test_equal_sites_weigh_each_sites_mean_return_equally(method):
    lengths = {"a": [1, 9], "b": [2], "c": [3, 4, 5, 12]}
    rows = [
        (site, episode, 1)
        for site, own in lengths.items()
        for episode, length in enumerate(own)
        for _ in range(length)
    ]
    data = pl.DataFrame(rows, ["site", "episode", "one"], orient="row")
    options = {"site": "site", "episode": "episode", "reward": "one", "features": ["one"]}
    result = hftd.fit(data, **options, gamma=1, ends="terminal", weights="sites", method=method)
    assert result.start_value == pytest.approx((5 + 2 + 6) / 3, rel=1e-3)


@pytest.mark.parametrize("mean", [1e3, 1e7])
def test_a_large_mean_does_not_stop_training_early(mean):
    data = small_log(episodes=40).with_columns(pl.col("reward") + mean * pl.col("done"))
    options = SMALL_FIT | {"gamma": 1}
    trained = hftd.fit(data, **options, method="hftd-cv")
    solved = hftd.fit(data, **options, method="lstd")
    assert trained.converged
    for name in ("x", "flag"):
        miss = trained.coefficients[name] - solved.coefficients[name]
        assert abs(miss) < 0.05 * solved.coefficient_se[name]
