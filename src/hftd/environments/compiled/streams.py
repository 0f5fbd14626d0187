"""Live streams from a compiled simulator."""

from typing import Any

import numpy as np

from hftd.environments.compiled import walks
from hftd.environments.compiled.parts import as_attributes
from hftd.environments.compiled.walks import Walk
from hftd.errors import InputError
from hftd.td.live import FILLED
from hftd.types import Floats, Ints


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
        own = (self._keys[stream], parameters, self._pools[agent].ravel())
        request = np.array([stream, 1, 0])
        try:
            with np.errstate(all="ignore"):
                self._walk.in_python(request, row, walker, *own, visited=[])
        except Exception as error:
            return self._walk.failure(error)
        return self._walk.failure(ValueError("a step raises an error, but only when compiled"))
