"""The loop that turns a simulator's functions into rows of a stream.

A walker is one stream's place in its environment: a row of doubles that holds the steps of its
episode so far, all its steps so far, and its state, besides room for the step in hand. A step's
random numbers depend on the stream's key and on that count alone.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import click
import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from hftd.environments.compiled.parts import (
    Random,
    as_attributes,
    at,
    in_python,
    jitted,
    put,
    scrambled,
)
from hftd.environments.simulator import FUNCTIONS, Simulator
from hftd.errors import InputError
from hftd.runtime.random_draws import GOLDEN
from hftd.td.live import ENDS, FILLED, FIRST_FEATURE, REWARD, ROOM, STREAM, TERMINATED
from hftd.user_code.mistakes import described

u64 = np.uint64
AGE, TAKEN, COUNTER, STATE = range(4)
# A context holds the addresses of the first five, and then these counts.
WALKERS, KEYS, PARAMETERS, POOLS, VISITED, AGENTS, STREAMS, POOL_SIZE = range(8)
CONTEXT_SIZE = 8
# A pool is in random order, so neighbours serve as well as states that would each wait for memory.
DRAWN_TOGETHER = 32


class Walk:
    """A simulator, compiled.

    Attributes:
        parameter_type: That of one agent's record of parameters.
        state_size: The numbers of a state.
        width: The numbers that `features` returns.
        walker_cells: The length of a walker, in whole cache lines.
        in_python: The loop as it stands, which shows what an error is.
        refill: The C function of `Streams.compiled`.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        # A record needs a field.
        names = list(simulator.parameters) or ["_"]
        self.parameter_type = np.dtype([(name, float) for name in names])
        reset, step, features = (in_python(getattr(simulator, name)) for name in FUNCTIONS)
        first = as_attributes(simulator.parameters)
        try:
            with np.errstate(all="ignore"):
                state = np.array(reset(first, Random(np.zeros(1, u64))), float).ravel()
                self.width = np.array(features(state.copy()), float).size
                _check_outcome(step(state.copy(), first, Random(np.zeros(1, u64))), state.size)
        except Exception as error:
            raise self.failure(error) from error
        if not (state.size and self.width):
            raise self.failure(ValueError("a state and its features need at least one number"))
        self.state_size = state.size
        self.walker_cells = -(-(STATE + 2 * state.size) // 8) * 8
        self.in_python = self._loop(reset, step, features)
        try:
            loop = self._loop(*map(jitted, (reset, step, features)))
            self.refill = self._entry_point(numba.njit(loop, error_model="numpy"))
        except (NumbaError, AttributeError, TypeError) as error:
            raise InputError(
                f"Numba cannot compile the simulator '{simulator.name}'. {_reason(error)} "
                "Use plain functions of numbers, tuples, NumPy arrays, math and loops."
            ) from error

    def failure(self, error: BaseException) -> InputError:
        return InputError(f"The simulator '{self.simulator.name}' fails{described(error)}")

    def _loop(self, reset: Any, step: Any, features: Any) -> Callable[..., None]:
        """Return the loop of steps. With a `pool`, each starts from one of its states.

        `visited` may be empty too. The loop takes no view of an array, since Numba would count
        references at each step.
        """
        state_size = self.state_size
        width = self.width
        size = int(self.simulator.size or 0)
        time_limit = int(self.simulator.time_limit)
        row_cells = FIRST_FEATURE + 2 * width

        def loop(
            request: Any, rows: Any, walker: Any, key: Any, parameters: Any, pool: Any, visited: Any
        ) -> None:
            count = request[ROOM]
            # The walker's spare cells.
            random = Random(walker[COUNTER : COUNTER + 1].view(u64))
            state = walker[STATE + state_size : STATE + 2 * state_size]
            for index in range(count):
                row = index * row_cells
                here = row + FIRST_FEATURE
                there = here + width
                random.counter[0] = scrambled(key + u64(walker[TAKEN]) * GOLDEN)
                goes_on = len(pool) == 0 and walker[AGE] > 0
                if goes_on:
                    for j in range(state_size):
                        state[j] = walker[STATE + j]
                elif len(pool):
                    chosen = _place_in_pool(key, u64(walker[TAKEN]), len(pool) // state_size)
                    for j in range(state_size):
                        state[j] = pool[chosen * state_size + j]
                else:
                    put(state, 0, state_size, reset(parameters, random))
                for j in range(state_size if len(visited) else 0):
                    visited[index * state_size + j] = state[j]
                if goes_on and index > 0:
                    for j in range(width):
                        rows[here + j] = rows[there - row_cells + j]
                else:
                    put(rows, here, width, features(state))

                following, reward, terminated = step(state, parameters, random)
                put(state, 0, state_size, following)
                if terminated:
                    for j in range(width):
                        rows[there + j] = rows[here + j]
                else:
                    put(rows, there, width, features(state))
                ends = terminated or walker[AGE] + 1 >= time_limit
                rows[row + REWARD] = reward
                rows[row + TERMINATED] = 1.0 if terminated else 0.0
                rows[row + ENDS] = 1.0 if ends else 0.0
                for cell in range(row_cells):
                    value = rows[row + cell]
                    if not math.isfinite(value):
                        raise ValueError("a reward or a feature is NaN or infinity")
                    is_column = size and cell >= FIRST_FEATURE
                    if is_column and not (0 <= value < size and value == int(value)):
                        raise ValueError("features must return whole indices from 0 to size − 1")

                for j in range(state_size):
                    walker[STATE + j] = state[j]
                walker[AGE] = 0 if ends else walker[AGE] + 1
                walker[TAKEN] += 1
                request[FILLED] = index + 1

        return loop

    def _entry_point(self, loop: Any) -> Any:
        state_size = self.state_size
        row_cells = FIRST_FEATURE + 2 * self.width
        walker_cells = self.walker_cells
        record = self.parameter_type
        carray = numba.carray

        def refill(request_address: int, rows_address: int, context_address: int) -> None:
            request = carray(at(request_address), FILLED + 1, np.int64)
            context = carray(at(context_address), CONTEXT_SIZE, np.int64)
            stream = request[STREAM]
            agents = context[AGENTS]
            rows = carray(at(rows_address), request[ROOM] * row_cells, np.float64)
            walkers = carray(at(context[WALKERS]), (context[STREAMS], walker_cells), np.float64)
            key = carray(at(context[KEYS]), context[STREAMS], np.uint64)[stream]
            parameters = carray(at(context[PARAMETERS]), agents, record)[stream % agents]
            pool_cells = context[POOL_SIZE] * state_size
            pool = carray(at(context[POOLS]), (agents, pool_cells), np.float64)[stream % agents]
            kept = request[ROOM] if context[VISITED] else 0
            visited = carray(at(context[VISITED]), kept * state_size, np.float64)
            request[FILLED] = 0
            # An error cannot leave a C function. It shows as a stream that gives no more rows.
            try:  # noqa: SIM105
                loop(request, rows, walkers[stream], key, parameters, pool, visited)
            except Exception:
                pass

        return numba.cfunc(numba.void(*[numba.int64] * 3))(refill)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _place_in_pool(key: Any, taken: Any, states: int) -> int:
    together = u64(DRAWN_TOGETHER)
    bits = scrambled(~key + taken // together * GOLDEN)
    first = int((bits >> u64(11)) * 2.0**-53 * states)
    return int((first + np.int64(taken % together)) % states)


@lru_cache(maxsize=16)
def compiled_walk(simulator: Simulator) -> Walk:
    return Walk(simulator)


def _check_outcome(outcome: Any, state_size: int) -> None:
    if not (isinstance(outcome, tuple) and len(outcome) == 3):
        raise ValueError("step must return the next state, the reward, and whether it is terminal")
    if np.size(outcome[0]) != state_size:
        raise ValueError(f"step must return a state of {state_size} numbers, as reset does")


def _reason(error: Exception) -> str:
    """Return the first cause and the first place that Numba's long report names."""
    report = click.unstyle(str(error))
    lines = filter(None, map(str.strip, report.splitlines()))
    cause = next((line for line in lines if not line.startswith("Failed in")), "")
    place = re.search(r'File "(.*)", line (\d+)', report)
    where = f"{Path(place[1]).name}, line {place[2]}: " if place else ""
    return f"{where}{cause.rstrip('.:')}."
