"""Stepping one Gymnasium environment. A rollout depends on its task and its seed alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, SupportsFloat

import numpy as np
from gymnasium import spaces

from hftd import limits
from hftd.environments.gym_tasks import Environment, GymTask
from hftd.environments.policies import actor, load_policy
from hftd.errors import HftdError, InputError
from hftd.types import Bools, Floats, Ints
from hftd.user_code.files import imported_function
from hftd.user_code.mistakes import described

Observer = Callable[[Any], Any]
# The point that a step leaves, the one that it reaches, its reward, `terminated` and `ends`.
Step = tuple[Any, Any, SupportsFloat, bool, bool]


@dataclass(frozen=True)
class Rollout:
    """Step t leads from row `here[t]` of `points` to the next row.

    A point is an observation as a row of numbers, or the user's features of it. The last step
    `ends` an episode.
    """

    points: Floats
    here: Ints
    reward: Floats
    terminated: Bools
    ends: Bools


def roll_out(task: GymTask, seed: Any, steps: int, whole_episodes: bool = False) -> Rollout:
    """`steps` steps, and with `whole_episodes` those that finish the last episode."""
    points = []
    outcomes = []
    begins = True
    with task.environment() as environment:
        has_limit = environment.spec is not None and environment.spec.max_episode_steps
        longest = limits.EPISODE_STEPS if whole_episodes and not has_limit else math.inf
        for here, there, reward, terminated, ends in steps_of(task, environment, seed, longest):
            if begins:
                points.append(here)
            points.append(there)
            outcomes.append((reward, terminated, ends))
            begins = ends
            if len(outcomes) >= steps and (ends or not whole_episodes):
                break
    rewards, terminal_steps, last_steps = finite_table("rewards", outcomes).T
    last_steps[-1] = 1
    episode = np.cumsum(last_steps) - last_steps
    rows = np.arange(len(outcomes)) + episode.astype(int)
    table = finite_table("features" if task.features else "observations", points)
    return Rollout(table, rows, rewards, terminal_steps != 0, last_steps != 0)


def steps_of(
    task: GymTask, environment: Environment, seed: Any, longest: float = math.inf
) -> Iterator[Step]:
    """Episode after episode, each cut off after `longest` steps."""
    generator = np.random.default_rng(seed)
    observe = observer(task, environment.observation_space)
    act = actor(load_policy(task.policy, task.folder), environment.action_space, generator)
    environment.action_space.seed(int(generator.integers(2**31)))
    try:
        observation, _ = environment.reset(seed=int(generator.integers(2**31)))
        here = observe(observation)
        age = 0
        while True:
            observation, reward, terminated, truncated, _ = environment.step(act(observation))
            age += 1
            # A terminal state's features play no part, and the user's function may have none.
            there = here if terminated and task.features else observe(observation)
            ends = terminated or truncated or age >= longest
            yield here, there, reward, terminated, ends
            here = there
            if ends:
                observation, _ = environment.reset()
                here = observe(observation)
                age = 0
    except HftdError:
        raise
    except Exception as error:
        raise InputError(f"The environment '{task.name}' failed{described(error)}") from error


def observer(task: GymTask, space: spaces.Space[Any]) -> Observer:
    """What turns an observation into a point. It copies, since an environment may reuse arrays."""
    if task.features is None:
        return int if isinstance(space, spaces.Discrete) else np.array
    remedy = "Give 'module:function'."
    function = imported_function("feature function", task.features, task.folder, remedy)

    def observe(observation: Any) -> Floats:
        try:
            return np.array(function(observation), float)
        except Exception as error:
            raise InputError(
                f"The feature function '{task.features}' failed on {observation}{described(error)}"
            ) from error

    return observe


def finite_table(what: str, rows: list[Any]) -> Floats:
    try:
        table = np.array(rows, float).reshape(len(rows), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers, and always equally many.") from error
    if not np.isfinite(table).all():
        raise InputError(f"The {what} hold NaN or infinity.")
    return table
