"""A site's local steps. They need its features and transitions only, not its file."""

import time
import zlib
from dataclasses import dataclass

import numpy as np

from hftd.fitting.options import FitOptions
from hftd.td.features import Features
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import td_sums
from hftd.td.transitions import Transitions
from hftd.types import Arrays, Floats

TIMED_STEPS = 200_000
# The root of a sum of such high powers bounds the largest ‖φ‖², and is close to it.
NORM_POWER = 8


@dataclass(frozen=True)
class TrainingRows:
    """A site's transitions, the features of their states, and the site's weight pᵢ."""

    features: Features
    transitions: Transitions
    weight: float

    def to_arrays(self) -> Arrays:
        fields = vars(self.features) | vars(self.transitions) | {"site_weight": self.weight}
        return {name: np.asarray(value) for name, value in fields.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "TrainingRows":
        rest = dict(arrays)
        features = Features(rest.pop("values"), rest.pop("columns", None), int(rest.pop("size")))
        site_weight = float(rest.pop("site_weight"))
        return cls(features, Transitions(**rest), site_weight)


class LocalTrainer:
    def __init__(self, name: str, rows: TrainingRows, options: FitOptions) -> None:
        """The features are in the basis of training."""
        from hftd.engine.stepper import Stepper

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
        stream = zlib.crc32(name.encode())
        self._stepper = Stepper(
            rows.features, rows.transitions, options.seed, stream, largest_steps
        )

    def likely_steps(self, seconds: float | None) -> float:
        """Those of a round. With a time budget, as many as it manages in a trial."""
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
