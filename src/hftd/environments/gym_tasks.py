"""Gymnasium environments, and their exact models where they expose one."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from hftd import limits
from hftd.environments.chains import Edges, chain_federation
from hftd.environments.policies import Policy, action_probabilities
from hftd.environments.rollouts import check_recording
from hftd.errors import InputError
from hftd.td.features import Features
from hftd.td.federation import Federation, ValueMap
from hftd.types import Floats, Json

Environment = gymnasium.Env[Any, Any]
WIDEST_VARIATION = 0.3


def make_environments(
    name: str,
    options: Sequence[Json],
    vary: Sequence[str],
    heterogeneity: float,
    check_first: Callable[[Environment], None] | None = None,
) -> list[Environment]:
    """One environment per agent. Attributes in `vary` are spread by ±30% × heterogeneity.

    `check_first` sees the first environment before the others are made.
    """
    spread = np.linspace(-1, 1, len(options)) if len(options) > 1 else np.zeros(1)
    environments: list[Environment] = []
    for own, position in zip(options, spread, strict=True):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                environment = gymnasium.make(name, **{"disable_env_checker": True, **own})
        except Exception as error:
            raise InputError(f"Gymnasium cannot make '{name}': {error}") from error
        if check_first and not environments:
            check_first(environment)
        for attribute in vary:
            value = getattr(environment.unwrapped, attribute, None)
            if not isinstance(value, int | float):
                raise InputError(f"'{name}' has no numeric attribute '{attribute}' to vary.")
            factor = 1 + WIDEST_VARIATION * heterogeneity * float(position)
            setattr(environment.unwrapped, attribute, value * factor)
        environments.append(environment)
    spaces = [environment.observation_space for environment in environments]
    if len({(space.shape, getattr(space, "n", 0)) for space in spaces}) > 1:
        raise InputError("The agents' options give different observation spaces; they need one.")
    return environments


def check_size(environment: Environment, agents: int, steps: int, exact: bool) -> None:
    """Refuse a federation that is too large, from a look at one of its environments."""
    task: Any = environment.unwrapped
    if exact and _exposes_model(task):
        outcomes = sum(len(listed) for state in _entries(task.P) for listed in _entries(state))
        limits.check_transitions(agents * outcomes, "Use fewer agents.")
    else:
        check_recording(agents, steps)


def _entries(table: Any) -> Any:
    return table.values() if isinstance(table, Mapping) else table


def exact_federation(
    environments: list[Environment], policy: Policy, gamma: float, seed: int
) -> Federation | None:
    """None unless the environments expose their model, and the policy its probabilities."""
    if not all(_exposes_model(environment.unwrapped) for environment in environments):
        return None
    choices = action_probabilities(policy, environments[0], seed)
    if choices is None:
        return None
    return _from_tables([environment.unwrapped for environment in environments], choices, gamma)


def _exposes_model(environment: Any) -> bool:
    # Taxi's table leaves out its fickle passenger.
    complete = not getattr(environment, "fickle_passenger", False)
    return complete and hasattr(environment, "P") and hasattr(environment, "initial_state_distrib")


def _from_tables(environments: list[Any], choices: Floats, gamma: float) -> Federation:
    """A terminal step has discount 0 and leads to a new start. Time limits play no part."""
    edges = []
    for agent, environment in enumerate(environments):
        start = environment.initial_state_distrib
        starts = [(int(state), float(start[state])) for state in np.flatnonzero(start)]
        waiting = [state for state, _ in starts]
        reached = {}
        while waiting:
            state = waiting.pop()
            if state not in reached:
                reached[state] = _outcomes(environment.P[state], choices[state], starts, gamma)
                waiting += [following for following, _, _ in reached[state]]
        edges += [
            (agent, state, following, chance, reward, discount)
            for state in sorted(reached)
            for (following, reward, discount), chance in reached[state].items()
        ]
    columns = [np.array(column) for column in zip(*edges, strict=True)]
    federation = chain_federation(Edges(*columns), Features.tabular(len(choices)))
    start = np.mean([environment.initial_state_distrib for environment in environments], axis=0)
    return replace(federation, start=start, value_map=_grid_map(environments[0], federation))


def _outcomes(
    by_action: Any, choice: Floats, starts: list[tuple[int, float]], gamma: float
) -> dict[tuple[int, float, float], float]:
    chances: dict[tuple[int, float, float], float] = {}
    for action in np.flatnonzero(choice):
        for chance, following, reward, terminated in by_action[action]:
            for state, share in starts if terminated else [(int(following), 1.0)]:
                if chance > 0:
                    key = (state, float(reward), 0.0 if terminated else float(gamma))
                    chances[key] = chances.get(key, 0.0) + choice[action] * chance * share
    return chances


def _grid_map(environment: Any, federation: Federation) -> ValueMap | None:
    lake = (getattr(environment, "nrow", 0), getattr(environment, "ncol", 0))
    rows, columns = getattr(environment, "shape", lake)
    if rows * columns != federation.features.size:
        return None
    by_column = np.arange(rows * columns).reshape(rows, columns).T.reshape(-1, 1)
    extent = (-0.5, columns - 0.5, -0.5, rows - 0.5)
    features = Features.binary(by_column, rows * columns)
    return ValueMap(features, (columns, rows), ("column", "row"), extent)
