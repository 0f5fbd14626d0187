"""LSTD on the very transitions that the iterative methods draw."""

import time
from dataclasses import replace

import numpy as np

from hftd import limits
from hftd.engine.engine import Engine, Tick
from hftd.methods.schedule import Schedule
from hftd.td.federation import Federation
from hftd.td.sums import dense_system
from hftd.types import Arrays, Floats, Ints


class LstdEngine(Engine):
    """At each mark, solves with every agent's empirical Aᵢ and bᵢ so far."""

    def __init__(self, federation: Federation, schedule: Schedule, seed: int, repeats: int) -> None:
        shape = (repeats, len(federation.transitions))
        counts = repeats * len(federation.transitions)
        limits.check("visit counts", counts, limits.STORED_NUMBERS, "Use fewer repeats.")
        super().__init__(federation, schedule, seed, repeats, threads=1)
        self.federation = federation
        self.visits = np.zeros(shape, np.int64)
        self.count_visits(0, 0, 0, self.visits[0])

    def advance(self, marks: Ints, tick: Tick | None = None) -> Floats:
        began = time.perf_counter()
        models = np.empty((self.runs, len(marks), self.size))
        stride = max(1, 10_000_000 // int(self.rule.high.sum()))
        for index, mark in enumerate(marks.tolist()):
            for repeat, visits in enumerate(self.visits):
                for first in range(self.rounds_done, mark, stride):
                    self.count_visits(repeat, first, min(mark, first + stride), visits)
                    if tick:
                        tick(self.rounds_done + (mark - self.rounds_done) * repeat / self.runs)
                models[repeat, index] = self._solve(visits)
            self.rounds_done = mark
        self.seconds += time.perf_counter() - began
        return models

    def _solve(self, visits: Ints) -> Floats:
        federation = self.federation
        drawn = np.add.reduceat(visits, federation.offsets[:-1])
        shares = np.repeat(federation.weights / np.maximum(drawn, 1), np.diff(federation.offsets))
        sample = replace(federation.transitions, weight=visits * shares)
        return dense_system(federation.features, sample).solution

    def saved(self) -> Arrays:
        return {**super().saved(), "visits": self.visits}

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        self.visits[:] = saved["visits"]
