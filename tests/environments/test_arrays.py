"""Federations from arrays, and κ² as a setting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import TWO_AGENTS, arrays_config, random_arrays, stationary, training

import hftd


def in_memory(gamma=0.8, **arrays):
    return {"environment": {"kind": "arrays", "gamma": gamma, **arrays}}


def random_walk():
    """Five states between two ends, of which the right one pays 1. The values are 1/6 to 5/6."""
    P = (np.eye(7, k=1) + np.eye(7, k=-1)) / 2
    P[[0, 6]] = np.eye(7)[[0, 6]]
    rewards = np.zeros((1, 7, 7))
    rewards[0, 5, 6] = 1
    return {"transitions": P[None], "rewards": rewards, "features": np.eye(7)[:, 1:6]}


def baird():
    features = np.hstack([2 * np.eye(7), np.ones((7, 1))])
    features[6, 6:] = (1, 2)
    P = np.tile(np.eye(7)[6], (1, 7, 1))
    arrays = {"transitions": P, "rewards": np.zeros((1, 7)), "features": features}
    config = in_memory(0.99, distribution=np.ones(7), **arrays)
    start = [1.0] * 6 + [10.0, 1.0]
    return config | {"training": {"initial": start, "step_size": 0.01, "local_steps": 1}}


def test_arrays_in_memory_are_those_of_a_file_and_are_stored(tmp_path):
    arrays = random_arrays(0, states=70)
    from_file = hftd.run(arrays_config(tmp_path, arrays))
    result = hftd.run(in_memory(**arrays), out=tmp_path / "run")
    assert len(str(result.config)) < 200_000
    by_overrides = {f"environment.{name}": array for name, array in arrays.items()}
    for again in (
        result,
        hftd.run(tmp_path / "run/config.toml"),
        hftd.run(in_memory(), by_overrides),
    ):
        assert np.array_equal(again.theta, from_file.theta)


@pytest.mark.parametrize("sampling", ["iid", "markov"])
@pytest.mark.parametrize("terminal", [[0, 6], [True] + [False] * 5 + [True], [1, 0, 0, 0, 0, 0, 1]])
def test_terminal_states_without_a_discount(terminal, sampling):
    config = in_memory(1.0, terminal=terminal, start=np.eye(7)[3], **random_walk())
    result = hftd.run(
        config, training(sampling=sampling, rounds=20_000, step_size=0.01, average=True)
    )
    np.testing.assert_allclose(result.target, np.arange(1, 6) / 6, atol=1e-12)
    assert result.target_start_value == pytest.approx(0.5)
    assert result.error < 1e-3
    assert result.warnings == []


@given(st.integers(0, 2**32), st.booleans())
def test_the_target_with_rewards_by_step_a_discount_each_and_any_distribution(seed, chosen):
    generator = np.random.default_rng(seed)
    arrays = random_arrays(seed) | {"rewards": generator.normal(size=(3, 5, 5))}
    P, R, phi = arrays.values()
    gammas = generator.uniform(0, 1, 3)
    start = generator.dirichlet(np.ones(4), 3)
    visits = generator.dirichlet(np.ones(4), 3)
    A = b = 0
    for i in range(3):
        inner = P[i, :4, :4]
        D = visits[i] if chosen else stationary(inner + np.outer(P[i, :4, 4], start[i]))
        A += phi[:4].T * D @ (phi[:4] - gammas[i] * inner @ phi[:4])
        b += phi[:4].T * D @ (P[i] * R[i]).sum(axis=1)[:4]
    arrays |= {"terminal": [4], "start": np.pad(start, ((0, 0), (0, 1)))}
    arrays |= {"distribution": np.pad(visits, ((0, 0), (0, 1)))} if chosen else {}
    found = hftd.run(in_memory(gammas, **arrays), training(rounds=0)).target
    np.testing.assert_allclose(A @ found, b, atol=1e-10)


def test_bairds_counterexample_grows_as_its_mean_dynamics_do():
    config = baird()
    phi = config["environment"]["features"]
    A = phi.T @ (phi - 0.99 * phi[6]) / 7
    expected = np.linalg.matrix_power(np.eye(8) - 0.01 * A, 500) @ config["training"]["initial"]
    result = hftd.run(config | {"repeats": 400}, training(rounds=500))
    spread = result.theta.std(axis=0) / np.sqrt(400)
    assert (np.abs(result.theta.mean(axis=0) - expected) < 4 * spread).all()
    assert result.error > 10 * result.curve.error[0]
    assert any("unstable at every step size" in text for text in result.warnings)
    assert hftd.analyze(config).stable is False
    for step_size in (0.01, "auto"):
        with pytest.raises(hftd.DivergenceError, match="unstable at every step size"):
            hftd.run(config, training(rounds=10**6, step_size=step_size))
    with pytest.raises(hftd.InputError, match="cannot follow a 'distribution'"):
        hftd.run(config, training(sampling="markov"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "State 0 of agent 0 is absorbing.*'terminal'"),
        ({"terminal": [0]}, "State 6 of agent 0 is absorbing"),
        ({"terminal": [0, 7]}, "states from 0 to 6"),
        ({"terminal": [True, True]}, "hold a flag each"),
        ({"terminal": [0, 6], "start": np.eye(7)[0]}, "some on a state that goes on"),
        ({"terminal": [0, 6], "distribution": [1, 2]}, r"distribution has shape \(2,\)"),
        ({"terminal": [0, 6], "gamma": [1, 1]}, "2 numbers, but there are 1 agents"),
        ({"distribution": np.ones(7), "gamma": 1}, "never ends"),
        ({"features": [[1], [1, 2]]}, "rows differ in length"),
        ({"features": "features.npy"}, "give its 'path'"),
    ],
)
def test_mistakes_name_the_cause(change, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.run(in_memory(**random_walk() | change))


def test_what_plays_no_part_gets_a_word(tmp_path):
    def warning(arrays):
        (text,) = hftd.run(arrays_config(tmp_path, TWO_AGENTS | arrays)).warnings
        return text

    assert "unknown arrays, which play no part: notes" in warning({"notes": [1]})
    assert "'environment.gamma'" in warning({"gamma": 0.5})
    assert "never paid" in warning({"terminal": [2]})
    assert "visits the states 0," in warning({"transitions": [[[0, 0.5, 0.5]] * 3] * 2})
    with pytest.raises(hftd.InputError, match="Did you mean 'terminal'"):
        warning({"terminals": [2]})


@pytest.mark.parametrize(
    ("environment", "varied"),
    [
        ({"kappa2": 0.1}, {"heterogeneity"}),
        ({"kappa2": 0.0}, {"heterogeneity"}),
        ({"kappa2": 1.0}, {"heterogeneity", "reward_spread"}),
        ({"kappa2": 1e-3, "kind": "garnet", "weights": [1, 2, 3]}, {"heterogeneity"}),
        ({"kappa2": 0.1, "kind": "arrays", **TWO_AGENTS}, {"heterogeneity"}),
        ({"kappa2": 1.0, "kind": "mountain-car", "steps": 500}, {"heterogeneity", "reward_spread"}),
    ],
)
def test_kappa2_is_reached_by_the_settings_that_are_reported(environment, varied):
    analysis = hftd.analyze({"environment": environment}, training(rounds=1, average=True))
    assert analysis.kappa2 == pytest.approx(environment["kappa2"], rel=1e-8)
    assert analysis.found.keys() == {"kappa2", *varied}
    assert any("rewards differ too" in note for note in analysis.notes) == (len(varied) == 2)
    by_hand = {f"environment.{key}": analysis.found[key] for key in varied}
    assert hftd.analyze(analysis.config, by_hand).kappa2 == pytest.approx(analysis.kappa2)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"kappa2": 1e6}, "cannot be reached. The most that 'heterogeneity' gives is 0.164"),
        ({"kappa2": 1, "reward_spread": 0}, "The most that 'heterogeneity' gives"),
        ({"kappa2": 1, "kind": "garnet"}, "The most that 'heterogeneity' gives"),
        ({"kappa2": 1, "agents": 1}, "One agent"),
        ({"kappa2": 0.01, "reward_spread": 3}, "Even at heterogeneity 0"),
        ({"kappa2": 0.1, "heterogeneity": 0.5}, "not both"),
    ],
)
def test_a_kappa2_out_of_reach_says_why(environment, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.run({"environment": environment})
