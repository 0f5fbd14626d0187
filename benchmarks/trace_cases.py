"""Logs whose true values are known, for `traces.py`. Each function draws one trial.

Where the features miss part of the state, a row's true value is the mean return of the rows that
look like it.
"""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

STEPS = {"site": "site", "episode": "episode", "order": "step", "reward": "reward"}
PERIODS = {"site": "site", "episode": "episode", "stop": "stop", "gamma": 1, "horizon": 730}


@dataclass
class Trial:
    """The `rows` to predict have these true `values`, and count by these `weights`."""

    log: pl.DataFrame
    options: dict
    mean_return: float
    rows: pl.DataFrame
    values: np.ndarray
    weights: np.ndarray | None = None


@dataclass
class Chain:
    """What a row of `moves` lacks of 1 ends the episode. State s is `shown` as a level."""

    moves: np.ndarray
    rewards: np.ndarray
    start: np.ndarray
    shown: np.ndarray
    gamma: float = 1.0
    noise: float = 1.0

    @functools.cached_property
    def truth(self):
        """Each state's value, and its visits in an episode."""
        identity = np.eye(len(self.start))
        values = np.linalg.solve(identity - self.gamma * self.moves, self.rewards)
        return values, np.linalg.solve(identity - self.moves.T, self.start)

    def steps(self, generator, episodes):
        cumulative = self.moves.cumsum(axis=1)
        episode = np.arange(episodes)
        state = generator.choice(len(self.start), episodes, p=self.start)
        steps = []
        while len(episode):
            reward = self.rewards[state] + self.noise * generator.normal(size=len(state))
            columns = {"episode": episode, "step": len(steps), "state": self.shown[state]}
            steps.append(pl.DataFrame(columns | {"reward": reward}))
            state = (generator.random((len(state), 1)) >= cumulative[state]).sum(axis=1)
            episode, state = episode[state < len(self.start)], state[state < len(self.start)]
        return pl.concat(steps).with_columns(site=pl.col("episode") % 3)

    def trial(self, generator, episodes, **options):
        values, visits = self.truth
        weights = np.bincount(self.shown, visits)
        shown_values = np.bincount(self.shown, visits * values) / weights
        log = self.steps(generator, episodes)
        seen = np.unique(log["state"])
        options |= {"gamma": self.gamma, "ends": "terminal", "categorical": ["state"], **STEPS}
        rows = pl.DataFrame({"state": seen})
        return Trial(log, options, self.start @ values, rows, shown_values[seen], weights[seen])


@functools.cache
def garnet(states, levels, ending=0.1, gamma=0.95):
    generator = np.random.default_rng(states)
    moves = np.zeros((states, states))
    for state in range(states):
        following = [(state + 1) % states, *generator.choice(states, 2)]
        np.add.at(moves[state], following, (1 - ending) * generator.dirichlet([2, 2, 2]))
    start = np.full(states, 1 / states)
    return Chain(moves, generator.normal(size=states), start, np.arange(states) % levels, gamma)


def in_stages(groups, steps, rewards, shown, noise):
    """An episode keeps its group, and goes through the steps. Both arrays are by group and step."""
    moves = np.kron(np.eye(groups), np.eye(steps, k=1))
    start = np.kron(np.full(groups, 1 / groups), np.eye(steps)[0])
    return Chain(moves, np.ravel(rewards), start, np.ravel(shown), noise=noise)


def random_walk(generator):
    moves = (np.eye(7, k=1) + np.eye(7, k=-1)) / 2
    return Chain(moves, np.eye(7)[6] / 2, np.eye(7)[3], np.arange(7), noise=0.1).trial(
        generator, 300
    )


def two_states(generator):
    moves = np.array([[0.7, 0.2], [0.3, 0.6]])
    return Chain(moves, np.array([1.0, -1.0]), np.full(2, 0.5), np.arange(2)).trial(generator, 300)


def thirty_states(generator):
    return garnet(30, 30).trial(generator, 500)


def a_wide_model(generator):
    return garnet(1200, 1200, ending=0.2).trial(generator, 8000, ridge=1.0)


def drifting(generator, blur):
    """A number drifts back to 0, and is the reward. It is recorded with some `blur`."""
    episodes, steps, pull, gamma = 200, 100, 0.8, 0.9
    level = np.zeros((episodes, steps))
    level[:, 0] = generator.normal(size=episodes)
    for step in range(1, steps):
        level[:, step] = pull * level[:, step - 1] + 0.6 * generator.normal(size=episodes)
    episode, step = np.indices(level.shape).reshape(2, -1)
    columns = {"site": episode % 3, "episode": episode, "step": step}
    columns["x"] = level.ravel() + blur * generator.normal(size=level.size)
    columns["reward"] = level.ravel() + generator.normal(size=level.size)
    options = {**STEPS, "gamma": gamma, "ends": "censored", "features": ["x"]}
    x = np.array([-1.0, 1.0]) * np.hypot(1, blur)
    values = x / (1 + blur**2) / (1 - gamma * pull)
    return Trial(pl.DataFrame(columns), options, 0.0, pl.DataFrame({"x": x}), values)


def a_drifting_number(generator):
    return drifting(generator, blur=0)


def censored_survival(generator):
    means = np.array([400.0, 600.0])
    arm = generator.integers(2, size=1000)
    death, lost = generator.exponential(means[arm]), generator.uniform(100, 1200, len(arm))
    episode = np.arange(len(arm))
    columns = {"site": episode % 3, "episode": episode, "arm": arm}
    log = pl.DataFrame(columns | {"stop": np.minimum(death, lost), "died": death < lost})
    values = means * (1 - np.exp(-730 / means))
    options = {**PERIODS, "terminal": "died", "rate": 1, "features": ["arm"]}
    return Trial(log, options, values.mean(), pl.DataFrame({"arm": [0, 1]}), values)


def forgotten_start(generator, steps=3):
    """Only the first row shows the group that decides the outcome."""
    rewards = np.outer([0.9, 0.1], np.eye(steps)[-1])
    shown = [[group] + [2] * (steps - 1) for group in range(2)]
    return in_stages(2, steps, rewards, shown, noise=0.3).trial(generator, 1000)


def forgotten_for_thirty_steps(generator):
    return forgotten_start(generator, steps=30)


def no_step_among_the_features(generator):
    rewards = np.outer([1.0, 2.0], np.ones(10))
    return in_stages(2, 10, rewards, np.outer([0, 1], np.ones(10, int)), 1.0).trial(generator, 300)


def thirty_states_shown_as_ten(generator):
    return garnet(30, 10).trial(generator, 2000)


def two_of_thirty_states_look_alike(generator):
    """The misfit is about as large as the noise, which is the hardest case."""
    return garnet(30, 29).trial(generator, 500)


def a_blurred_number(generator):
    return drifting(generator, blur=1)


def customers_who_quit_unseen(generator):
    """Each purchase ends a period, and changes a feature that says nothing."""
    customers, paces = 600, np.array([0.02, 0.04])
    channel = generator.integers(2, size=customers)
    watched = generator.uniform(200, 1100, customers)
    active = np.minimum(watched, generator.exponential(400, customers))
    purchases = generator.poisson(generator.gamma(2, paces[channel] / 2) * active)
    buyer = np.repeat(np.arange(customers), purchases)
    episode = np.append(buyer, np.arange(customers))
    stop = np.append(generator.uniform(0, active[buyer]), watched)
    reward = np.append(generator.gamma(4, 10, len(buyer)), np.zeros(customers))
    columns = {"site": episode % 3, "episode": episode, "channel": channel[episode], "stop": stop}
    log = pl.DataFrame(columns | {"reward": reward, "x": generator.normal(size=len(stop))})
    values = 40 * paces * 400 * (1 - np.exp(-730 / 400))
    options = {**PERIODS, "reward": "reward", "ends": "censored", "features": ["channel", "x"]}
    return Trial(log, options, values.mean(), pl.DataFrame({"channel": [0, 1], "x": 0.0}), values)


@functools.cache
def _many_forgotten_starts(groups=1100):
    outcomes = np.random.default_rng(0).normal(size=groups)
    shown = np.column_stack([np.arange(groups), np.full(groups, groups)])
    return in_stages(groups, 2, np.outer(outcomes, [0, 1]), shown, noise=0.5)


def a_wide_model_with_forgotten_starts(generator):
    return _many_forgotten_starts().trial(generator, 12000, ridge=1.0)


COMPLETE = (
    random_walk,
    two_states,
    thirty_states,
    a_drifting_number,
    censored_survival,
    a_wide_model,
)
INCOMPLETE = (
    forgotten_start,
    forgotten_for_thirty_steps,
    no_step_among_the_features,
    thirty_states_shown_as_ten,
    two_of_thirty_states_look_alike,
    a_blurred_number,
    customers_who_quit_unseen,
    a_wide_model_with_forgotten_starts,
)
