"""A live federation of agents on one simulator, with its reference."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from hftd.environments import variation
from hftd.environments.compiled import walks
from hftd.environments.compiled.parts import as_attributes
from hftd.environments.compiled.walks import Walk, compiled_walk
from hftd.environments.recordings import check_recording, recorded_federation
from hftd.environments.simulator import Simulator
from hftd.errors import InputError, suggestion
from hftd.td.federation import Federation
from hftd.td.live import (
    ENDS,
    FILLED,
    FIRST_FEATURE,
    REWARD,
    TERMINATED,
    Demand,
    features_of,
    live_like,
)
from hftd.types import Floats, Ints, Json


class CompiledStreams:
    """`Streams` whose state is their walkers. `parameters` has a record per agent.

    With `pools`, of shape (agents, states, numbers), each step starts from a state that is drawn
    from its agent's pool.
    """

    def __init__(
        self, walk: Walk, parameters: Any, keys: Ints, pools: Floats | None = None
    ) -> None:
        self._walk = walk
        self._parameters = parameters
        self._keys = np.ascontiguousarray(keys, np.uint64)
        self._pools = np.empty((len(parameters), 0, walk.state_size)) if pools is None else pools
        self._walkers = np.zeros((len(keys), walk.walker_cells))
        self._context = context = np.zeros(walks.CONTEXT_SIZE, np.int64)
        context[walks.WALKERS] = self._walkers.ctypes.data
        context[walks.KEYS] = self._keys.ctypes.data
        context[walks.PARAMETERS] = parameters.ctypes.data
        context[walks.POOLS] = self._pools.ctypes.data
        context[walks.AGENTS] = len(parameters)
        context[walks.STREAMS] = len(keys)
        context[walks.POOL_SIZE] = self._pools.shape[1]
        self.state = {"walkers": self._walkers}
        self.compiled: tuple[int, int] | None = (walk.refill.address, context.ctypes.data)

    def fill(self, stream: int, rows: Floats, visited: Floats | None = None) -> int:
        """`visited` gets the state that each step leaves."""
        request = np.array([stream, len(rows), 0], np.int64)
        context = self._context.copy()
        context[walks.VISITED] = 0 if visited is None else visited.ctypes.data
        self._walk.refill.ctypes(request.ctypes.data, rows.ctypes.data, context.ctypes.data)
        if not request[FILLED]:
            raise self._failure(stream, rows[0])
        return int(request[FILLED])

    def fill_all(self, stream: int, rows: Floats, visited: Floats) -> None:
        done = 0
        while done < len(rows):
            done += self.fill(stream, rows[done:], visited[done:])

    def _failure(self, stream: int, row: Floats) -> InputError:
        """The same step in Python tells what went wrong."""
        agent = stream % len(self._parameters)
        walker = self._walkers[stream].copy()
        record = self._parameters[agent]
        parameters = as_attributes({name: record[name] for name in self._walk.simulator.parameters})
        stream_state = (self._keys[stream], parameters, self._pools[agent].ravel())
        request = np.array([stream, 1, 0])
        try:
            with np.errstate(all="ignore"):
                self._walk.in_python(request, row, walker, *stream_state, visited=[])
        except Exception as error:
            return self._walk.failure(error)
        return self._walk.failure(ValueError("a step raises an error, but only when compiled"))


def simulated_federation(
    simulator: Simulator,
    options: Sequence[Json],
    vary: Sequence[str],
    heterogeneity: float,
    steps: int,
    seed: int,
) -> Federation:
    """Each agent has its `options`, and `steps` in the reference.

    Independent draws start from a pool of as many states, which shares none with the reference.
    """
    agents = len(options)
    check_recording(agents, steps)
    _check_names(simulator, options, vary)
    walk = compiled_walk(simulator)
    check_recording(agents, steps, 4 * walk.width + 2 * walk.state_size)
    _require_own_randomness(walk, options[0])
    variation.require_effects(vary, heterogeneity, partial(_behave_alike, walk, options[0]))
    parameters = _parameters(walk, options, vary, variation.factors(agents, heterogeneity))
    keys = np.random.SeedSequence(seed).generate_state(2 * agents, np.uint64)
    reference_keys, pool_keys = keys.reshape(agents, 2).T
    pools = cache(partial(_pools, walk, parameters, pool_keys, steps))
    reference = _reference(simulator, _walked(walk, parameters, reference_keys, steps)[0])
    streams = partial(_streams, walk, parameters, pools)
    return replace(reference, live=live_like(reference.features, agents, streams))


def _streams(
    walk: Walk, parameters: Any, pools: Callable[[], Floats], demand: Demand
) -> CompiledStreams:
    return CompiledStreams(walk, parameters, demand.keys, None if demand.in_order else pools())


def _check_names(simulator: Simulator, options: Sequence[Json], vary: Sequence[str]) -> None:
    known = simulator.parameters
    for name in sorted({*vary, *(name for option in options for name in option)} - known.keys()):
        raise InputError(f"'{simulator.name}' has no parameter '{name}'. {suggestion(name, known)}")
    for name, value in (item for option in options for item in option.items()):
        if not isinstance(value, int | float):
            raise InputError(f"The parameter '{name}' must be a number, not {value!r}.")


def _parameters(
    walk: Walk, options: Sequence[Json], vary: Sequence[str], factors: Sequence[float]
) -> Any:
    """A record per agent."""
    records = np.zeros(len(options), walk.parameter_type)
    for name, default in walk.simulator.parameters.items():
        records[name] = [option.get(name, default) for option in options]
        records[name] *= factors if name in vary else 1.0
    return records


def _walked(walk: Walk, parameters: Any, keys: Ints, steps: int) -> tuple[Floats, Floats]:
    """Each agent's rows along one trajectory, and the states that they leave."""
    streams = CompiledStreams(walk, parameters, keys)
    rows = np.empty((len(keys), steps, FIRST_FEATURE + 2 * walk.width))
    states = np.empty((len(keys), steps, walk.state_size))
    for agent in range(len(keys)):
        streams.fill_all(agent, rows[agent], states[agent])
    return rows, states


def _pools(walk: Walk, parameters: Any, keys: Ints, steps: int) -> Floats:
    states = _walked(walk, parameters, keys, steps)[1]
    for state, key in zip(states, keys, strict=True):
        state[:] = state[np.random.default_rng(key).permutation(steps)]
    return states


def _reference(simulator: Simulator, by_agent: Floats) -> Federation:
    agents, steps, cells = by_agent.shape
    by_agent[:, -1, ENDS] = 1
    rows = by_agent.reshape(-1, cells)
    features = features_of(rows, simulator.size)
    outcomes = (rows[:, REWARD].copy(), rows[:, TERMINATED] != 0, rows[:, ENDS] != 0)
    return recorded_federation(features, 2 * np.arange(len(rows)), *outcomes, [steps] * agents)


def _twins_agree(walk: Walk, parameters: Any) -> bool:
    """Tell whether two agents with the same random numbers take the same steps."""
    steps = max(1, min(variation.TRIAL_STEPS, 10**6 // walk.width))
    rows, states = _walked(walk, parameters, np.zeros(2, np.uint64), steps)
    return all(np.array_equal(array[0], array[1], equal_nan=True) for array in (rows, states))


def _behave_alike(walk: Walk, options: Json, name: str, *factors: float) -> bool:
    return _twins_agree(walk, _parameters(walk, [options] * 2, [name], factors))


def _require_own_randomness(walk: Walk, options: Json) -> None:
    if not _twins_agree(walk, _parameters(walk, [options] * 2, [], [1.0, 1.0])):
        raise InputError(
            f"The simulator '{walk.simulator.name}' does not repeat itself under one seed. Draw "
            "from its argument `random`, not from np.random."
        )
