"""The transition table of a Gymnasium task, and whether it is the task's real behaviour.

A table is trusted if it is stepped by one of Gymnasium's own classes that do nothing but draw from
it. It is never used under a wrapper or an override, which may change anything at any time. A class
with a table and a `step` of its own has to show in a trial that it follows the table.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from scipy.special import bdtr, bdtrc

from hftd.environments.gym_tasks import Environment
from hftd.errors import InputError
from hftd.types import Floats

TRIAL_STEPS = 50_000
TRIAL_RESETS = 2_000
# A true table fails its trial by chance less often than this.
FALSE_ALARMS = 1e-6
_FOLLOW_THEIR_TABLES = tuple(
    f"gymnasium.envs.toy_text.{name}" for name in ("frozen_lake", "cliffwalking", "taxi")
)
# A time limit keeps the discount, and so changes no state's value.
_HARMLESS_WRAPPERS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)

# The next state, the reward, and whether the step is terminal.
Outcome = tuple[int, float, bool]


@dataclass(frozen=True)
class GymTable:
    """`starts` gives the chance of each first state. States and actions are the task's own."""

    listed: Any
    starts: dict[int, float]
    actions: range

    def outcomes(self, state: int, action: int) -> dict[Outcome, float]:
        chances: dict[Outcome, float] = {}
        for chance, following, reward, terminated in self.listed[state][action]:
            if chance < 0:
                raise InputError(f"The task's table has a negative probability in state {state}.")
            if chance > 0:
                outcome = (int(following), float(reward), bool(terminated))
                chances[outcome] = chances.get(outcome, 0.0) + chance
        return chances

    @property
    def size(self) -> int:
        return sum(len(entry) for state in _entries(self.listed) for entry in _entries(state))


def table_of(environment: Environment) -> GymTable | None:
    """Return the table, or None if it has none or something stands between it and the agent."""
    task: Any = environment.unwrapped
    states = environment.observation_space
    actions = environment.action_space
    if not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        return None
    # Taxi's table leaves out its fickle passenger.
    complete = hasattr(task, "P") and not getattr(task, "fickle_passenger", False)
    if not (complete and hasattr(task, "initial_state_distrib")) or _is_altered(environment):
        return None
    shares: Floats = np.asarray(task.initial_state_distrib)
    starts = {int(states.start + index): float(shares[index]) for index in np.flatnonzero(shares)}
    return GymTable(task.P, starts, range(int(actions.start), int(actions.start + actions.n)))


def is_followed(table: GymTable, environment: Environment, choices: Mapping[int, Floats]) -> bool:
    """`choices` are the policy's, in every state that it reaches by the table."""
    task = environment.unwrapped
    if type(task).step.__module__ in _FOLLOW_THEIR_TABLES:
        return True
    expected: dict[Any, Mapping[Any, float]] = {None: table.starts}
    for state, choice in choices.items():
        for action in itertools.compress(table.actions, choice):
            expected[state, action] = table.outcomes(state, action)
    seen = _trial(task, table, choices)
    return seen.keys() == expected.keys() and all(
        _fits(seen[case], expected[case], FALSE_ALARMS / len(expected)) for case in expected
    )


def _is_altered(environment: Any) -> bool:
    while isinstance(environment, gymnasium.Wrapper):
        if type(environment) not in _HARMLESS_WRAPPERS:
            return True
        environment = environment.env
    kinds = [kind for kind in type(environment).__mro__ if kind is not gymnasium.Env]
    owners = [*kinds, environment]
    return any(sum(name in vars(owner) for owner in owners) > 1 for name in ("step", "reset"))


def _trial(task: Environment, table: GymTable, choices: Mapping[int, Floats]) -> dict[Any, Any]:
    """The outcomes by state and action, and the first states under None.

    The policy's actions are taken equally often, so that its rare ones are tried too.
    """
    generator = np.random.default_rng(0)
    taken = {
        state: list(itertools.compress(table.actions, flags)) for state, flags in choices.items()
    }
    starts = Counter(int(task.reset(seed=seed)[0]) for seed in range(TRIAL_RESETS))
    seen: dict[Any, Counter[Any]] = {None: starts}
    state = None
    for chosen in generator.random(TRIAL_STEPS):
        if state is None:
            state = int(task.reset()[0])
            starts[state] += 1
        if state not in taken:
            return {}
        action = taken[state][int(chosen * len(taken[state]))]
        following, reward, terminated, truncated, _ = task.step(action)
        outcome = (int(following), float(reward), bool(terminated))
        seen.setdefault((state, action), Counter())[outcome] += 1
        state = None if terminated or truncated else int(following)
    return seen


def _fits(counts: Mapping[Any, int], chances: Mapping[Any, float], level: float) -> bool:
    """Tell whether just these outcomes were seen, each as often as its binomial law allows."""
    if counts.keys() != chances.keys():
        return False
    seen = np.array([counts[outcome] for outcome in chances])
    shares = np.minimum(list(chances.values()), 1.0)
    tails = np.minimum(bdtr(seen, seen.sum(), shares), bdtrc(seen - 1, seen.sum(), shares))
    return bool(tails.min() > level / (2 * len(seen)))


def _entries(table: Any) -> Any:
    return table.values() if isinstance(table, Mapping) else table
