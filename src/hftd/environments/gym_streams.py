"""Live streams from Gymnasium, in chunks of whole episodes that any worker can make.

The policy is fixed, so an agent's steps do not depend on θ, and can be taken ahead of training. A
chunk depends on its task, its stream's key and its number alone. So a worker may die, and a run may
be resumed, without a trace in the result.
"""

from typing import Any

import numpy as np

from hftd import limits
from hftd.environments.encoders import Encoder
from hftd.environments.gym_tasks import GymTask
from hftd.environments.rollouts import roll_out
from hftd.environments.workers import Workers
from hftd.td.live import Demand
from hftd.types import Floats

CHUNK_STEPS = 10_000
# Of a chunk past what the run was expected to need.
LEAST_CHUNK_STEPS = 200
# So many streams have their next chunk under way, which keeps as many workers busy.
STREAMS_AHEAD = 128


def chunk_rows(
    task: GymTask, encoder: Encoder, seed: list[int], steps: int, in_order: bool
) -> Floats:
    """Return at least `steps` rows of a stream."""
    generator = np.random.default_rng(seed)
    rollout = roll_out(task, generator, steps, whole_episodes=True)
    features = encoder.features(rollout.points)
    table = features.values if features.columns is None else features.columns
    head = (rollout.reward, rollout.terminated, rollout.ends)
    rows: Any = np.column_stack([*head, table[rollout.here], table[rollout.here + 1]])
    return np.asarray(rows if in_order else generator.permutation(rows))


class GymStreams:
    """`Streams` whose state is the chunk that each is in, and the rows of it that are used."""

    compiled: tuple[int, int] | None = None

    def __init__(
        self, tasks: list[GymTask], encoder: Encoder, width: int, workers: Workers, demand: Demand
    ) -> None:
        streams = len(demand.keys)
        held = streams * round(np.minimum(demand.steps, CHUNK_STEPS).mean())
        limits.check_transitions(held, "Use fewer repeats or agents.", 2 * width)
        self._tasks = tasks
        self._encoder = encoder
        self._workers = workers
        self._demand = demand
        self._chunk, self._used = np.zeros((2, streams), np.int64)
        self.state = {"chunk": self._chunk, "used": self._used}
        self._rows: dict[int, Floats] = {}
        self._ordered: dict[int, Any] = {}

    def fill(self, stream: int, rows: Floats) -> int:
        if stream not in self._rows:
            self._fetch(stream)
        used = self._used[stream]
        taken = self._rows[stream][used : used + len(rows)]
        rows[: len(taken)] = taken
        self._used[stream] += len(taken)
        if self._used[stream] == len(self._rows[stream]):
            del self._rows[stream]
            self._chunk[stream] += 1
            self._used[stream] = 0
        return len(taken)

    def _fetch(self, stream: int) -> None:
        self._order(stream)
        for other in range(stream + 1, min(stream + STREAMS_AHEAD, len(self._chunk))):
            self._order(other, if_expected=True)
        self._rows[stream] = self._workers.result(self._ordered.pop(stream))
        self._order(stream, if_expected=True)

    def _order(self, stream: int, if_expected: bool = False) -> None:
        """Ask for the first chunk that the stream does not hold."""
        if stream in self._ordered:
            return
        agent = stream % len(self._tasks)
        chunk = int(self._chunk[stream]) + (stream in self._rows)
        expected = int(np.ceil(self._demand.steps[agent])) - chunk * CHUNK_STEPS
        if if_expected and expected <= 0:
            return
        steps = min(max(expected, LEAST_CHUNK_STEPS), CHUNK_STEPS)
        seed = [int(self._demand.keys[stream]), chunk]
        recipe = (self._tasks[agent], self._encoder, seed, steps, self._demand.in_order)
        self._ordered[stream] = self._workers.submit(chunk_rows, *recipe)
