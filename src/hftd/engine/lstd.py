"""LSTD on the very transitions that the iterative methods draw, from a table or live."""

import time
from dataclasses import replace

import numpy as np

from hftd import limits
from hftd.engine.engine import Engine, Tick
from hftd.engine.jit import kernel
from hftd.engine.layout import Array, RawSchedule, Round, State
from hftd.engine.live_engine import LiveEngine
from hftd.engine.sampling import draw_round
from hftd.methods.schedule import Schedule
from hftd.td.federation import Federation
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import dense_system
from hftd.types import Arrays, Floats, Ints

NUMBERS_AT_A_TIME = 500_000


class LstdEngine(Engine):
    """Solves, at each mark, with every agent's empirical Aᵢ and bᵢ so far."""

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


class LiveLstdEngine(LiveEngine):
    """Keeps the sums A, b and C of every stream, and at each mark solves with their means."""

    def __init__(self, federation: Federation, schedule: Schedule, seed: int, repeats: int) -> None:
        size = federation.features.size
        shape = (repeats, federation.agents)
        sums = 2 * repeats * federation.agents * size**2
        limits.check("numbers in the sums", sums, limits.STORED_NUMBERS, "Use fewer repeats.")
        super().__init__(federation, schedule, seed, repeats, threads=1)
        self.weights = federation.weights
        self.sums = {
            "A": np.zeros((*shape, size, size)),
            "b": np.zeros((*shape, size)),
            "C": np.zeros((*shape, size, size)),
        }
        self._steps_until(0, 0)

    def advance(self, marks: Ints, tick: Tick | None = None) -> Floats:
        began = time.perf_counter()
        models = np.empty((self.runs, len(marks), self.size))
        for index, mark in enumerate(marks.tolist()):
            for repeat in range(self.runs):
                for agent, steps in enumerate(self._steps_until(repeat, mark).tolist()):
                    self._add(repeat, agent, steps, tick)
                models[repeat, index] = self._solve(repeat)
            self.rounds_done = mark
        self.seconds += time.perf_counter() - began
        return models

    def _steps_until(self, repeat: int, mark: int) -> Ints:
        steps = np.zeros(len(self.weights), np.int64)
        work = self.teams[0].leader.work
        _count_steps(self.rule, self.state, work, repeat, (self.rounds_done, mark), steps)
        return steps

    def _add(self, repeat: int, agent: int, steps: int, tick: Tick | None) -> None:
        stream = repeat * len(self.weights) + agent
        self.state.steps[stream] += steps
        cells = self.live.row_cells
        rows = np.empty((min(steps, max(1, NUMBERS_AT_A_TIME // cells)), cells))
        while steps > 0:
            filled = self.streams.fill(stream, rows[:steps])
            system = dense_system(*self.live.sample(rows[:filled], agent))
            for name, sums in self.sums.items():
                sums[repeat, agent] += getattr(system, name)
            steps -= filled
            if tick:
                tick(self.rounds_done)

    def _solve(self, repeat: int) -> Floats:
        drawn = self.state.steps.reshape(self.runs, -1)[repeat]
        shares = self.weights / np.maximum(drawn, 1)
        means = (np.tensordot(shares, sums[repeat], 1) for sums in self.sums.values())
        return LinearSystem(*means).solution

    def _named_state(self) -> Arrays:
        return super()._named_state() | {f"sums.{name}": sums for name, sums in self.sums.items()}


@kernel
def _count_steps(
    rule: RawSchedule, state: State, work: Round, run: int, rounds: tuple[int, int], steps: Array
) -> None:
    for round_index in range(rounds[0], rounds[1]):
        for place in range(draw_round(rule, state, work, run, round_index)):
            steps[work.agents[place]] += work.counts[place]
