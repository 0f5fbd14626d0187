"""The general cohort: each agent steps on its own copy of θ, in a lane of a thread.

Agents are split into groups whose size does not depend on the threads, and the groups' sums are
added in one order. So any number of threads gives the same bits.
"""

from typing import NamedTuple

from hftd.engine import layout
from hftd.engine.groups import work_on_round
from hftd.engine.intrinsics import WIDTH, atomic_swap, load, store
from hftd.engine.jit import inlined, with_inlined_methods
from hftd.engine.layout import Array, FeatureTable, Lanes, RawSchedule, Round, Source, State
from hftd.engine.queues import Queues
from hftd.engine.robust import combine_robustly
from hftd.engine.turns import run_stage


@with_inlined_methods
class LaneCohort(NamedTuple):
    """The `Cohort` of the round that is posted on `work.board`, as one thread sees it."""

    source: Source | Queues
    table: FeatureTable
    rule: RawSchedule
    state: State
    work: Round
    lanes: Lanes
    control: Array

    def begin_run(self) -> None:
        """Nothing is kept from round to round but the state."""

    def exchange(self, probing: bool) -> None:
        board = self.work.board
        groups = _groups(self.rule, board)
        board[layout.PROBING] = probing
        board[layout.UNFINISHED] = groups
        board[layout.LAST_GROUP] = groups - 1
        atomic_swap(board, layout.UNCLAIMED, groups)
        # A literal False would make Numba compile the kernel a second time.
        helping = groups < 0
        work_on_round(self, helping)

    def combine(self) -> bool:
        sums = self.work.sums
        stride = sums.shape[1]
        if self.rule.agents_per_group:
            messages = self.work.board[layout.PARTICIPANTS]
            rule = (self.rule.agents_per_group, self.rule.trimmed_share)
            combine_robustly(rule, sums, messages, self.lanes.scratch)
        else:
            for group in range(1, _groups(self.rule, self.work.board)):
                for chunk in range(stride // WIDTH):
                    j = chunk * WIDTH
                    store(sums, j, load(sums, j) + load(sums, group * stride + j))
        # A weight of NaN counts, so that the run is seen to diverge.
        return bool(sums[0, 0] != 0)

    def move_server(self) -> None:
        run_stage(self, layout.MOVE, False, 0, 1)

    def reply(self, probing: bool) -> None:
        run_stage(self, layout.RECEIVE, probing, 0, self.work.board[layout.PARTICIPANTS])


@inlined
def _groups(rule: RawSchedule, board: Array) -> int:
    return int((board[layout.PARTICIPANTS] + rule.lanes - 1) // rule.lanes)
