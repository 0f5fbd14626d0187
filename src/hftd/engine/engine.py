"""The compiled kernels behind a plain class."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from hftd.engine import layout, packing
from hftd.engine.groups import work_on_round
from hftd.engine.intrinsics import CAN_YIELD
from hftd.engine.lane_cohort import LaneCohort
from hftd.engine.rounds import run_rounds
from hftd.engine.sampling import count_visits
from hftd.engine.sparse_cohort import SparseCohort
from hftd.errors import DivergenceError, StorageError
from hftd.methods.schedule import Schedule
from hftd.td.federation import Federation
from hftd.threads import available_threads
from hftd.types import Arrays, Floats, Ints

# Below this many multiplications a round, threads lose more by meeting than they gain.
WORK_WORTH_SHARING = 6_000
LONGEST_SPARSE_ROUND = 20_000_000

# Hears of the rounds done so far.
Tick = Callable[[float], None]


@dataclass(frozen=True)
class Team:
    """The threads of one run at a time. The leader plays the rounds, and helpers take groups."""

    leader: LaneCohort | SparseCohort
    helpers: list[LaneCohort]

    def lead(self, bounds: Ints, snapshots: Floats) -> None:
        try:
            run_rounds(self.leader, bounds, snapshots)
        finally:
            self.leader.work.board[layout.DISMISSED] = 1


class Engine:
    """Trains all repeats of one schedule on one federation, a stretch of rounds at a time.

    A model longer than `largest_norm` counts as diverged.
    """

    def __init__(
        self,
        federation: Federation,
        schedule: Schedule,
        seed: int,
        repeats: int = 1,
        threads: int | None = None,
        largest_norm: float = np.inf,
    ) -> None:
        self.size = federation.features.size
        self.rounds_done = 0
        self.seconds = 0.0
        self.source = packing.pack_source(federation, schedule.sampling)
        self.table = packing.pack_table(federation.features, dense=schedule.trace > 0)
        self.rule = packing.pack_rule(federation, schedule, largest_norm)
        keys = packing.agent_keys(seed, repeats, np.arange(federation.agents))
        self.state = packing.new_state(federation, self.source, self.rule, keys)
        self.control = layout.aligned_zeros(layout.BOARD_SIZE, np.int64)
        self.runs = len(self.state.diverged_in)
        self.teams = self._teams(schedule, threads or available_threads())
        self._compiled = False

    @property
    def updates(self) -> int:
        return int(self.state.steps.sum())

    def advance(self, marks: Ints, tick: Tick | None = None) -> Floats:
        """Train up to the last mark. Returns the models at the marks, shape (runs, marks, d).

        `tick` is called several times a second.
        """
        bounds = np.append(self.rounds_done, marks).astype(np.int64)
        snapshots = np.empty((self.runs, len(marks), self.rule.width))
        if not self._compiled:
            self._compile(bounds[:1], snapshots)
        began = time.perf_counter()
        self._run_threads(bounds, snapshots, tick)
        self.seconds += time.perf_counter() - began
        failed = self.state.diverged_in[self.state.diverged_in > 0]
        if len(failed):
            raise DivergenceError(
                f"Training diverged in round {failed[0]:,} with step size "
                f"{self.rule.step_size:.3g}. Use a smaller step size, or 'auto'."
            )
        self.rounds_done = int(bounds[-1])
        return snapshots[:, :, : self.size]

    def count_visits(self, repeat: int, first_round: int, end_round: int, visits: Ints) -> None:
        """Add to `visits` how often one repeat draws each transition in a range of rounds."""
        own = self.teams[0].leader
        rounds = (first_round, end_round)
        count_visits(own.source, own.rule, own.state, own.work, own.lanes, repeat, rounds, visits)

    def saved(self) -> Arrays:
        return {**self.state._asdict(), "rounds_done": np.array(self.rounds_done)}

    def restore(self, saved: Arrays) -> None:
        for name, array in self.state._asdict().items():
            if saved[name].shape != array.shape:
                raise StorageError("The checkpoint does not fit the settings stored with it.")
            array[:] = saved[name]
        self.rounds_done = int(saved["rounds_done"])

    def _teams(self, schedule: Schedule, threads: int) -> list[Team]:
        leaders = min(threads, self.runs)
        if self._touches_few_features():
            return [Team(self._sparse_cohort(), []) for _ in range(leaders)]
        rule = self.rule
        groups = 1 if rule.parts > 1 else -(-rule.participants // rule.lanes)
        work = float(schedule.steps_per_round.sum()) * max(8, self.table.stride)
        team_size = 1
        if CAN_YIELD and work >= WORK_WORTH_SHARING:
            team_size = min(min(threads, available_threads()) // leaders, groups)
        teams = []
        for _ in range(leaders):
            shared = packing.new_round(rule, groups)
            helpers = [self._lane_cohort(shared) for _ in range(team_size - 1)]
            teams.append(Team(self._lane_cohort(shared), helpers))
        return teams

    def _touches_few_features(self) -> bool:
        rule = self.rule
        if self.table.columns is None or rule.corrects or rule.radius < np.inf:
            return False
        if int(rule.high.sum()) > LONGEST_SPARSE_ROUND:
            return False
        touched_by_agent = self.table.stride * float(rule.high.mean())
        return rule.width > max(64, 2 * touched_by_agent)

    def _lane_cohort(self, work: layout.Round) -> LaneCohort:
        rule = self.rule
        lanes = packing.new_lanes(rule.lanes, rule.width, rule.corrects, rule.trace > 0)
        return LaneCohort(self.source, self.table, rule, self.state, work, lanes, self.control)

    def _sparse_cohort(self) -> SparseCohort:
        rule = self.rule
        work = packing.new_round(rule, groups=1)
        lanes = packing.new_lanes(1, rule.width)
        visited = np.zeros(int(rule.high.sum()), np.uint32)
        divisors = np.zeros(len(rule.weights))
        shared = (self.source, self.table, rule, self.state)
        return SparseCohort(*shared, work, lanes, self.control, visited, divisors)

    def _compile(self, no_rounds: Ints, snapshots: Floats) -> None:
        """On this thread, where Ctrl-C can interrupt it."""
        team = self.teams[0]
        team.lead(no_rounds, snapshots)
        if team.helpers:
            work_on_round(team.helpers[0], True)
        self._compiled = True

    def _run_threads(self, bounds: Ints, snapshots: Floats, tick: Tick | None) -> None:
        self.control[:] = 0
        jobs = []
        with ThreadPoolExecutor(sum(1 + len(team.helpers) for team in self.teams)) as pool:
            try:
                for team in self.teams:
                    team.leader.work.board[:] = 0
                    jobs.append(pool.submit(team.lead, bounds, snapshots))
                    jobs += [pool.submit(work_on_round, own, True) for own in team.helpers]
                while wait(jobs, timeout=0.1).not_done:
                    if tick:
                        tick(self.rounds_done + self.control[layout.ROUNDS_DONE] / self.runs)
            finally:
                self.control[layout.STOP] = 1
        for job in jobs:
            job.result()
