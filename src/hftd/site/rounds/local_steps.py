"""A site's local steps. They need its features and transitions only, not its file."""

import time
import zlib
from dataclasses import dataclass

import numpy as np

from hftd.site.rows import Rows
from hftd.td.features import Features
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import td_sums
from hftd.td.traces import with_traces
from hftd.td.transitions import Transitions
from hftd.types import Floats

TIMED_STEPS = 200_000
# The root of a sum of such high powers bounds the largest ‖φ‖², and is close to it.
NORM_POWER = 8


@dataclass(frozen=True)
class TrainingRows:
    """A site's transitions, their features in the basis of training, and the site's weight pᵢ."""

    features: Features
    transitions: Transitions
    weight: float

    @classmethod
    def of(cls, rows: Rows) -> "TrainingRows":
        assert rows.setup.basis is not None
        traces = rows.traces(rows.setup.trace, None)
        features, transitions = with_traces(rows.features, rows.transitions, traces)
        return cls(features.transformed(rows.setup.basis), transitions, rows.weight)


class LocalTrainer:
    def __init__(self, site_rows: Rows) -> None:
        from hftd.engine.stepper import Stepper

        options = site_rows.options
        rows = site_rows.cache.fetch("prepared", TrainingRows, lambda: TrainingRows.of(site_rows))
        norms = rows.features.squared_norms[rows.transitions.state]
        self.size = rows.features.size
        self.weight = rows.weight
        self.norm_sum = float(np.sum(norms**NORM_POWER))
        self.planned_steps = options.local_steps or len(rows.transitions)
        self._system = None
        largest_steps = None
        if options.algorithm.tracks:
            self._system = LinearSystem(*td_sums(rows.features, rows.transitions))
            damping = norms if options.automatic_step else np.zeros(len(norms))
            largest_steps = 1 / np.maximum(damping, 1e-300)
        stream = zlib.crc32(site_rows.site.encode())
        self._stepper = Stepper(
            rows.features, rows.transitions, options.seed, stream, largest_steps
        )

    def likely_steps(self, seconds: float | None) -> float:
        """Return the steps that a round is likely to have.

        With a time budget, as many as it manages in a trial.
        """
        if seconds is None:
            return self.planned_steps
        zeros = np.zeros(self.size)
        self.change(zeros, zeros, 1e-12, steps=1, taken=0)  # Load the kernel off the clock.
        began = time.perf_counter()
        self.change(zeros, zeros, 1e-12, TIMED_STEPS, taken=0)
        return max(1.0, TIMED_STEPS * seconds / (time.perf_counter() - began))

    def change(
        self,
        theta: Floats,
        correction: Floats,
        step_size: float,
        steps: int,
        taken: int,
        seconds: float | None = None,
    ) -> tuple[Floats, int]:
        """Δ and the steps made: `steps` after the `taken` of earlier rounds, or fewer if timed."""
        drift = correction if self._system is None else correction + self._system.residual(theta)
        return self._stepper.change(theta, drift, step_size, steps, taken, seconds)
