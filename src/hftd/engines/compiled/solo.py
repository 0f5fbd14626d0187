"""One site's local steps on its own log, for a server that is somewhere else."""

import threading

import numpy as np

from hftd.core.features import Features
from hftd.core.federation import Federation, Transitions
from hftd.core.types import Floats
from hftd.engines.compiled import layout, packing
from hftd.engines.compiled.intrinsics import atomic_read
from hftd.engines.compiled.jit import kernel
from hftd.engines.compiled.layout import Array, Lanes, Rule, Source, Table
from hftd.engines.compiled.sampling import STRIDE, fill_tape
from hftd.engines.compiled.steps import take_steps
from hftd.methods.catalogue import method_named
from hftd.methods.schedule import LocalSteps, Schedule


@kernel
def _solo_steps(
    source: Source,
    table: Table,
    rule: Rule,
    lanes: Lanes,
    control: Array,
    step_size: float,
    anchored: bool,
) -> None:
    active = 1
    while active > 0:
        length, active = fill_tape(source, lanes, active)
        take_steps(source.records, table, rule, lanes, length, step_size, True, anchored)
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
        one_step = LocalSteps.fixed(np.ones(1, np.int64))
        schedule = Schedule(method_named("hftd-cv"), "shuffled", 1, 1.0, one_step)
        self.size, self.anchored = features.size, largest_steps is not None
        self.source = packing.pack_source(alone, schedule.sampling)
        if largest_steps is not None:
            self.source.records["reward"] = largest_steps
        self.table = packing.pack_table(features)
        self.rule = packing.pack_rule(alone, schedule, np.inf)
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
        if seconds is not None:
            self.change(model, drift, step_size, 1, taken)  # Load the kernel off the clock.
        lanes, control = packing.new_lanes(self.rule), np.zeros(layout.BOARD_SIZE, np.int64)
        start = np.zeros(self.size) if self.anchored else model
        lanes.models[: self.size], lanes.drifts[: self.size] = start, step_size * drift
        lanes.left[0], lanes.position[0] = steps, taken
        lanes.counter[:] = self.key + np.array([taken], np.uint64) * STRIDE
        timer = threading.Timer(seconds or 0, control.__setitem__, (layout.STOP, 1))
        if seconds is not None:
            timer.start()
        _solo_steps(self.source, self.table, self.rule, lanes, control, step_size, self.anchored)
        timer.cancel()
        with np.errstate(all="ignore"):
            reached = (lanes.models + lanes.taken[0] * lanes.drifts)[: self.size]
            return reached - start, steps - int(lanes.left[0])
