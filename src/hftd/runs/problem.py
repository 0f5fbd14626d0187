"""A configuration made concrete: the federation, its target, and the schedule that trains it."""

import math
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.core.errors import InputError, TooCostlyError
from hftd.core.federation import Federation
from hftd.core.moments import Moments, pooled_moments
from hftd.core.types import Floats
from hftd.environments.catalogue import EnvironmentSettings
from hftd.methods.auto_step import tuned
from hftd.methods.schedule import Schedule
from hftd.runs.config import Training


@dataclass(frozen=True)
class Problem:
    """Training runs on the features times `basis`. `pooled` is None if that is too costly."""

    federation: Federation
    schedule: Schedule
    basis: Floats | None
    pooled: Moments | None
    target: Floats | None
    warnings: list[str]

    @property
    def automatic(self) -> bool:
        """Only the automatic step chooses a basis."""
        return self.basis is not None

    @cached_property
    def trained(self) -> Federation:
        return self.federation if self.basis is None else self.federation.transformed(self.basis)


def make_problem(federation: Federation, training: Training) -> Problem:
    schedule, warnings = training.schedule(federation.agents), []
    if training.method == "central":
        if federation.recorded and training.sampling == "markov" and np.ptp(federation.weights) > 0:
            raise InputError("central cannot replay recordings of unequal weight. Sample 'iid'.")
        federation, schedule = federation.mixture(), schedule.centralised()
    pooled = target = basis = None
    try:
        pooled = pooled_moments(federation, schedule.trace)
        target = pooled.solution()
    except TooCostlyError as error:
        if training.method == "lstd":
            raise
        warnings.append(f"{error} The run has no target and reports no errors.")
    if target is not None and np.linalg.norm(target) > schedule.radius:
        warnings.append(
            f"The target has length {np.linalg.norm(target):.4g}, outside the ball of "
            "the projection."
        )
    if math.isnan(schedule.step_size):
        schedule, basis = tuned(federation, schedule, pooled)
    return Problem(federation, schedule, basis, pooled, target, warnings)


class Federations:
    """Remembers the last few federations made, since neighbouring points of a sweep share one."""

    def __init__(self, most: int = 3) -> None:
        self._most, self._lock = most, threading.Lock()
        self._made: dict[str, Federation] = {}

    def get(self, environment: EnvironmentSettings) -> Federation:
        key = environment.model_dump_json()
        with self._lock:
            federation = self._made.pop(key, None) or environment.federation()
            self._made[key] = federation
            if len(self._made) > self._most:
                del self._made[next(iter(self._made))]
            return federation
