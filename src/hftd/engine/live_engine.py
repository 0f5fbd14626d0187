"""The engine on live streams."""

import numpy as np

from hftd import limits
from hftd.compiler.emitter import padded
from hftd.engine import layout, packing
from hftd.engine.engine import Engine, Tick
from hftd.engine.layout import Array, FeatureTable, Source
from hftd.engine.layout import aligned_zeros as zeros
from hftd.engine.queues import HEAD_CELLS, Queues
from hftd.engine.uncompiled import STAGE_FUNCTION, callback_address
from hftd.methods.schedule import Schedule
from hftd.td.federation import Federation
from hftd.td.live import FILLED, ROOM, STREAM, Demand, Live, Streams
from hftd.types import Arrays, Floats, Ints

LONGEST_QUEUE = 128
QUEUED_NUMBERS = 4_000_000


def open_streams(live: Live, schedule: Schedule, seed: int, repeats: int) -> Streams:
    """Open a stream for each repeat and agent, also where one learner mixes the agents."""
    keys = packing.agent_keys(seed, repeats, np.arange(live.agents))
    steps = schedule.steps_per_round * schedule.rounds
    shares = 1.0 if live.mixed is None else live.mixed
    return live.open(Demand(keys, steps * shares, in_order=schedule.sampling == "markov"))


class LiveEngine(Engine):
    """Streams that are not compiled are called back in Python, on the caller's thread."""

    def _prepare_source(self, federation: Federation, seed: int, repeats: int) -> None:
        assert federation.live is not None
        self.live = live = federation.live
        count = repeats * live.agents
        room = min(max(QUEUED_NUMBERS // (count * live.row_cells), 1), LONGEST_QUEUE)
        remedy = "Use fewer repeats, agents or features."
        limits.check("queued numbers", count * live.row_cells, limits.STORED_NUMBERS, remedy)
        self.streams = open_streams(live, self.schedule, seed, repeats)
        self.on_callers_thread |= self.streams.compiled is None
        self._heads = zeros((count, HEAD_CELLS), np.int64)
        self._heads[:, STREAM] = np.arange(count)
        self._heads[:, ROOM] = room
        self._rows = zeros((count, room, live.row_cells))
        self._callback = STAGE_FUNCTION(self._refill)
        self._error: BaseException | None = None
        self._tick: Tick | None = None
        self.source, self.table = self._own_source()

    def _first_positions(self, federation: Federation, keys: Array) -> Array:
        """A lane learns from its position whose turn it has."""
        return np.arange(len(keys))

    def _own_source(self) -> tuple[Source | Queues, FeatureTable]:
        live = self.live
        width = padded(self.size)
        stride = live.width if self.program.sparse else width
        cells = 2 * layout.TAPE_LENGTH * stride
        remedy = "Traces, and other steps that touch every feature, need them dense. Use fewer."
        limits.check("feature values", cells, limits.STORED_NUMBERS, remedy)
        values = zeros(0 if self.program.binary else cells)
        columns = zeros(cells if self.program.sparse else 0, np.uint32)
        refill, context = self.streams.compiled or (callback_address(self._callback), 0)
        scales, basis = _scales_and_basis(live)
        queues = Queues(
            refill=refill,
            context=context,
            heads=self._heads,
            rows=self._rows,
            discounts=live.discounts,
            reward_shifts=live.reward_shifts,
            mixture=np.zeros(0) if live.mixed is None else np.cumsum(live.mixed),
            width=live.width,
            scales=scales,
            basis=basis,
            records=layout.paired_records(),
            values=values,
            columns=columns,
            stride=stride,
            control=self.control,
        )
        return queues, FeatureTable(values, columns, stride, width)

    def _refill(self, head_address: int, rows_address: int, context: int) -> None:
        """An error cannot pass through a kernel. So it leaves the queue empty, and is kept."""
        try:
            stream = (head_address - self._heads.ctypes.data) // self._heads.strides[0]
            self._heads[stream, FILLED] = self.streams.fill(stream, self._rows[stream])
            if self._tick:
                self._tick(self._rounds_so_far)
        except BaseException as error:
            self._heads[:, FILLED] = 0
            self._error = error

    def _run(self, bounds: Ints, snapshots: Floats, tick: Tick | None) -> None:
        self._tick = tick
        super()._run(bounds, snapshots, tick)
        if not (failed := int(self.control[layout.FAILED_STREAM])):
            return
        if self.streams.compiled:
            self.streams.fill(failed - 1, self._rows[failed - 1])
        # Ctrl-C may come just as Python is called back, before anything can catch it.
        raise self._error or KeyboardInterrupt

    def _named_state(self) -> Arrays:
        named = super()._named_state() | {"queues.heads": self._heads, "queues.rows": self._rows}
        return named | {f"streams.{name}": array for name, array in self.streams.state.items()}


def _scales_and_basis(live: Live) -> tuple[Floats, Floats]:
    """Return the scales and the basis that `Queues` has."""
    basis = live.basis
    no_basis = np.zeros((0, 0))
    if live.sparse:
        return np.ones(live.size) if basis is None else basis, no_basis
    if basis is None or (basis.ndim == 1 and (basis == 1).all()):
        return np.zeros(0), no_basis
    return np.zeros(0), np.ascontiguousarray(basis) if basis.ndim == 2 else np.diag(basis)
