"""The engine on live streams: against a plain loop on the same rows, and across interruptions."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import own_tasks
import pytest
from known import ROOT, command, processes_mentioning, training, wait_for
from plain_loop import PlainLoop, Samples

import hftd
from hftd.engine.live_engine import LiveEngine, open_streams
from hftd.engine.lstd import LiveLstdEngine
from hftd.environments.catalogue import environment_settings
from hftd.methods.catalogue import algorithm_named
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.settings.table import toml_bytes
from hftd.storage.checkpoints import Checkpoint

LIVE = {"live": True, "agents": 3, "reference_steps": 600, "reward_spread": 0.5}
CAR = {"kind": "mountain-car", "gamma": [0.8, 0.9, 1.0], **LIVE}
LAKE = {"kind": "gymnasium", "id": "FrozenLake-v1", **LIVE}
ENVIRONMENTS = {
    "compiled": CAR | {"weights": [1, 2, 3]},
    "tiles": CAR | {"compiled": False, "tilings": 3},
    "dense": LAKE | {"features": "own_tasks:lake_features"},
}
ROWS = 900


class InOrder(Samples):
    def draw(self, agent):
        self.taken[agent] += 1
        return agent * ROWS + self.taken[agent] - 1


def written_out(federation, schedule):
    """Each agent's first rows, as one recording."""
    live = federation.live
    streams = open_streams(live, schedule, 7, 1)
    rows = np.empty((3, ROWS, live.row_cells))
    for agent, own in enumerate(rows):
        done = 0
        while done < ROWS:
            done += streams.fill(agent, own[done : done + 37])
    flat = rows.reshape(3 * ROWS, -1)
    features, edges = live.sample(flat, 0)
    reward = (rows[..., 0] + [[-0.5], [0], [0.5]]).ravel()
    discount = ((1 - rows[..., 1]) * live.discounts[:, None]).ravel()
    edges = replace(edges, reward=reward, discount=discount, ends=flat[:, 2] > 0)
    return replace(federation, features=features, transitions=edges)


@pytest.fixture(scope="module", params=ENVIRONMENTS)
def federation(request):
    return environment_settings(ENVIRONMENTS[request.param]).federation()


def schedule_of(method, sampling="markov", **changes):
    steps = LocalSteps(np.full(3, 2), np.full(3, 40))
    return replace(Schedule(algorithm_named(method), sampling, 20, 0.02, steps), **changes)


@pytest.mark.parametrize(
    ("schedule", "in_a_basis"),
    [
        (schedule_of("hftd", "iid"), False),
        (schedule_of("hftd-cv", participation=0.6), True),
        (schedule_of("fedhsa", trace=0.7), False),
        (schedule_of("scaffold", compiled=False), True),
        (schedule_of("local"), False),
    ],
)
def test_a_live_run_is_the_plain_loop_on_its_streams(federation, schedule, in_a_basis):
    if in_a_basis:
        generator = np.random.default_rng(0)
        shape = federation.features.size if federation.live.sparse else (3, 2)
        federation = federation.transformed(generator.uniform(0.2, 0.6, shape))
    engine = LiveEngine(federation, schedule, seed=7)
    loop = PlainLoop(written_out(federation, schedule), schedule, InOrder(engine, schedule))
    expected = loop.run()[0]
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(engine.advance(np.array([3, 20]))[:, -1], expected, atol=1e-12)


def test_lstd_solves_on_the_same_rows(federation):
    schedule = schedule_of("lstd")
    engine = LiveLstdEngine(federation, schedule, 7, 1)
    found = engine.advance(np.array([3, 20]))[0, -1]
    recording = written_out(federation, schedule)
    phi = recording.features.to_array()
    samples = InOrder(engine, schedule)
    for index in range(20):
        samples.round(index)
    residual = 0
    for agent, steps in enumerate(samples.taken):
        own = recording.transitions[agent * ROWS : agent * ROWS + steps]
        residual += federation.weights[agent] * own.td_errors(phi @ found) @ phi[own.state] / steps
    assert np.abs(found).max() > 1e-3
    np.testing.assert_allclose(residual, 0, atol=1e-9)


def test_one_learner_mixes_live_agents_by_their_weights():
    environment = LAKE | {"id": "Swing-v0", "features": "own_tasks:named_features", "gamma": 0}
    environment |= {"weights": [1, 1, 8], "reward_spread": 1}
    result = hftd.run(
        {"environment": environment}, training(method="central", step_size="auto", average=True)
    )
    # The shifts have the mean 0.7 and the spread 0.64, in 12,000 averaged steps for each side.
    np.testing.assert_allclose(result.theta[0], [1.7, 0.7], atol=4 * 0.006)


def test_steps_are_fresh_and_the_reference_is_apart_from_them():
    one_step = training(sampling="markov", rounds=300)
    small, large = (
        hftd.run({"environment": CAR | {"reference_steps": steps}, "repeats": 2}, one_step)
        for steps in (600, 6000)
    )
    assert np.array_equal(small.theta, large.theta)
    assert not np.array_equal(*small.theta)
    assert not np.array_equal(small.target, large.target)


def test_the_reference_knows_its_own_error():
    corridor = LAKE | {"id": "Corridor-v0", "agents": 1, "reference_steps": 300, "reward_spread": 0}
    results = [
        hftd.run({"environment": corridor, "seed": seed}, training(rounds=0)) for seed in range(150)
    ]
    true_errors = [(result.target[0] - 0.45 / 0.55) ** 2 for result in results]
    # Each is a mean of 150 squares of normal numbers, with a relative standard error of 12%.
    estimate = np.mean([result.reference_error for result in results])
    assert estimate == pytest.approx(np.mean(true_errors), rel=0.5)
    (warning,) = hftd.run({"environment": corridor}, training(average=True)).warnings
    assert "cannot resolve this parameter error" in warning


def test_an_error_in_rare_features_is_pointed_out():
    (warning,) = hftd.run({"environment": CAR | {"gamma": 0.9}}, training(rounds=20_000)).warnings
    assert "features that the reference has seen fewer than 30 times" in warning


@pytest.mark.parametrize("sampling", ["iid", "markov"])
@pytest.mark.parametrize(
    ("environment", "method"), [(CAR, "fedhsa"), (LAKE, "hftd"), (CAR, "lstd")]
)
def test_threads_and_an_interruption_change_no_bit(
    environment, method, sampling, tmp_path, monkeypatch
):
    config = {"environment": environment, "repeats": 2}
    settings = training(method=method, sampling=sampling, rounds=300, local_steps=40)
    expected = hftd.run(config, settings, threads=1)
    save = Checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "due", True)
        patch.setattr(Checkpoint, "save", save_and_stop)
        patch.setattr("hftd.simulate.training.UPDATES_BETWEEN_CHECKPOINTS", 65_000)
        patch.setattr("hftd.simulate.training.PYTHON_STEPS_BETWEEN_CHECKPOINTS", 65_000)
        hftd.run(config, settings, out=tmp_path / "run")
    assert 200 < np.load(tmp_path / "run/checkpoints/run.npz")["rounds_done"] < 300
    assert np.array_equal(hftd.resume(tmp_path / "run").theta, expected.theta)


def test_a_policy_that_fails_during_training_stops_it(monkeypatch):
    monkeypatch.setattr(own_tasks.fails_late, "steps", 0, raising=False)
    with pytest.raises(hftd.InputError, match="'own_tasks:fails_late' failed"):
        hftd.run({"environment": LAKE | {"policy": "own_tasks:fails_late"}})


@pytest.mark.slow
def test_ray_gives_the_result_of_one_process_though_a_worker_is_killed(tmp_path):
    pytest.importorskip("ray")
    policy = {"policy": "own_tasks:kills_its_worker", "policy_folder": str(ROOT / "tests")}
    config = {"repeats": 2, "environment": LAKE | policy, "training": {"rounds": 1200}}
    (tmp_path / "live.toml").write_bytes(toml_bytes(config))
    expected = hftd.run(config)
    (tmp_path / "victim").touch()
    arguments = ("run", tmp_path / "live.toml", "--ray", "local", "--out", tmp_path / "ray")
    done = command(*arguments, env=os.environ | {"HFTD_TEST": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "killed").exists()
    found = hftd.load(tmp_path / "ray")
    assert np.array_equal(found.theta, expected.theta)
    assert found.curve == expected.curve
    wait_for(lambda: not processes_mentioning(f"HFTD_TEST={tmp_path}"), 15)


def test_ray_where_it_cannot_help_gets_a_word():
    with pytest.raises(hftd.InputError, match="only if it steps Gymnasium"):
        hftd.run(ray="local")
    assert "Ray was not used" in hftd.run({"environment": CAR}, ray="local").warnings[0]


@pytest.mark.slow
def test_a_local_ray_stays_on_loopback_if_it_was_imported_before():
    pytest.importorskip("ray")
    code = """
import ray
from ray._private import ray_constants
from hftd.runtime import ray_cluster

def start(*arguments, real=ray_cluster._start):
    assert not ray_constants.ENABLE_RAY_CLUSTER, "it would listen beyond loopback"
    real(*arguments)

ray_cluster._start = start
before = ray_constants.ENABLE_RAY_CLUSTER
with ray_cluster.connected("local", 1):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert ray.get_runtime_context().gcs_address.startswith("127.0.0.1:")
assert ray_constants.ENABLE_RAY_CLUSTER == before
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=200)
