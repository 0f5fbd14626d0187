"""A small decision process with exact values, logged under another policy at each site."""

import numpy as np
import polars as pl

STATES = np.array(list("abcd"))
ACTIONS = np.array(["wait", "treat", "refer"])
_generator = np.random.default_rng(4)
MOVES = _generator.dirichlet(np.ones(4), (4, 3))
ENDINGS = _generator.uniform(0.35, 0.6, (4, 3))
REWARDS = _generator.normal(1, 1, (4, 3)) + np.array([[-1], [0], [1], [2]])
START = np.array([0.4, 0.3, 0.2, 0.1])
LOGGING = {
    "east": 0.15 + 0.55 * _generator.dirichlet(np.ones(3), 4),
    "north": 0.15 + 0.55 * _generator.dirichlet(np.ones(3), 4),
    "west": np.tile([0.5, 0.3, 0.2], (4, 1)),
}
BEST = REWARDS.argmax(axis=1)
CANDIDATES = {
    "treat": np.tile([0.0, 1.0, 0.0], (4, 1)),
    "greedy": np.eye(3)[BEST],
    "soft": 0.2 + 0.4 * np.eye(3)[BEST],
    "any": np.full((4, 3), 1 / 3),
}
RULES = {
    "treat": "always:treat",
    "greedy": "column:best",
    "soft": "probability:soft",
    "any": "uniform",
}
FIT = {
    "site": "site",
    "episode": "episode",
    "order": "step",
    "reward": "reward",
    "terminal": "done",
    "features": ["state"],
    "gamma": 0.9,
}
EVALUATION = FIT | {"action": "action", "propensity": "chance", "policy": RULES}


def state_values(policy, gamma=0.9, horizon=400):
    rewards = (policy * REWARDS).sum(axis=1)
    moves = np.einsum("sa,sat->st", policy * (1 - ENDINGS), MOVES)
    values = np.zeros(4)
    for _ in range(horizon):
        values = rewards + gamma * moves @ values
    return values


def value(policy, **scope):
    return START @ state_values(policy, **scope)


def logged_value(**scope):
    """That of the sites' own policies, if they have as many episodes each."""
    return np.mean([value(policy, **scope) for policy in LOGGING.values()])


def _drawn(generator, probabilities):
    return (generator.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def decision_log(episodes=300, seed=0, logging=LOGGING, lost=0.0):
    """So many episodes at each site. After each step, a share of them is `lost` to follow-up."""
    generator = np.random.default_rng(seed)
    steps = []
    for site, policy in logging.items():
        episode = np.arange(episodes)
        state = _drawn(generator, np.tile(START, (episodes, 1)))
        for step in range(200):
            action = _drawn(generator, policy[state])
            is_lost = generator.random(len(state)) < (lost if step else 0)
            done = (generator.random(len(state)) < ENDINGS[state, action]) & ~is_lost
            columns = {"site": site, "episode": episode, "step": step, "state": STATES[state]}
            columns |= {"action": ACTIONS[action], "chance": policy[state, action], "done": done}
            columns["reward"] = REWARDS[state, action] + generator.normal(0, 0.5, len(state))
            columns["best"] = ACTIONS[BEST[state]]
            columns["soft"] = CANDIDATES["soft"][state, action]
            steps.append(pl.DataFrame(columns))
            goes_on = ~done & ~is_lost
            if not goes_on.any():
                break
            episode = episode[goes_on]
            state = _drawn(generator, MOVES[state, action])[goes_on]
    log = pl.concat(steps).sort("site", "episode", "step")
    return log.with_columns(team=pl.col("episode") % 40, tag=pl.col("episode") % 7)


def numbers(fields, path=""):
    """All of those in nested JSON, by their paths."""
    if isinstance(fields, list):
        fields = dict(enumerate(fields))
    if not isinstance(fields, dict):
        return {} if isinstance(fields, str | None) else {path: fields}
    found = [numbers(own, f"{path}/{key}") for key, own in fields.items()]
    return {key: number for own in found for key, number in own.items()}


def figures(result):
    return numbers(result.to_dict()["policies"])
