"""The compiled kernels behind a plain class."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from hftd.core.errors import DivergenceError, StorageError
from hftd.core.federation import Federation
from hftd.core.machine import available_threads
from hftd.core.types import Arrays, Floats, Ints
from hftd.engines.compiled import layout, packing
from hftd.engines.compiled.intrinsics import CAN_YIELD
from hftd.engines.compiled.rounds import run_rounds, work_on_round
from hftd.engines.compiled.sampling import count_visits
from hftd.engines.compiled.wide import run_wide_rounds
from hftd.methods import rules
from hftd.methods.schedule import Schedule

# Below this many multiplications a round, threads lose more by meeting than they gain.
WORK_WORTH_SHARING = 6_000
WIDEST_ROUND = 20_000_000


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
        self.size, self.rounds_done, self.seconds = federation.features.size, 0, 0.0
        self.source = packing.pack_source(federation, schedule.sampling)
        self.table = packing.pack_table(federation.features, dense=schedule.trace > 0)
        self.rule = rule = packing.pack_rule(federation, schedule, largest_norm)
        keys = packing.agent_keys(seed, repeats, np.arange(federation.agents))
        self.state = packing.new_state(federation, self.source, rule, keys)
        self.control = layout.aligned_zeros(layout.BOARD_SIZE, np.int64)
        self.runs = len(self.state.diverged_in)

        self.wide = (
            self.table.columns is not None
            and rule.correction == rules.UNCORRECTED
            and rule.radius == np.inf
            and rule.width > max(64, 2 * self.table.stride * float(rule.high.mean()))
            and int(rule.high.sum()) <= WIDEST_ROUND
        )
        if self.wide:
            self.rule = rule = rule._replace(lanes=1)
        groups = 1 if self.wide or rule.parts > 1 else -(-rule.participants // rule.lanes)
        threads = threads or available_threads()
        leaders = min(threads, self.runs)
        work = float(schedule.steps_per_round.sum()) * max(8, self.table.stride)
        shared = CAN_YIELD and work >= WORK_WORTH_SHARING
        helpers = min(min(threads, available_threads()) // leaders, groups) - 1 if shared else 0
        self.teams = [
            (
                packing.new_round(rule, groups),
                [packing.new_lanes(rule) for _ in range(1 + max(0, helpers))],
                np.zeros(int(rule.high.sum()) * self.wide, np.uint32),
            )
            for _ in range(leaders)
        ]
        self._compiled = False

    @property
    def updates(self) -> int:
        return int(self.state.steps.sum())

    def advance(self, marks: Ints, tick: Callable[[float], None] | None = None) -> Floats:
        """Train up to the last mark. Returns the models at the marks, shape (runs, marks, d).

        `tick` hears of the rounds done so far several times a second.
        """
        bounds = np.append(self.rounds_done, marks).astype(np.int64)
        snapshots = np.empty((self.runs, len(marks), self.rule.width))
        if not self._compiled:
            self._run_threads(bounds[:1], snapshots, None)
            self._compiled = True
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

    def _run_threads(
        self, bounds: Ints, snapshots: Floats, tick: Callable[[float], None] | None
    ) -> None:
        source, table, rule, state, control = (
            self.source, self.table, self.rule, self.state, self.control,
        )  # fmt: skip
        control[:] = 0

        def lead(work: layout.Round, lanes: layout.Lanes, visited: layout.Array) -> None:
            rest = (rule, state, work, lanes, control, bounds, snapshots)
            try:
                if self.wide:
                    run_wide_rounds(source, table, visited, *rest)
                else:
                    run_rounds(source, table, *rest)
            finally:
                work.board[layout.DISMISSED] = 1

        if len(bounds) == 1:
            # Compile on this thread, where Ctrl-C can interrupt it.
            work, team, visited = self.teams[0]
            lead(work, team[0], visited)
            if len(team) > 1:
                work_on_round(source, table, rule, state, work, team[1], control, True)
            return
        with ThreadPoolExecutor(sum(len(team) for _, team, _ in self.teams)) as pool:
            try:
                jobs = []
                for work, team, visited in self.teams:
                    work.board[:] = 0
                    jobs.append(pool.submit(lead, work, team[0], visited))
                    shared = (source, table, rule, state, work)
                    jobs += [
                        pool.submit(work_on_round, *shared, x, control, True) for x in team[1:]
                    ]
                while wait(jobs, timeout=0.1).not_done:
                    if tick:
                        tick(self.rounds_done + control[layout.ROUNDS_DONE] / self.runs)
            finally:
                control[layout.STOP] = 1
        for job in jobs:
            job.result()

    def count_visits(self, repeat: int, first_round: int, end_round: int, visits: Ints) -> None:
        """Add to `visits` how often one repeat draws each transition in a range of rounds."""
        work, team, _ = self.teams[0]
        rounds = (first_round, end_round)
        count_visits(self.source, self.rule, self.state, work, team[0], repeat, rounds, visits)

    def saved(self) -> Arrays:
        return {**self.state._asdict(), "rounds_done": np.array(self.rounds_done)}

    def restore(self, saved: Arrays) -> None:
        for name, array in self.state._asdict().items():
            if saved[name].shape != array.shape:
                raise StorageError("The checkpoint does not fit the settings stored with it.")
            array[:] = saved[name]
        self.rounds_done = int(saved["rounds_done"])
