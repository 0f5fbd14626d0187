"""Policies for Gymnasium environments: built in, or a user's function.

A policy takes an observation, and a NumPy generator if it has a second parameter. It returns
an action, or the probabilities of all actions where these are discrete.
"""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from hftd.errors import InputError
from hftd.types import Floats

# None is the uniform policy.
Policy = Callable[[Any, np.random.Generator], Any] | None
DETERMINISM_TRIALS = 50


def push_along_velocity(observation: Any, generator: np.random.Generator) -> int:
    """Mountain Car: push the way the car moves, but act at random one time in five."""
    if generator.random() < 0.2:
        return int(generator.integers(3))
    return 2 if observation[1] >= 0 else 0


def load_policy(reference: str, folder: str) -> Policy:
    """The reference is "uniform" or "module:function". `folder` is searched first."""
    if reference == "uniform":
        return None
    module, _, name = reference.partition(":")
    sys.path.insert(0, folder)
    try:
        importlib.invalidate_caches()
        function = getattr(importlib.import_module(module), name)  # noqa: TID251
        parameters = inspect.signature(function).parameters.values()
    except Exception as error:
        raise InputError(
            f"Cannot load the policy '{reference}': {error}. Give 'uniform' or 'module:function'."
        ) from error
    finally:
        sys.path.remove(folder)
    wants_generator = sum(parameter.default is parameter.empty for parameter in parameters) > 1

    def policy(observation: Any, generator: np.random.Generator) -> Any:
        try:
            return function(observation, generator) if wants_generator else function(observation)
        except Exception as error:
            raise InputError(
                f"The policy '{reference}' failed on {observation}: {error!r}"
            ) from error

    return policy


def choose_action(
    policy: Policy, observation: Any, space: spaces.Space[Any], generator: np.random.Generator
) -> Any:
    if policy is None:
        return space.sample()
    answer = policy(observation, generator)
    if not isinstance(space, spaces.Discrete):
        return answer
    if isinstance(answer, int) and 0 <= answer - space.start < space.n:
        return answer
    return space.start + generator.choice(int(space.n), p=_probabilities(answer, space))


def action_probabilities(policy: Policy, environment: Any, seed: int) -> Floats | None:
    """π(a | s) as a table, or None if the policy draws its actions itself."""
    space = environment.action_space
    states = int(environment.observation_space.n)
    if policy is None:
        return np.full((states, space.n), 1 / space.n)
    generator = np.random.default_rng(seed)
    table = np.empty((states, space.n))
    for state in range(states):
        answers = [policy(state, generator) for _ in range(DETERMINISM_TRIALS)]
        if any(not np.array_equal(answer, answers[0]) for answer in answers):
            return None
        table[state] = _probabilities(answers[0], space)
    return table


def _probabilities(answer: Any, space: Any) -> Floats:
    chances = np.asarray(answer)
    if chances.dtype.kind in "biuf":
        if chances.ndim == 0:
            chances = np.arange(space.n) + space.start == chances
        if chances.shape == (space.n,) and (chances >= 0).all() and abs(chances.sum() - 1) < 1e-6:
            return np.asarray(chances.astype(float) / chances.astype(float).sum())
    raise InputError(
        f"The policy returned {answer!r}. It must return an action of {space}, "
        f"or {space.n} probabilities that sum to 1."
    )
