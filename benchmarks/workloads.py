"""The speed workloads: as hftd's settings, and as plain arrays for the peers."""

from typing import Any, NamedTuple

import numpy as np

from hftd.simulate.config import checked_config, config_values
from hftd.td.transitions import transition_matrix

STEP_SIZE = 0.01
GARNET = {"environment.kind": "garnet", "environment.agents": 100, "environment.gamma": 0.95}


class Workload(NamedTuple):
    title: str
    rounds: int
    settings: dict[str, Any]


WORKLOADS = {
    "garnet": Workload("Garnet, 100 agents, 10 local steps, 30 states, 8 features", 10_000, GARNET),
    "repeats": Workload("the same with 32 repeats", 500, GARNET | {"repeats": 32}),
    "large": Workload(
        "200 states, 64 features",
        2_000,
        GARNET | {"environment.states": 200, "environment.features": 64},
    ),
    "gridworld": Workload(
        "gridworld, 20 agents, 5 to 55 local steps",
        5_000,
        {"environment.agents": 20, "training.local_steps": {"low": 5, "high": 55}},
    ),
    "mountain-car": Workload(
        "Mountain Car, 10 agents, 8 tilings",
        10_000,
        {"environment.kind": "mountain-car", "environment.tilings": 8},
    ),
}


class Tables(NamedTuple):
    """A chain has alias tables (`keep`, `other`). A recording has s, s', r and γ by agent."""

    agents: int
    markov: bool
    low: int
    high: int
    gamma: float
    phi: Any
    columns: Any
    recording: Any = None
    rewards: Any = None
    keep: Any = None
    other: Any = None


def tables(settings: dict[str, Any]) -> Tables:
    config = checked_config(config_values(None, settings))
    federation = config.environment.federation()
    markov = config.training.sampling == "markov"
    steps = config.training.schedule(federation.agents, federation.features.size).local_steps
    features = federation.features
    shared = Tables(
        federation.agents,
        markov,
        int(steps.low[0]),
        int(steps.high[0]),
        config.environment.gamma,
        features.to_array(),
        features.columns,
    )
    edges = federation.transitions
    states = features.states
    if federation.recorded:
        columns = (edges.state, edges.next_state, edges.reward, edges.discount)
        return shared._replace(recording=tuple(x.reshape(federation.agents, -1) for x in columns))
    rows = []
    rewards = np.zeros((federation.agents, states))
    for index in range(federation.agents):
        own = federation.agent(index)
        chain = transition_matrix(own, states).toarray()
        rewards[index, own.state] = own.reward
        rows += (
            list(chain)
            if markov
            else [(np.bincount(own.state, own.weight, states)[:, None] * chain).ravel()]
        )
    keep, other = map(np.array, zip(*map(alias_table, rows), strict=True))
    return shared._replace(rewards=rewards, keep=keep, other=other)


def alias_table(weights: Any) -> tuple[Any, Any]:
    keep = (weights * len(weights) / weights.sum()).tolist()
    other = list(range(len(weights)))
    small = [i for i, k in enumerate(keep) if k < 1]
    large = [i for i, k in enumerate(keep) if k >= 1]
    while small and large:
        light = small.pop()
        heavy = large[-1]
        other[light] = heavy
        keep[heavy] -= 1 - keep[light]
        if keep[heavy] < 1:
            small.append(large.pop())
    return keep, other
