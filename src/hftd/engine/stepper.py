"""One site's local steps on its own log, for a server that is somewhere else."""

import threading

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


class Stepper:
    """Steps through shuffled passes over a log. It remembers nothing from call to call.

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
        start = np.zeros(self.size) if self.anchored else model
        lanes = packing.new_lanes(1, self.table.width, drifts=True)
        lanes.models[: self.size] = start
        lanes.drifts[: self.size] = step_size * drift
        lanes.left[0] = steps
        lanes.position[0] = taken
        lanes.counter[:] = self.key + np.array([taken], np.uint64) * STRIDE
        control = np.zeros(layout.BOARD_SIZE, np.int64)
        timer = threading.Timer(seconds or 0, control.__setitem__, (layout.STOP, 1))
        if seconds is not None:
            self.change(model, drift, step_size, 1, taken)  # Load the kernel off the clock.
            timer.start()
        _step_alone(self.source, self.table, lanes, control, step_size, self.anchored)
        timer.cancel()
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
