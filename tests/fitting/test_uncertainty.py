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


def test_clusters_across_sites_match_the_textbook_sandwich():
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
    np.testing.assert_allclose(
        list(result.coefficient_se.values()), np.sqrt(7 / 6 * np.square(influence).sum(axis=0))
    )
    first = (data["step"] == 0).to_numpy()
    of_start = (
        influence @ phi[first].mean(axis=0)
        + weeks @ (first * (phi @ theta - result.start_value)) / first.sum()
    )
    assert result.start_value_se == pytest.approx(np.sqrt(7 / 6 * of_start @ of_start))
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


def test_censored_episodes_are_not_scored():
    data = small_log().with_columns(done=pl.col("done") * (pl.col("episode") < 10))
    result = hftd.fit(data, **SMALL_FIT, holdout="episode>=8")
    assert result.holdout.groups[-1].rows == len(data.filter(pl.col("episode").is_in([8, 9])))
    assert result.holdout.censored_episodes == 6
    assert any("censored" in warning for warning in result.warnings)
