import gymnasium
import numpy as np
import pytest
from known import TWO_AGENTS, arrays_config, training

import hftd
from hftd.environments.catalogue import environment_settings


def gym_task(name, **more):
    return {"environment": {"kind": "gymnasium", "id": name, "gamma": 0.99, "agents": 2, **more}}


@pytest.mark.parametrize(
    ("name", "value", "digits"),
    [
        ("FrozenLake-v1", 0.01235614, 8),
        ("CliffWalking-v1", -1072.23603, 5),
        ("Taxi-v4", -384.80404, 5),
    ],
)
def test_exact_start_values(name, value, digits):
    assert round(hftd.run(gym_task(name), training(rounds=1)).target_start_value, digits) == value


def test_a_users_policy_and_options_per_agent(tmp_path):
    (tmp_path / "lake_policies.py").write_text(
        "ROUTE = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}\n"
        "def shortest(state): return ROUTE.get(state, 0)\n"
        "def broken(state): return 'left'\n"
    )
    config = tmp_path / "lake.toml"
    config.write_text(
        '[environment]\nkind = "gymnasium"\nid = "FrozenLake-v1"\npolicy = '
        '"lake_policies:shortest"\n'
        "options = [{ is_slippery = false }, { is_slippery = true }]\n"
    )
    firm, slippery = hftd.analyze(config).local_targets[:, 0]
    assert firm == pytest.approx(0.9**5)
    assert slippery < 0.1
    with pytest.raises(hftd.InputError, match="policy returned 'left'"):
        hftd.run(config, {"environment.policy": "lake_policies:broken"})


def test_a_recording_agrees_with_the_exact_model():
    settings = {"options": {"max_episode_steps": 30}, "gamma": 0.5, "steps": 20_000}
    exact, recorded = (
        hftd.run(gym_task("CliffWalking-v1", exact=flag, **settings), training(rounds=1))
        for flag in (True, False)
    )
    # Over 10,000 visits of the start, with rewards of spread 43: a standard error below 0.9.
    assert recorded.target_start_value == pytest.approx(exact.target_start_value, abs=2.7)


def test_truncation_keeps_its_discount_and_termination_does_not():
    cars = environment_settings({"kind": "mountain-car", "agents": 3, "steps": 3000}).federation()
    edges = cars.agent(1)
    lengths = np.diff(np.flatnonzero(edges.ends), prepend=-1)[:-1]
    discounts = edges.discount[edges.ends][:-1]
    assert set(discounts[lengths < 200]) == {0.0}
    assert 0.9 in discounts[lengths == 200]
    assert set(edges.discount[~edges.ends]) == {0.9}


def test_unbounded_observations_take_their_bounds_from_the_recording():
    assert np.isinf(gymnasium.make("CartPole-v1").observation_space.high).any()
    poles = environment_settings(
        gym_task("CartPole-v1", steps=2000, tiles=5, vary=["length"])["environment"]
    ).federation()
    angular_velocity_tiles = poles.features.columns[:, 0] % 5
    assert set(angular_velocity_tiles) == set(range(5))


@pytest.mark.parametrize("kind", ["gridworld", "garnet", "arrays"])
def test_heterogeneity_sets_the_dissimilarity(kind, two_agents):
    config = two_agents if kind == "arrays" else {"environment": {"kind": kind, "agents": 3}}
    none, some, much = (
        hftd.analyze(config, {"environment.heterogeneity": h}).dissimilarity for h in (0, 0.3, 1)
    )
    assert 0 == none < some < much


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.full((2, 3, 3), 0.3)}, "Row 0 of agent 0's transitions sums to 0.9"),
        ({"transitions": np.ones((2, 3, 2)) / 2}, r"transitions has shape \(2, 3, 2\)"),
        ({"rewards": np.zeros((3, 2))}, "rewards has shape"),
        ({"features": [[1], [np.nan], [0]]}, r"features holds NaN or infinity at \(1, 0\)"),
        ({"transitions": [np.eye(3)] * 2}, "no unique stationary distribution"),
        ({"weights": [1, -1]}, "weight must be a positive"),
        ({"rewards": np.array([[{}] * 3] * 2)}, "plain number arrays"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, change, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.run(arrays_config(tmp_path, TWO_AGENTS | change))


@pytest.mark.parametrize(
    ("environment", "estimate"),
    [
        ({"kind": "gridworld"}, "9.6"),
        ({"kind": "garnet"}, "22.5"),
        ({"kind": "mountain-car", "steps": 100}, "15.0"),
        ({"kind": "gymnasium", "id": "FrozenLake-v1"}, "22.8"),
        ({"kind": "gymnasium", "id": "CartPole-v1"}, "1,500.0"),
    ],
)
def test_a_million_agents_are_refused_with_an_estimate(environment, estimate):
    with pytest.raises(hftd.InputError, match=f"about {estimate} GB"):
        hftd.run({"environment": environment | {"agents": 10**6}})


def test_the_allowed_memory_can_be_set(monkeypatch):
    config = {"environment": {"agents": 1000}, "training": {"rounds": 1}}
    monkeypatch.setenv("HFTD_MEMORY_GB", "0.005")
    with pytest.raises(hftd.InputError, match="set HFTD_MEMORY_GB=1"):
        hftd.run(config)
    monkeypatch.setenv("HFTD_MEMORY_GB", "1")
    assert hftd.run(config).agents == 1000
    monkeypatch.setenv("HFTD_MEMORY_GB", "lots")
    with pytest.raises(hftd.InputError, match="must be a number"):
        hftd.run(config)
