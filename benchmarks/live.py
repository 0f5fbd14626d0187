"""Steps per second of live runs, against stepping the same environments without any learning.

The programs take turns on one thread, and each counts with its best time.
"""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import hftd
from hftd.environments.mountain_car import push_along_velocity

TURNS = 5
AGENTS = 10
STEPS = 200_000
COMPILED_STEPS = 20_000_000
TASKS = {
    "MountainCar-v0": {"kind": "mountain-car", "compiled": False},
    "CartPole-v1": {"kind": "gymnasium", "id": "CartPole-v1", "tiles": 4},
    "FrozenLake-v1": {"kind": "gymnasium", "id": "FrozenLake-v1"},
}


def alone(name: str) -> float:
    """The barest loop of the policy and `step`."""
    environment = gymnasium.make(name, disable_env_checker=True)
    generator = np.random.default_rng(0)
    sample = environment.action_space.sample
    has_policy = name == "MountainCar-v0"
    observation, _ = environment.reset(seed=0)
    began = time.perf_counter()
    for _ in range(STEPS):
        action = push_along_velocity(observation, generator) if has_policy else sample()
        observation, _, terminated, truncated, _ = environment.step(action)
        if terminated or truncated:
            observation, _ = environment.reset()
    return STEPS / (time.perf_counter() - began)


def live(environment: dict[str, Any], sampling: str, steps: int) -> float:
    training = {"sampling": sampling, "rounds": steps // (10 * AGENTS), "local_steps": 10}
    config = {"environment": {"live": True, "agents": AGENTS, **environment}, "training": training}
    result = hftd.run(config, threads=1)
    return result.updates / result.seconds


def own_loop(size: int, batch: int, sparse: bool) -> float:
    """Of `Agent.observe`, on so many transitions at a time."""
    agent = hftd.Agent("north")
    agent.begin(hftd.Server(size, step_size=0.01).broadcast())
    here: Any = {1: 1.0, 5: 1.0} if sparse else np.full((batch, size), 0.1)
    agent.observe(here, 1.0, 0.9, here)
    calls = 5000
    began = time.perf_counter()
    for _ in range(calls):
        agent.observe(here, 1.0, 0.9, here)
    return calls * batch / (time.perf_counter() - began)


def best(*programs: Callable[[], float]) -> list[float]:
    return np.max([[program() for program in programs] for _ in range(TURNS)], axis=0).tolist()


def main() -> None:
    for name, task in TASKS.items():
        # The reference is made before the clock starts, so a small one only saves time.
        quick = task | {"reference_steps": 2000}
        programs = [lambda name=name: alone(name)]
        programs += [
            lambda own=own, quick=quick: live(quick, own, STEPS) for own in ("iid", "markov")
        ]
        if task["kind"] == "mountain-car":
            compiled = {"kind": "mountain-car"}
            programs += [
                lambda own=own, car=compiled: live(car, own, COMPILED_STEPS)
                for own in ("iid", "markov")
            ]
        bare, iid, markov, *fast = best(*programs)
        print(f"{name}: alone {bare:,.0f}; live {iid:,.0f} / {markov:,.0f}", end=" ")
        print(f"({iid / bare:.0%} / {markov / bare:.0%})")
        if fast:
            print(f"  compiled {fast[0]:,.0f} / {fast[1]:,.0f}", end=" ")
            print(f"({fast[0] / iid:.0f} / {fast[1] / markov:.0f} times live)")
    one, many, sparse = best(
        lambda: own_loop(8, 1, False),
        lambda: own_loop(8, 1000, False),
        lambda: own_loop(10**6, 1, True),
    )
    print(f"Agent, 8 features: {one:,.0f} one by one, {many:,.0f} in batches of 1,000")
    print(f"Agent, 2 of a million features, one by one: {sparse:,.0f}")


if __name__ == "__main__":
    main()
