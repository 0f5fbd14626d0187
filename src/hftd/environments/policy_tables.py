"""A policy as a table π(a | s), which it has only if it does not draw its actions itself.

However rarely it explores, it must use a random generator each time to decide. So the generators
that it can be seen to reach are watched. Many repeated questions catch most of the others.
"""

import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from hftd.environments.policies import Policy, probabilities
from hftd.types import Floats

REPEATED_QUESTIONS = 20_000
LEAST_REPEATS = 20


class PolicyTable:
    """Asks about a state only when that is looked up, and so never about a terminal one."""

    def __init__(self, policy: Policy | None, actions: Any) -> None:
        self._policy = policy
        self._actions = actions
        self._generator = np.random.default_rng(0)
        self._answers: dict[int, Any] = {}
        self._watched = [self._generator, *(_generators_of(policy.function) if policy else [])]
        self._first_states = _states_of(self._watched)

    def __getitem__(self, state: int) -> Floats:
        if self._policy is None:
            return np.full(self._actions.n, 1 / self._actions.n)
        if state not in self._answers:
            self._answers[state] = np.array(self._policy.answer(state, self._generator))
        return probabilities(self._answers[state][()].tolist(), self._actions)

    def is_deterministic(self) -> bool:
        """Tell whether the policy is deterministic in the states that have been looked up."""
        if self._policy is None:
            return True
        return (
            not self._has_drawn() and self._repeats_itself(self._policy) and not self._has_drawn()
        )

    def _has_drawn(self) -> bool:
        return _states_of(self._watched) != self._first_states

    def _repeats_itself(self, policy: Policy) -> bool:
        repeats = max(LEAST_REPEATS, REPEATED_QUESTIONS // len(self._answers))
        return all(
            np.array_equal(policy.answer(state, self._generator), answer)
            for state, answer in self._answers.items()
            for _ in range(LEAST_REPEATS if answer.ndim else repeats)
        )


def _generators_of(function: Callable[..., Any]) -> list[Any]:
    """Return the random generators in its module, closure, defaults or object."""
    owner = getattr(function, "__self__", function)
    values = [*getattr(owner, "__dict__", {}).values()]
    if inspect.isfunction(function) or inspect.ismethod(function):
        values += [*function.__globals__.values(), *(function.__defaults__ or ())]  # type: ignore[union-attr]
        values += inspect.getclosurevars(function).nonlocals.values()
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    return [
        value
        for value in values
        if isinstance(value, kinds) and type(value) is not random.SystemRandom
    ]


def _states_of(generators: list[Any]) -> list[str]:
    """Return the states of these generators, and of Python's and NumPy's global ones."""
    states = [random.getstate(), np.random.get_state()]  # noqa: NPY002
    for generator in generators:
        if isinstance(generator, np.random.Generator):
            states.append(generator.bit_generator.state)
        else:
            states.append(
                generator.getstate()
                if isinstance(generator, random.Random)
                else generator.get_state()
            )
    return [repr(state) for state in states]
