"""Gymnasium tasks, policies and features as users write them."""

import os
import random
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv

ROUTE = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
_own_generator = np.random.default_rng(0)
_hidden_generators = [np.random.default_rng(0)]


def shortest(state):
    """It knows no terminal state, nor any that it does not reach."""
    return ROUTE[state]


def explores_by_its_argument(state, generator):
    return 0 if generator.random() < 1e-9 else ROUTE.get(state, 0)


def explores_by_python(state):
    return 0 if random.random() < 1e-9 else ROUTE.get(state, 0)


def explores_by_numpy(state):
    return 0 if np.random.rand() < 1e-9 else ROUTE.get(state, 0)  # noqa: NPY002


def explores_by_its_module(state):
    return 0 if _own_generator.random() < 1e-9 else ROUTE.get(state, 0)


def explores_unseen(state):
    return 0 if _hidden_generators[0].random() < 1e-3 else ROUTE.get(state, 0)


def downwards(state):
    return 1


def into_the_wall(state):
    return 1 if state == 0 else 0


def kills_its_worker(state, generator):
    """Once, after so many steps in one process."""
    victim = Path(os.environ.get("HFTD_TEST", "/nowhere"), "victim")
    kills_its_worker.steps = getattr(kills_its_worker, "steps", 0) + 1
    if kills_its_worker.steps == 9000 and victim.exists():
        victim.rename(victim.with_name("killed"))
        os.kill(os.getpid(), signal.SIGKILL)
    return int(generator.integers(4))


def fails_late(state):
    fails_late.steps = getattr(fails_late, "steps", 0) + 1
    return 1 // (fails_late.steps != 3000)


def lake_features(state):
    assert state not in (5, 7, 11, 12, 15), "terminal"
    return [1.0, state // 4, state % 4]


def named_features(observation):
    return np.eye(2)[observation["side"]]


class CostlyLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class LakeFromOne(FrozenLakeEnv):
    def __init__(self):
        super().__init__()
        self.action_space = gymnasium.spaces.Discrete(4, start=1)
        self.P = {state: {a + 1: own[a] for a in own} for state, own in self.P.items()}


class Corridor(gymnasium.Env):
    """States 5 and 6, with a table and a step of its own. `slip` is not in the table."""

    def __init__(self, slip=0.0, bonus=0.0):
        self.slip = slip
        self.bonus = bonus
        self.observation_space = gymnasium.spaces.Discrete(3, start=5)
        self.action_space = gymnasium.spaces.Discrete(1, start=1)
        self.initial_state_distrib = np.array([1.0, 0, 0])
        self.P = {
            5: {1: [(0.5, 6, 0.0, False), (0.5, 5, 0.0, False)]},
            6: {1: [(1.0, 7, 1.0, True)]},
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 5
        return 5, {}

    def step(self, action):
        assert action == 1
        if self.place == 6:
            return 7, 1.0 + self.bonus, True, False, {}
        self.place += self.np_random.random() < 0.5 - self.slip
        return self.place, 0.0, False, False, {}


class Swing(gymnasium.Env):
    """It never ends, has named observations, and reuses them."""

    observation_space = gymnasium.spaces.Dict(side=gymnasium.spaces.Discrete(2))
    action_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.seen = {"side": 0}
        return self.seen, {}

    def step(self, action):
        self.seen["side"] ^= 1
        return self.seen, self.seen["side"], False, False, {}


def wrapped_lake():
    return gymnasium.wrappers.TransformReward(FrozenLakeEnv(), lambda reward: reward - 1)


for entry in (CostlyLake, LakeFromOne, Corridor, Swing, wrapped_lake):
    gymnasium.register(f"{entry.__name__}-v0", entry)
