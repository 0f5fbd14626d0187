"""What `learn` gains, and whether it tells the truth about that. Truth is from tables."""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import polars as pl
import rule_worlds
from tables import print_header, print_row

import hftd
from hftd.tasks.learn import task

SIZES = (2_000, 10_000, 50_000)
# The method's constants were chosen on other seeds.
SEEDS = range(100, 105)
PEER_STEPS = 4_000
PEER_GRIDS = {
    "CQL": {"alpha": (0.003, 0.02, 0.1), "learning_rate": (3e-4, 2e-3)},
    "BCQ": {"action_flexibility": (0.1, 0.3, 0.6), "learning_rate": (3e-4, 2e-3)},
}
SPIBB_VISITS = (5, 10, 20, 50)


class Trial(NamedTuple):
    """`gain` is the stored rule's true one, and `cross_fitted` the mean of its folds' rules."""

    result: hftd.Learning
    gain: float
    cross_fitted: float
    seconds: float

    @property
    def covers(self):
        (policy, *_) = self.result.policies
        half_width = policy.interval_factor * policy.difference_se
        return abs(policy.difference - self.cross_fitted) <= half_width + 1e-9


def true_gain(world, result):
    picked = result.predict(world.states, **world.predicting).actions
    actions = np.array([-1 if action is None else int(action) for action in picked])
    return world.value(actions) - world.logged_value


def trial(world, episodes, seed, **options):
    log = world.log(episodes, seed)
    began = time.perf_counter()
    # A result does not keep the rules of its folds.
    with mock.patch.object(task, "compared", wraps=task.compared) as compared:
        result = hftd.learn(log, **world.all_options | options, threads=1)
    seconds = time.perf_counter() - began
    rules = compared.call_args.args[1].setup.actions.learned[result.policies[0].name]
    folds = (result.model_copy(update={"rule": replace(result.rule, rule=rule)}) for rule in rules)
    cross_fitted = np.mean([true_gain(world, each) for each in folds])
    return Trial(result, true_gain(world, result), cross_fitted, seconds)


def spibb(world, log, visits):
    """Laroche et al., 2019: rare pairs keep their chances, and the best other gets the rest."""
    size, actions = world.rewards.shape
    log = log.with_columns(following=pl.col("state").shift(-1).over("episode").fill_null(size))
    state, action, following = (log[name].to_numpy() for name in ("state", "action", "following"))
    moves = np.zeros((size, actions, size + 1))
    np.add.at(moves, (state, action, following), 1)
    rewards = np.zeros((size, actions))
    np.add.at(rewards, (state, action), log["reward"].to_numpy())
    counts = moves.sum(axis=2)
    moves = moves[:, :, :size] / np.maximum(1, counts)[:, :, None]
    rewards /= np.maximum(1, counts)
    policy = practice = world.practices[0]
    is_free = counts >= visits
    for _ in range(20):
        # Slight discounting keeps the estimated tables from looping for ever.
        among = np.eye(size) - 0.9999 * np.einsum("sa,sat->st", policy, moves)
        values = np.linalg.solve(among, (policy * rewards).sum(axis=1))
        best = np.where(is_free, rewards + 0.9999 * moves @ values, -np.inf).argmax(axis=1)
        policy = practice * ~is_free
        policy[np.arange(size), best] += (practice * is_free).sum(axis=1)
    return float(world.start @ world.state_values(policy))


def by_peer(python, world, log, method, settings, steps):
    """Return the true value and the seconds after each stretch of training."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        columns = {key: log[key].to_numpy() for key in ("state", "action", "reward")}
        np.savez(folder / "log.npz", last=log["episode"].is_last_distinct().to_numpy(), **columns)
        job = {"states": len(world.start), "method": method, "settings": settings, "steps": steps}
        (folder / "job.json").write_text(json.dumps(job))
        script = Path(__file__).with_name("rules_peer.py")
        subprocess.run([python, script, folder], check=True, capture_output=True)
        stretches = json.loads((folder / "result.json").read_text())
    return [(world.value(np.array(each["actions"])), each["seconds"]) for each in stretches]


def tuned_peer(python, world, episodes, method):
    """Its settings and its steps are those with the best true value on the first seed."""
    grid = PEER_GRIDS[method]
    log = world.log(episodes, SEEDS[0])
    tried = [dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())]
    runs = np.array([by_peer(python, world, log, method, each, PEER_STEPS) for each in tried])
    best, stretch = np.unravel_index(runs[:, :, 0].argmax(), runs.shape[:2])
    steps = int((stretch + 1) * PEER_STEPS // runs.shape[1])
    logs = (world.log(episodes, seed) for seed in SEEDS[1:])
    others = [by_peer(python, world, each, method, tried[best], steps)[-1] for each in logs]
    value, seconds = np.mean([runs[best, stretch], *others], axis=0)
    return (
        f"{value:.4f}",
        f"{seconds:.0f}",
        f"{runs[:, -1, 1].sum():.0f}",
        f"{tried[best]}, {steps} steps",
    )


def sepsis(arguments):
    world = rule_worlds.intensive_care()
    print_header("episodes", "method", "true value", "seconds", "seconds to tune", "remarks")
    for episodes in SIZES:
        trials = [trial(world, episodes, seed) for seed in SEEDS]
        value = world.logged_value + np.mean([each.gain for each in trials])
        seconds = np.mean([each.seconds for each in trials])
        verdicts = ", ".join(each.result.verdict for each in trials)
        print_row(episodes, "hftd", f"{value:.4f}", f"{seconds:.0f}", 0, verdicts)
        logs = [world.log(episodes, seed) for seed in SEEDS]
        values = {n: np.mean([spibb(world, log, n) for log in logs]) for n in SPIBB_VISITS}
        visits = max(values, key=values.get)
        print_row(episodes, "SPIBB", f"{values[visits]:.4f}", "", "", f"{visits} visits")
        for method in PEER_GRIDS if arguments.peer_python else ():
            print_row(episodes, method, *tuned_peer(arguments.peer_python, world, episodes, method))


def gains(arguments):
    print_header("family", "best gain", "share gained", "least", "with --simple 3", "seconds")
    for family in _families(arguments, rule_worlds.FAMILIES):
        world = family()
        best = world.best_value - world.logged_value
        trials = [trial(world, 20_000, seed) for seed in SEEDS]
        shares = [each.gain / best for each in trials]
        simple = trial(world, 20_000, SEEDS[0], simple=3).gain / best
        seconds = np.mean([each.seconds for each in trials])
        shown = (f"{share:.0%}" for share in (np.mean(shares), min(shares), simple))
        print_row(family.__name__, f"{best:.3g}", *shown, f"{seconds:.1f}")


def honesty(arguments):
    """With few episodes, where learning from noise matters most."""
    print_header(
        "family",
        "effects",
        "trials",
        "better",
        "better but worse",
        "covered",
        "no value",
        "departs",
    )
    for family in _families(arguments, (*rule_worlds.FAMILIES, rule_worlds.intensive_care)):
        for has_effects in (False, True):
            world = family() if has_effects else family().without_effects()
            count = arguments.trials // (1 + has_effects)
            trials = [trial(world, arguments.episodes, [seed, 1]) for seed in range(count)]
            is_better = np.array([each.result.verdict == "better" for each in trials])
            is_worse = np.array([each.gain < -1e-9 for each in trials])
            covered = [each.covers for each in trials if each.result.difference is not None]
            shares = (
                is_better.mean(),
                (is_better & is_worse).mean(),
                np.mean(covered),
                1 - len(covered) / count,
            )
            departs = np.mean([bool(each.result.departures) for each in trials])
            effects = "some" if has_effects else "none"
            print_row(
                family.__name__, effects, count, *(f"{each:.1%}" for each in (*shares, departs))
            )


def _families(arguments, families):
    return [each for each in families if each.__name__ in (arguments.only or [each.__name__])]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sepsis, gains, honesty)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", nargs="+", help="Some of the families.")
    parser.add_argument(
        "--trials", type=int, default=200, help="Without effects; half as many with."
    )
    parser.add_argument("--episodes", type=int, default=1_000)
    parser.add_argument("--peer-python", help="An interpreter that has d3rlpy.")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
