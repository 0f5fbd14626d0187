"""When a task's table is used, what `vary` does, and users' own features."""

import itertools

import gymnasium
import numpy as np
import own_tasks
import pytest
from known import stationary, training

import hftd
from hftd.environments.catalogue import environment_settings
from hftd.environments.gym_tasks import GymTask

FIRM = {"options": {"is_slippery": False}}


def task(name, **more):
    return {"kind": "gymnasium", "id": name, "gamma": 0.9, "agents": 1, **more}


def made(name, **more):
    return environment_settings(task(name, **more)).federation()


def start_value(name, **more):
    return hftd.run({"environment": task(name, **more)}, training(rounds=1)).target_start_value


def lake_chain():
    """Under the uniform policy: the steps that go on, the chances to end, and the rewards."""
    goes_on = np.zeros((16, 16))
    rewards = np.zeros(16)
    for state, by_action in gymnasium.make("FrozenLake-v1").unwrapped.P.items():
        for chance, following, reward, ends in itertools.chain(*by_action.values()):
            goes_on[state, following] += chance / 4 * (not ends)
            rewards[state] += chance / 4 * reward
    return goes_on, 1 - goes_on.sum(axis=1), rewards


@pytest.mark.parametrize("name", ["CostlyLake-v0", "wrapped_lake-v0"])
def test_a_wrapper_or_an_overridden_step_is_not_ignored(name):
    goes_on, _, rewards = lake_chain()
    truth = np.linalg.solve(np.eye(16) - 0.9 * goes_on, rewards - 1)[0]
    # 5,000 episodes whose returns spread by 2.2: a standard error of 0.03.
    assert start_value(name, steps=40_000) == pytest.approx(truth, abs=0.1)


def test_a_table_with_a_step_of_its_own_is_used_only_if_that_follows_it():
    assert start_value("Corridor-v0") == pytest.approx(0.45 / 0.55, abs=1e-12)
    assert made("Corridor-v0", options={"slip": 0.05}).recorded
    assert made("Corridor-v0", options={"bonus": 0.001}).recorded


def test_actions_that_count_from_one():
    assert start_value("LakeFromOne-v0", gamma=0.99) == pytest.approx(0.01235614, abs=1e-8)


def test_a_policy_is_asked_only_about_states_that_it_acts_in():
    for exact in (True, False):
        value = start_value("FrozenLake-v1", policy="own_tasks:shortest", exact=exact, **FIRM)
        assert value == pytest.approx(0.9**5)
    assert not made("FrozenLake-v1", policy="own_tasks:shortest", **FIRM).recorded


@pytest.mark.parametrize(
    "how", ["by_its_argument", "by_python", "by_numpy", "by_its_module", "unseen"]
)
def test_a_policy_that_rarely_explores_is_not_a_table(how):
    assert made("FrozenLake-v1", policy=f"own_tasks:explores_{how}", steps=100, **FIRM).recorded


def test_a_policy_that_gets_stuck_is_recorded_with_its_time_limit():
    value = start_value(
        "CliffWalking-v1", policy="own_tasks:into_the_wall", options={"max_episode_steps": 9}
    )
    assert value == pytest.approx(-10)


@pytest.mark.parametrize(
    ("name", "varied", "derived", "expected"),
    [
        ("CartPole-v1", "masscart", "total_mass", 1.3 + 0.1),
        ("CartPole-v1", "length", "polemass_length", 1.3 * 0.05),
        ("Pendulum-v1", "g", "g", 13),
        ("Acrobot-v1", "LINK_MASS_1", "LINK_MASS_1", 1.3),
    ],
)
def test_what_is_derived_from_a_varied_number_follows(name, varied, derived, expected):
    recipe = GymTask(name, {})
    with recipe.environment() as plain, recipe.scaled(plain, [varied], 1.3).environment() as own:
        assert getattr(own.unwrapped, derived) == pytest.approx(expected)
        assert type(own.unwrapped) is type(plain.unwrapped)
        assert getattr(gymnasium.make(name).unwrapped, derived) == getattr(plain.unwrapped, derived)
    assert made(name, vary=[varied], agents=2, steps=50, tiles=2).agents == 2


def test_vary_rebuilds_an_exact_model():
    varied = task("FrozenLake-v1", vary=["success_rate"], heterogeneity=1.0, agents=2)
    by_options = task(
        "FrozenLake-v1", options=[{"success_rate": f / 3} for f in (0.7, 1.3)], agents=2
    )
    found, expected = (
        hftd.analyze({"environment": own | {"policy": "own_tasks:downwards"}}).local_targets
        for own in (varied, by_options)
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert np.abs(expected[0] - expected[1]).max() > 1e-4


@pytest.mark.parametrize(
    ("name", "varied", "message"),
    [
        ("CartPole-v1", "screen_width", "'screen_width' has no effect"),
        ("MountainCar-v0", "goal_velocity", "'goal_velocity' has no effect"),
        ("Taxi-v4", "rainy_probability", "'rainy_probability' has no effect"),
        ("FrozenLake-v1", "is_slippery", "no numeric attribute or keyword"),
    ],
)
def test_varying_what_has_no_effect_is_an_error(name, varied, message):
    with pytest.raises(hftd.InputError, match=message):
        made(name, vary=[varied], agents=2)


def test_own_features_on_an_exact_model_a_recording_and_live():
    goes_on, ends, rewards = lake_chain()
    chain = goes_on + np.outer(ends, np.eye(16)[0])
    phi = np.array([[1.0, state // 4, state % 4] for state in range(16)])
    weighted = phi.T * stationary(chain)
    truth = np.linalg.solve(weighted @ (phi - 0.9 * goes_on @ phi), weighted @ rewards)

    def target(**more):
        environment = task("FrozenLake-v1", features="own_tasks:lake_features", **more)
        return hftd.run({"environment": environment}, training(rounds=5)).target

    np.testing.assert_allclose(target(), truth, atol=1e-12)
    # About 70 episodes reach the goal: a relative standard error of 12%.
    for more in ({"exact": False, "steps": 40_000}, {"live": True, "reference_steps": 40_000}):
        assert target(**more)[1] == pytest.approx(truth[1], rel=0.4)


def test_own_features_take_any_observation_and_a_live_task_need_not_end():
    environment = task("Swing-v0", gamma=0.5, live=True, reference_steps=100)
    with pytest.raises(hftd.InputError, match=r"environment\.features"):
        hftd.run({"environment": environment})
    with pytest.raises(hftd.InputError, match="at the top level"):
        hftd.run({"environment": environment | {"features": lambda observation: 1}})
    result = hftd.run({"environment": environment | {"features": own_tasks.named_features}})
    np.testing.assert_allclose([result.target, *result.theta], [[4 / 3, 2 / 3]] * 2)
