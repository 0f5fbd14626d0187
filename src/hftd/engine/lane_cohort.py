"""The general cohort: each agent steps on its own copy of θ, in a lane of a thread.

Agents are split into groups whose size does not depend on the threads, and the groups' sums are
added in one order. So any number of threads gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from hftd.engine import layout
from hftd.engine.groups import correction_gain, work_on_round
from hftd.engine.intrinsics import WIDTH, atomic_swap, load, store, total, zeros
from hftd.engine.jit import inlined, with_inlined_methods
from hftd.engine.layout import Array, Lanes, Round, Rule, Source, State, Table
from hftd.methods import rules

u64 = np.uint64


@with_inlined_methods
class LaneCohort(NamedTuple):
    """The `Cohort` of the round that is posted on `work.board`, as one thread sees it."""

    source: Source
    table: Table
    rule: Rule
    state: State
    work: Round
    lanes: Lanes
    control: Array

    def begin_run(self) -> None:
        """Nothing is kept from round to round but the state."""

    def exchange(self, step_size: float, probing: bool) -> None:
        board = self.work.board
        groups = _groups(self.rule, board)
        board[layout.PROBING] = probing
        board[layout.UNFINISHED] = groups
        board[layout.LAST_GROUP] = groups - 1
        atomic_swap(board, layout.UNCLAIMED, groups)
        # A literal False would make Numba compile the kernel a second time.
        helping = groups < 0
        work_on_round(self, helping)

    def average(self) -> float:
        """Leaves d̄ in the first row of the partial sums."""
        sums = self.work.partial_sums
        width = self.rule.width
        stride = width + WIDTH
        for group in range(1, _groups(self.rule, self.work.board)):
            for chunk in range(stride // WIDTH):
                j = chunk * WIDTH
                store(sums, j, load(sums, j) + load(sums, group * stride + j))
        scale = 1.0 / sums[width + layout.WEIGHT_SUM]
        for chunk in range(stride // WIDTH):
            store(sums, chunk * WIDTH, scale * load(sums, chunk * WIDTH))
        return float(sums[width + layout.DIVISOR_SUM])

    def correct(self) -> None:
        """The agents have taken dᵢ off their corrections already."""
        rule = self.rule
        work = self.work
        corrections = self.state.corrections
        first_slot = work.board[layout.RUN] // rule.parts * len(rule.weights)
        for index in range(work.board[layout.PARTICIPANTS]):
            at = (first_slot + work.agents[u64(index)]) * rule.width
            gain = correction_gain(rule, work.counts[u64(index)])
            j = 0
            while j < rule.width:
                own = load(corrections, at + j)
                store(corrections, at + j, rules.corrected(own, gain, load(work.partial_sums, j)))
                j += WIDTH

    def move_server(self, step_size: float, mean_divisor: float) -> None:
        rule = self.rule
        state = self.state
        sums = self.work.partial_sums
        run = self.work.board[layout.RUN]
        round_index = self.work.board[layout.ROUND]
        first = run * rule.width
        server_step = rule.server_rate * step_size
        squares = zeros()
        for chunk in range(rule.width // WIDTH):
            j = chunk * WIDTH
            move = rules.server_move(load(sums, j), server_step, mean_divisor)
            moved = load(state.theta, first + j) + move
            store(sums, j, moved)
            squares = squares + moved * moved
        factor = rules.projection_factor(total(squares), rule.radius)
        if not total(squares) * factor * factor <= rule.blow_up:
            state.diverged_in[run] = round_index + 1
        missed = float(max(0, round_index - rule.average_from))
        for chunk in range(rule.width // WIDTH):
            at = first + chunk * WIDTH
            moved = factor * load(sums, chunk * WIDTH)
            store(state.lag, at, load(state.lag, at) + missed * (moved - load(state.theta, at)))
            store(state.theta, at, moved)


@inlined
def _groups(rule: Rule, board: Array) -> int:
    return int((board[layout.PARTICIPANTS] + rule.lanes - 1) // rule.lanes)
