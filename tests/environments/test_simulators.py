"""Compiled simulators: our Mountain Car against Gymnasium's, and users' own."""

import gymnasium
import numpy as np
import pytest
from known import ROOT, training

import hftd
from hftd.environments import mountain_car
from hftd.environments.compiled.federations import CompiledStreams
from hftd.environments.compiled.parts import Random
from hftd.environments.compiled.walks import compiled_walk


@pytest.mark.parametrize("tilings", [1, 8])
def test_the_compiled_car_takes_gymnasiums_steps(tilings):
    walk = compiled_walk(mountain_car.mountain_car(10, tilings))
    parameters = np.rec.array([(0.0029, 0.001)], walk.parameter_type)
    rows = np.empty((6000, 3 + 2 * tilings))
    states = np.empty((6000, 2))
    CompiledStreams(walk, parameters, np.array([1])).fill_all(0, rows, states)

    car = gymnasium.make("MountainCar-v0")
    car.unwrapped.gravity = 0.0029
    code = mountain_car.tile_code(10, tilings)
    np.testing.assert_array_equal(code.features(states).columns, rows[:, 3 : 3 + tilings])
    against_the_velocity = 0
    car.reset()
    for state, row, following in zip(states, rows, states[1:], strict=False):
        outcomes = []
        for action in range(3):
            car.unwrapped.state = state
            outcomes.append((car.unwrapped.step(action)[1:3], np.array(car.unwrapped.state)))
        if row[2]:
            assert -0.6 <= following[0] <= -0.4
            assert following[1] == 0
            reached = code.features(np.array([own[1] for own in outcomes])).columns
            fits = [row[1] or (own == row[3 + tilings :]).all() for own in reached]
        else:
            fits = [np.abs(own[1] - following).max() < 1e-15 for own in outcomes]
        actions = [a for a in range(3) if fits[a] and outcomes[a][0] == (row[0], row[1])]
        assert actions
        against_the_velocity += (2 if state[1] >= 0 else 0) not in actions
        car.unwrapped.state = state
        _, _, terminated, truncated, _ = car.step(actions[0])
        assert row[2] == (terminated or truncated)
        if row[2]:
            car.reset()
    # Two of the three random actions, one time in five: a standard error of 0.0044.
    assert against_the_velocity / 6000 == pytest.approx(0.2 * 2 / 3, abs=0.015)
    assert states[:, 0].min() == -1.2
    assert 0 < rows[:, 1].sum() < rows[:, 2].sum()


def test_the_random_numbers_have_their_laws():
    random = Random(np.array([5], np.uint64))
    with np.errstate(over="ignore"):
        draws = np.array(
            [(random.normal(1, 2), random.uniform(2, 4), random.integers(3)) for _ in range(5000)]
        )
    np.testing.assert_allclose(draws.mean(axis=0), [1, 3, 1], atol=4 * 2 / np.sqrt(5000))
    np.testing.assert_allclose(draws.var(axis=0), [4, 1 / 3, 2 / 3], rtol=4 * np.sqrt(2 / 5000))


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """The manual's simulator."""
    folder = tmp_path_factory.mktemp("ward")
    page = (ROOT / "docs/live.md").read_text().partition("## Your own simulator")[2]
    for language, name in (("python", "ward.py"), ("toml", "ward.toml")):
        (folder / name).write_text(page.partition(f"```{language}\n")[2].partition("```")[0])
    return folder / "ward.toml"


@pytest.mark.parametrize("sampling", ["iid", "markov"])
def test_the_manuals_simulator_learns_the_solution_of_its_chain(ward, sampling):
    full = np.arange(21)
    phi = np.stack([np.ones(21), full / 20, (full / 20) ** 2], axis=1)
    chains = []
    for arrival in 0.3 * np.linspace(0.85, 1.15, 10):
        P = np.zeros((21, 21))
        for change, chance in ((1, arrival * 0.6), (-1, (1 - arrival) * 0.4)):
            P[full, np.clip(full + change, 0, 20)] += chance
        chains.append(P + np.diag(1 - P.sum(axis=1)))
    arrays = {"transitions": chains, "rewards": [-full] * 10, "features": phi}
    exact = hftd.analyze({"environment": {"kind": "arrays", **arrays}})
    visits = exact.mixture["stationary"]
    result = hftd.run(ward, training(sampling=sampling) | {"repeats": 4})
    # The mean value has a standard error of about 0.2 in a million steps, of its 20.
    for model in (result.target, result.theta.mean(axis=0)):
        assert visits @ np.square(phi @ (model - exact.target)) < 0.6**2


def test_parameters_of_any_name_per_agent_and_every_kind_of_draw():
    def step(state, parameters, random):
        return state, random.normal(parameters.mean) + random.integers(2, 5), True

    simulator = hftd.Simulator("draws", reset, step, lambda state: 1, parameters={"mean": 0})
    environment = {"kind": "simulator", "simulator": simulator, "reference_steps": 10_000}
    analysis = hftd.analyze({"environment": environment | {"options": [{}, {"mean": 5}]}})
    np.testing.assert_allclose(analysis.local_targets, [[3], [8]], atol=4 * np.sqrt(5 / 3) / 100)


def reset(parameters, random):
    return np.zeros(1)


def counts(state, parameters, random):
    return state + 1, 1.0, False


def draws_from_numpy(state, parameters, random):
    return state, np.random.random(), False  # noqa: NPY002


def uses_a_set(state, parameters, random):
    return state, len(repr(set(map(id, state)))), False


def look_up(state):
    return np.arange(9.0)[int(state[0])]


@pytest.mark.parametrize(
    ("step", "features", "message"),
    [
        (lambda state, parameters, random: state, np.sum, "must return the next state, the reward"),
        (lambda state, parameters, random: 1 / parameters.x, np.sum, r"line \d+: .*'x'"),
        (counts, lambda state: state[0], "whole indices from 0 to size − 1"),
        (counts, look_up, r"test_simulators.py, line \d+: index 9 is out of bounds"),
        (draws_from_numpy, lambda state: 0, "not from np.random"),
        (uses_a_set, lambda state: 0, r"compile .*\. test_simulators.py, line \d+: Untyped .*'id'"),
    ],
)
def test_mistakes_name_their_cause(step, features, message):
    simulator = hftd.Simulator("mine", reset, step, features, size=50)
    with pytest.raises(hftd.InputError, match=message):
        hftd.run({"environment": {"kind": "simulator", "simulator": simulator}})


def test_a_mistake_that_only_training_reaches_and_mistakes_in_the_settings():
    simulator = hftd.Simulator("mine", reset, counts, lambda s: s[0], size=500, parameters={"a": 1})
    environment = {"kind": "simulator", "simulator": simulator, "reference_steps": 20}
    mistakes = {
        "whole indices": {},
        "has no parameter 'b'": {"vary": ["b"]},
        "Varying 'a' has no effect": {"vary": ["a"]},
        "Unknown simulator 'mein'": {"simulator": "mein"},
    }
    for message, change in mistakes.items():
        with pytest.MonkeyPatch.context() as patch, pytest.raises(hftd.InputError, match=message):
            patch.setattr("hftd.environments.variation.TRIAL_STEPS", 20)
            hftd.run({"environment": environment | change}, training(sampling="markov"))
