"""A configuration made concrete: the federation, its target, and the schedule that trains it."""

import math
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from hftd.environments.catalogue import EnvironmentSettings
from hftd.errors import InputError, TooCostlyError
from hftd.methods.schedule import Schedule
from hftd.simulate.config import Training
from hftd.simulate.tuning import tuned
from hftd.td.federation import Federation
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import pooled_system
from hftd.types import Floats


@dataclass(frozen=True)
class Problem:
    """Training runs on the features times `basis`. `pooled` is None if that is too costly."""

    federation: Federation
    schedule: Schedule
    basis: Floats | None
    pooled: LinearSystem | None
    warnings: list[str]

    @property
    def automatic(self) -> bool:
        """Only the automatic step chooses a basis."""
        return self.basis is not None

    @property
    def target(self) -> Floats | None:
        return None if self.pooled is None else self.pooled.solution

    @cached_property
    def trained(self) -> Federation:
        return self.federation if self.basis is None else self.federation.transformed(self.basis)


def make_problem(federation: Federation, training: Training) -> Problem:
    schedule = training.schedule(federation.agents)
    if schedule.method.centralised:
        if federation.recorded and training.sampling == "markov" and np.ptp(federation.weights) > 0:
            raise InputError(
                f"{training.method} cannot replay recordings of unequal weight. Sample 'iid'."
            )
        federation = federation.mixture()
        schedule = schedule.centralised()
    warnings = []
    try:
        pooled = pooled_system(federation, schedule.trace)
    except TooCostlyError as error:
        if schedule.method.solves:
            raise
        pooled = None
        warnings.append(f"{error} The run has no target and reports no errors.")
    if pooled and (length := np.linalg.norm(pooled.solution)) > schedule.radius:
        warnings.append(f"The target has length {length:.4g}, outside the ball of the projection.")
    basis = None
    if math.isnan(schedule.step_size):
        schedule, basis = tuned(federation, schedule, pooled)
    return Problem(federation, schedule, basis, pooled, warnings)


class Federations:
    """Remembers the last few federations made, since neighbouring points of a sweep share one."""

    def __init__(self, most: int = 3) -> None:
        self._made = LRUCache[str, Federation](most)
        self._lock = threading.Lock()

    def get(self, environment: EnvironmentSettings) -> Federation:
        key = environment.model_dump_json()
        with self._lock:
            if key not in self._made:
                self._made[key] = environment.federation()
            return self._made[key]
