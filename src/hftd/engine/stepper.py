"""One site's local steps on its own log, for a server that is somewhere else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hftd.engine import layout, packing
from hftd.engine.intrinsics import atomic_read
from hftd.engine.jit import kernel
from hftd.engine.layout import Array, Lanes, Source, Table
from hftd.engine.sampling import STRIDE, fill_tape
from hftd.engine.steps import take_steps
from hftd.td.features import Features
from hftd.td.federation import Federation
from hftd.td.transitions import Transitions
from hftd.types import Floats


@kernel
def _step_alone(
    source: Source, table: Table, lanes: Lanes, control: Array, step_size: float, anchored: bool
) -> None:
    active = 1
    while active > 0:
        length, active = fill_tape(source, lanes, active)
        take_steps(source.records, table, lanes, length, step_size, 0.0, True, anchored)
        if atomic_read(control, layout.STOP):
            break


@contextmanager
def _stop_signal(seconds: float | None) -> Iterator[Array]:
    """A control array that asks for a stop after so many seconds, if they are given."""
    control = np.zeros(layout.BOARD_SIZE, np.int64)
    if seconds is None:
        yield control
        return
    timer = threading.Timer(seconds, control.__setitem__, (layout.STOP, 1))
    timer.start()
    try:
        yield control
    finally:
        timer.cancel()


class Stepper:
    """Steps through shuffled passes over a log. No call depends on an earlier one.

    With `largest_steps`, one per transition, the steps are anchored (see `steps`).
    """

    def __init__(
        self,
        features: Features,
        transitions: Transitions,
        seed: int,
        stream: int,
        largest_steps: Floats | None = None,
    ) -> None:
        alone = Federation(features, transitions, np.array([0, len(transitions)]), np.ones(1))
        self.size = features.size
        self.anchored = largest_steps is not None
        self.source = packing.pack_source(alone, "shuffled")
        if largest_steps is not None:
            self.source.records["reward"] = largest_steps
        self.table = packing.pack_table(features)
        self.key = packing.agent_keys(seed, 1, np.array([stream]))
        self._lanes = packing.new_lanes(1, self.table.width, drifts=True)

    def change(
        self,
        model: Floats,
        drift: Floats,
        step_size: float,
        steps: int,
        taken: int,
        seconds: float | None = None,
    ) -> tuple[Floats, int]:
        """Δ and the number of steps made, going on after `taken` steps of earlier rounds.

        Each step adds `step_size * drift`. After `seconds`, no more steps are begun.
        """
        if seconds is not None:
            self.change(model, drift, step_size, 1, taken)  # Load the kernel off the clock.
        start = np.zeros(self.size) if self.anchored else model
        lanes = self._lanes
        lanes.models[: self.size] = start
        lanes.models[self.size :] = 0  # Steps that diverged have left NaN in the padding.
        lanes.drifts[: self.size] = step_size * drift
        lanes.pending_drifts[0] = 0
        lanes.left[0] = steps
        lanes.position[0] = taken
        lanes.counter[:] = self.key + np.array([taken], np.uint64) * STRIDE
        with _stop_signal(seconds) as control:
            _step_alone(self.source, self.table, lanes, control, step_size, self.anchored)
        with np.errstate(all="ignore"):
            reached = lanes.models + lanes.pending_drifts[0] * lanes.drifts
            return reached[: self.size] - start, steps - int(lanes.left[0])


def compile_steppers() -> None:
    """For dense and for sparse features, so that no later step has to wait for the compiler."""
    row = np.zeros(1, np.int32)
    one = np.ones(1)
    transitions = Transitions(row, row, reward=one, discount=0 * one, weight=one)
    for features in (Features.dense(one[:, None]), Features.tabular(1)):
        Stepper(features, transitions, seed=0, stream=0).change(one, one, 1.0, steps=1, taken=0)
