"""Data and small helpers that many tests share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import hftd

ROOT = Path(__file__).parent.parent
HFTD = [sys.executable, "-m", "hftd"]
FLIGHTS = Path(hftd.__file__).parent / "examples" / "flights.csv.gz"
FLIGHTS_CONFIG = FLIGHTS.with_name("flights.toml")
TWO_AGENTS = {
    "transitions": [
        [[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]],
        [[0.7, 0.3, 0], [0.4, 0.4, 0.2], [0.5, 0, 0.5]],
    ],
    "rewards": [[1, 0, 2], [0, 3, -1]],
    "features": [[1, 0], [0, 1], [0.6, 0.6]],
}
ROLES = {"site": "site", "episode": "episode", "order": "step", "reward": "reward"}


def command(*arguments, **options):
    return subprocess.run(
        [*HFTD, *map(str, arguments)], capture_output=True, text=True, timeout=380, **options
    )


def wait_for(condition, seconds=120):
    ends = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < ends, "waited in vain"
        time.sleep(0.02)


def shorten_reproduction(patch):
    from hftd.paper import experiments, lines

    patch.setitem(experiments.TASKS, "mountain-car", ("Mountain Car", 300))
    patch.setattr(experiments, "SPEED_UP_AGENTS", (1, 16))
    patch.setattr(experiments, "REFERENCE_STEPS", 50_000)
    patch.setattr(lines, "FINE_STEPS", 50_000)


def training(**keys):
    return {f"training.{key}": value for key, value in keys.items()}


def random_arrays(seed, agents=3, states=5, features=3):
    generator = np.random.default_rng(seed)
    phi = generator.normal(size=(states, features))
    return {
        "transitions": generator.dirichlet(np.full(states, 0.7), (agents, states)),
        "rewards": generator.normal(size=(agents, states)),
        "features": phi / np.linalg.norm(phi, axis=1).max(),
    }


def arrays_config(folder, arrays, gamma=0.8):
    np.savez(folder / "federation.npz", **arrays)
    return {
        "environment": {"kind": "arrays", "path": str(folder / "federation.npz"), "gamma": gamma}
    }


def stationary(chain):
    values, vectors = np.linalg.eig(np.transpose(chain))
    share = vectors[:, np.argmin(np.abs(values - 1))].real
    return share / share.sum()


def small_log(seed=0, episodes=12, sites=("north", "south", "west")):
    """Terminal episodes with a number, a flag and a category."""
    generator = np.random.default_rng(seed)
    rows = []
    for site in sites:
        for episode in range(episodes):
            length = int(generator.integers(1, 6))
            for step in range(length):
                x = round(generator.normal(50, 10), 2)
                ward = str(generator.choice(["café", "b", "c"]))
                reward = round(x / 10 + generator.normal(), 3)
                flag = int(generator.integers(2))
                done = int(step == length - 1)
                rows.append((site, episode, step, x, flag, ward, done, reward))
    return pl.DataFrame(
        rows, ["site", "episode", "step", "x", "flag", "ward", "done", "reward"], orient="row"
    )


SMALL_FIT = {**ROLES, "features": ["x", "flag", "ward"], "gamma": 0.9, "terminal": "done"}


def leaves(message, path=""):
    """Every value of a message, however deeply nested, with where it is."""
    if isinstance(message, dict):
        for key, value in message.items():
            yield from leaves(value, f"{path}.{key}")
    elif isinstance(message, list | tuple):
        for index, value in enumerate(message):
            yield from leaves(value, f"{path}[{index}]")
    else:
        yield path, message


def processes_mentioning(text):
    """Command lines or environments that hold the text, such as a test's own folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (
                text.encode()
                in (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
            ):
                found.append(process.name)
        except OSError:
            continue
    return found
