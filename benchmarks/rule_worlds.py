"""Worlds to learn rules in. Each has tables, from which any rule's value follows exactly."""

import functools
import itertools
from dataclasses import dataclass, field, replace

import gymnasium
import numpy as np
import polars as pl
import sepsis
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import softmax

LOG_OPTIONS = {
    "site": "site",
    "episode": "episode",
    "order": "step",
    "reward": "reward",
    "ends": "terminal",
    "gamma": 1,
    "action": "action",
}
SITES = 5


@dataclass(frozen=True, eq=False)
class World:
    """What `moves` lacks of 1 in a row is the chance that the episode ends.

    Attributes:
        states: The columns that the logs show of each state.
        moves: For each action, states by next states.
        rewards: The mean, by state and action.
        practices: For each site, the chance of each action in each state.
        noise: The standard deviation of a reward. None if it is 1 or 0, and paid at the end.
        records_chances: Whether the logs have the propensities.
    """

    states: pl.DataFrame
    start: np.ndarray
    moves: list[sparse.csr_array]
    rewards: np.ndarray
    practices: np.ndarray
    noise: float | None
    options: dict = field(default_factory=dict)
    predicting: dict = field(default_factory=dict)
    records_chances: bool = False

    @property
    def all_options(self):
        return (
            LOG_OPTIONS | self.options | ({"propensity": "chance"} if self.records_chances else {})
        )

    def state_values(self, policy):
        pairs = zip(policy.T, self.moves, strict=True)
        moves = sum(sparse.diags_array(shares) @ each for shares, each in pairs)
        identity = sparse.eye_array(len(policy))
        return spsolve((identity - moves).tocsc(), (policy * self.rewards).sum(axis=1))

    def value(self, actions):
        """That of taking these actions, where -1 keeps each site's practice. Sites are equal."""
        picked = np.eye(len(self.moves))[actions]
        policies = (np.where(actions[:, None] < 0, own, picked) for own in self.practices)
        return float(np.mean([self.start @ self.state_values(each) for each in policies]))

    @functools.cached_property
    def logged_value(self):
        return self.value(np.full(len(self.start), -1))

    @functools.cached_property
    def best_value(self):
        values = np.zeros(len(self.start))
        for _ in range(3000):
            values = np.max(
                [own + each @ values for own, each in zip(self.rewards.T, self.moves, strict=True)],
                axis=0,
            )
        return float(self.start @ values)

    def without_effects(self):
        """Every action does what the practice does on average, so the confounding stays."""
        usual = self.practices.mean(axis=0)
        pairs = zip(usual.T, self.moves, strict=True)
        moves = sum(sparse.diags_array(shares) @ each for shares, each in pairs)
        rewards = np.tile((usual * self.rewards).sum(axis=1, keepdims=True), len(self.moves))
        return replace(self, moves=[sparse.csr_array(moves)] * len(self.moves), rewards=rewards)

    @functools.cached_property
    def _running_chances(self):
        """All moves in one increasing array, in which each row has a stretch of length 1."""
        moves = sparse.vstack(self.moves, format="csr")
        ending = np.maximum(0, 1 - moves.sum(axis=1))[:, None]
        whole = sparse.hstack([moves, sparse.csr_array(ending)], format="csr")
        return whole, np.cumsum(whole.data)

    def log(self, episodes, seed):
        generator = np.random.default_rng(seed)
        whole, running = self._running_chances
        size = len(self.start)
        episode = np.arange(episodes)
        state = generator.choice(size, episodes, p=self.start)
        steps = []
        while len(episode):
            shares = self.practices[episode % len(self.practices), state]
            action = (generator.random((len(state), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
            row = action * size + state
            place = np.searchsorted(running, row + generator.random(len(row)))
            following = whole.indices[np.clip(place, whole.indptr[row], whole.indptr[row + 1] - 1)]
            reward = self.rewards[state, action]
            if self.noise is None:
                draws = generator.random(len(row)) * whole[:, [size]].toarray()[row, 0]
                reward = 1.0 * ((following == size) & (draws < reward))
            else:
                reward = reward + self.noise * generator.standard_normal(len(row))
            columns = {"episode": episode, "step": len(steps), "action": action, "reward": reward}
            columns |= {"site": episode % SITES, "chance": shares[np.arange(len(row)), action]}
            steps.append(pl.DataFrame(columns).hstack(self.states[state]))
            episode = episode[following < size]
            state = following[following < size]
        return pl.concat(steps).sort("episode", "step")


def _one_step(states, rewards, practices, **others):
    size, actions = rewards.shape
    ends = [sparse.csr_array((size, size))] * actions
    return World(pl.DataFrame(states), np.full(size, 1 / size), ends, rewards, practices, **others)


def _near(grid, means, deviation):
    """The chance of each point of a grid, around each of some means."""
    return softmax(-(((grid - means[:, None]) / deviation) ** 2) / 2, axis=1)


def doses():
    """One decision, on three numbers. The outcome is curved, and sicker patients get more."""
    age, weight, score = np.random.default_rng(0).normal(size=(3, 4000))
    effects = np.column_stack(
        [0 * age, 0.1 + 0.3 * score, 0.3 * score + 0.3 * weight - 0.2 * age - 0.1]
    )
    usual = np.sin(2 * age) - score - 0.3 * score**2
    practice = softmax(np.outer(0.6 * score, [-1, 0, 1]), axis=1)
    states = {"age": 60 + 10 * age, "weight": 80 + 12 * weight, "score": score}
    options = {"features": list(states)}
    return _one_step(states, usual[:, None] + effects, practice[None], noise=1.0, options=options)


def offers():
    """One decision, with an effect in a band of one number, and 3,000 shops that differ."""
    generator = np.random.default_rng(1)
    shop = np.repeat(np.arange(3000), 4)
    spend = generator.uniform(0, 100, len(shop))
    usual = 0.5 * generator.normal(size=3000)[shop] + spend / 50
    effect = np.exp(-(((spend - 50) / 20) ** 2)) - 0.4
    states = {"shop": [f"shop {each}" for each in shop], "spend": spend}
    rewards = np.column_stack([usual, usual + effect])
    practice = np.tile([0.6, 0.4], (1, len(shop), 1))
    options = {"features": list(states), "auto": True}
    return _one_step(
        states, rewards, practice, noise=1.0, options=options, predicting={"unseen": "average"}
    )


def machines():
    """Wear grows with the load, and costs more and more. Some sites repair early, some late."""
    grid = np.linspace(0, 10, 61)
    loads = np.linspace(0.3, 1.5, 7)
    wear = np.tile(grid, len(loads))
    load = np.repeat(loads, len(grid))
    moves = [
        sparse.block_diag([0.9 * _near(grid, before + each, 0.4) for each in loads], format="csr")
        for before in (grid, 0 * grid)
    ]
    rewards = np.column_stack([5 - 0.08 * wear**2, np.full(len(wear), 0.0)])
    urges = [np.outer(0.3 * (wear - 5) + habit, [0, 1]) for habit in (-2.5, -1.5, -0.5, 0.3, 1)]
    start = (wear < 3) / (wear < 3).sum()
    states = pl.DataFrame({"wear": wear, "load": load})
    options = {"features": ["wear", "load"]}
    return World(
        states,
        start,
        list(map(sparse.csr_array, moves)),
        rewards,
        softmax(urges, axis=2),
        2.0,
        options,
    )


def courses():
    """Training costs now, and pays three steps later by talent. No column shows who had it."""
    talents = np.linspace(-1.5, 1.5, 25)
    pending = list(itertools.product([0, 1], repeat=3))
    states = list(itertools.product(range(len(talents)), pending))
    place = {state: at for at, state in enumerate(states)}
    size = len(states)
    moves = []
    for action in (0, 1):
        following = [place[talent, (action, *earlier[:2])] for talent, earlier in states]
        moves.append(
            sparse.csr_array((np.full(size, 0.85), (range(size), following)), (size, size))
        )
    talent = np.array([talents[each] for each, _ in states])
    paid = np.array([earlier[2] for _, earlier in states]) * (1.5 + 1.5 * talent)
    start = np.array([not any(earlier) for _, earlier in states]) / len(talents)
    rewards = np.column_stack([paid, paid - 0.6])
    practice = softmax(np.outer(0.3 * talent - 0.3, [0, 1]), axis=1)
    options = {"features": ["talent"]}
    return World(
        pl.DataFrame({"talent": talent}), start, moves, rewards, practice[None], 1.0, options
    )


def sales():
    """Take an offer or pay to wait, for eight steps at most. Waiting changes how long it lasts."""
    grid = np.linspace(0, 10, 51)
    steps = 8
    offer = np.tile(grid, steps)
    waiting = sparse.kron(
        sparse.eye_array(steps, k=1), _near(grid, 2.5 + grid / 2, 2.0), format="csr"
    )
    size = len(offer)
    start = np.append(_near(grid, np.array([5.0]), 2.0), np.zeros(size - len(grid)))
    rewards = np.column_stack([np.full(size, -0.2), offer])
    practice = softmax(np.outer(0.15 * (offer - 5) - 1.5, [0, 1]), axis=1)
    states = pl.DataFrame({"offer": offer, "week": np.repeat(np.arange(steps), len(grid))})
    moves = [sparse.csr_array(waiting), sparse.csr_array((size, size))]
    options = {"features": ["offer"], "horizon": steps}
    return World(states, start, moves, rewards, practice[None], 0.5, options, {"time": "week"})


def lake():
    """Gymnasium's slippery FrozenLake, under a walker who tends towards the goal."""
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    moves = np.zeros((4, 16, 16))
    rewards = np.zeros((16, 4))
    for state, action in itertools.product(range(16), range(4)):
        for chance, following, reward, ends in table[state][action]:
            moves[action, state, following] += chance * (not ends)
            rewards[state, action] += chance * reward
    practice = np.tile([0.25, 0.3, 0.3, 0.15], (1, 16, 1))
    options = {"features": ["square"], "categorical": ["square"]}
    return World(
        pl.DataFrame({"square": range(16)}),
        np.eye(16)[0],
        list(map(sparse.csr_array, moves)),
        rewards,
        practice,
        None,
        options,
        {"unseen": "empty"},
        records_chances=True,
    )


def intensive_care():
    """icu-sepsis under its clinicians, with one feature for each state."""
    moves, start, expert, _ = sepsis.tables()
    by_action = [sparse.csr_array(each[:, : sepsis.LIVING]) for each in moves.swapaxes(0, 1)]
    options = {"features": ["state"], "categorical": ["state"]}
    return World(
        pl.DataFrame({"state": range(sepsis.LIVING)}),
        start,
        by_action,
        moves[:, :, sepsis.SURVIVAL],
        expert[None],
        None,
        options,
        {"unseen": "empty"},
        records_chances=True,
    )


FAMILIES = (doses, offers, machines, courses, sales, lake)
