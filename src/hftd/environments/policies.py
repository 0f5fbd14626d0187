"""Policies for Gymnasium environments: uniform, or a function.

A policy takes an observation, and a NumPy generator if it has a second parameter. It returns
an action, or the probabilities of all actions where these are discrete.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

# Configurations may name the built-in policy here.
from hftd.environments.mountain_car import push_along_velocity as push_along_velocity
from hftd.errors import InputError
from hftd.types import Floats
from hftd.user_code.files import imported_function

UNIFORM = "uniform"


class Policy:
    """The function that "module:function" names. `folder` is searched first."""

    def __init__(self, reference: str, folder: str) -> None:
        self.reference = reference
        remedy = f"Give '{UNIFORM}' or 'module:function'."
        self.function = imported_function("policy", reference, folder, remedy)
        parameters = inspect.signature(self.function).parameters.values()
        self._wants_generator = (
            sum(parameter.default is parameter.empty for parameter in parameters) > 1
        )

    def answer(self, observation: Any, generator: np.random.Generator) -> Any:
        try:
            if self._wants_generator:
                return self.function(observation, generator)
            return self.function(observation)
        except Exception as error:
            raise InputError(
                f"The policy '{self.reference}' failed on {observation}: {error!r}"
            ) from error


def load_policy(reference: str, folder: str) -> Policy | None:
    """Load a policy, where None stands for the uniform one."""
    return None if reference == UNIFORM else Policy(reference, folder)


def actor(
    policy: Policy | None, space: spaces.Space[Any], generator: np.random.Generator
) -> Callable[[Any], Any]:
    """What turns an observation into an action."""
    if policy is None:
        return lambda _: space.sample()
    if not isinstance(space, spaces.Discrete):
        return lambda observation: policy.answer(observation, generator)
    actions = range(int(space.start), int(space.start + space.n))

    def act(observation: Any) -> int:
        answer = policy.answer(observation, generator)
        if isinstance(answer, int) and answer in actions:
            return answer
        chosen = generator.random()
        if isinstance(answer, np.integer) and int(answer) in actions:
            return int(answer)
        cumulative = probabilities(answer, space).cumsum()
        return actions[int(cumulative.searchsorted(chosen * cumulative[-1], "right"))]

    return act


def probabilities(answer: Any, space: Any) -> Floats:
    """Return the probability of each action, from a policy's answer."""
    chances = np.asarray(answer)
    if chances.dtype.kind in "biuf":
        if chances.ndim == 0:
            chances = np.arange(space.n) + space.start == chances
        chances = chances.astype(float)
        total = chances.sum()
        if chances.shape == (space.n,) and chances.min() >= 0 and abs(total - 1) < 1e-6:
            return np.asarray(chances / total)
    raise InputError(
        f"The policy returned {answer!r}. It must return an action of {space}, "
        f"or {space.n} probabilities that sum to 1."
    )
