"""The cohort for many sparse features, whose cost follows the features touched.

Agents take turns on one copy of θ, and each puts back what it changed. That leaves no room for
a correction or a projection, which touch every feature.
"""

from typing import Any, NamedTuple

import numpy as np

from hftd.engine import layout
from hftd.engine.intrinsics import WIDTH, call, load, store, total, zeros
from hftd.engine.jit import inlined, with_inlined_methods
from hftd.engine.layout import Array, Lanes, Round, Rule, Source, State, Table
from hftd.engine.sampling import enter_lane, fill_tape, leave_lane
from hftd.engine.steps import borrowed_steps
from hftd.methods import rules

u64 = np.uint64


@with_inlined_methods
class SparseCohort(NamedTuple):
    """The `Cohort` of the round on `work.board`.

    `visited` has room for a round's transitions, and `divisors` for each participant's nᵢ.
    """

    source: Source
    table: Table
    rule: Rule
    state: State
    work: Round
    lanes: Lanes
    control: Array
    visited: Array
    divisors: Array

    def begin_run(self) -> None:
        """Make the copy of θ that the agents share."""
        first = self.work.board[layout.RUN] * self.rule.width
        for j in range(self.rule.width):
            self.lanes.models[j] = self.state.theta[first + j]

    def exchange(self, step_size: float, probing: bool) -> None:
        rule = self.rule
        work = self.work
        run = work.board[layout.RUN]
        first_slot = run // rule.parts * len(rule.weights)
        theta = self.state.theta[run * rule.width :]
        # All draws come first, so that the records are on their way from memory when needed.
        _draw_transitions(self, first_slot)
        done = 0
        divisor_sum = 0.0
        weight_sum = 0.0
        for index in range(work.board[layout.PARTICIPANTS]):
            agent = work.agents[index]
            steps = work.counts[index]
            weight = rule.weights[agent]
            divisor = self.divisors[index]
            factor = rules.direction(weight, step_size, divisor)
            tape = self.visited[done : done + steps]
            # A constant stride lets the compiler unroll the loops over the usual eight tilings.
            if self.table.stride == 8 and len(self.table.values) == 0:
                _take_turn(self, 8, tape, theta, step_size, factor)
            else:
                _take_turn(self, self.table.stride, tape, theta, step_size, factor)
            done += steps
            divisor_sum += weight * divisor
            weight_sum += weight
        work.board[layout.DRAWN] = done
        work.partial_sums[rule.width + layout.DIVISOR_SUM] = divisor_sum
        work.partial_sums[rule.width + layout.WEIGHT_SUM] = weight_sum

    def average(self) -> float:
        """Dividing Σ pᵢdᵢ by Σ pᵢ would touch every feature, so that is left to the move."""
        sums = self.work.partial_sums[self.rule.width :]
        return float(sums[layout.DIVISOR_SUM] / sums[layout.WEIGHT_SUM])

    def correct(self) -> None:
        """Methods with a correction get the general cohort."""

    def move_server(self, step_size: float, mean_divisor: float) -> None:
        rule = self.rule
        board = self.work.board
        run = board[layout.RUN]
        weight_sum = self.work.partial_sums[rule.width + layout.WEIGHT_SUM]
        rate = rules.server_move(rule.server_rate / weight_sum, step_size, mean_divisor)
        missed = float(max(0, board[layout.ROUND] - rule.average_from))
        theta = self.state.theta[run * rule.width :]
        lag = self.state.lag[run * rule.width :]
        if rule.width <= 4 * board[layout.DRAWN] * self.table.stride:
            squares = _move_all_features(self, theta, lag, rate, missed)
        else:
            squares = _move_touched_features(self, theta, lag, rate, missed)
        if not squares <= rule.blow_up:
            self.state.diverged_in[run] = board[layout.ROUND] + 1


@inlined
def _draw_transitions(cohort: SparseCohort, first_slot: int) -> None:
    """Fills `visited` and `divisors`."""
    state = cohort.state
    work = cohort.work
    lanes = cohort.lanes
    lane = u64(0)
    drawn = 0
    for index in range(work.board[layout.PARTICIPANTS]):
        agent = work.agents[index]
        steps = work.counts[index]
        slot = first_slot + agent
        enter_lane(state, lanes, lane, agent, slot, steps)
        active = 1
        while active > 0:
            length, active = fill_tape(cohort.source, lanes, active)
            for at in range(length):
                cohort.visited[u64(drawn + at)] = lanes.tape[u64(at)]
            drawn += length
        leave_lane(state, lanes, lane, slot, steps)
        counts = (steps, state.steps[slot], state.joined[slot])
        cohort.divisors[index] = call(cohort.rule.divisor, counts)


@inlined
def _take_turn(
    cohort: Any, stride: int, tape: Array, theta: Array, step_size: float, factor: float
) -> None:
    """Take one agent's steps, add its change times `factor` to the sums, and undo the change."""
    records = cohort.source.records
    model = cohort.lanes.models
    borrowed_steps(records, cohort.table, stride, tape, model, step_size)
    for at in range(len(tape)):
        here = np.int64(records[tape[u64(at)]]["state"]) * stride
        for j in range(stride):
            column = cohort.table.columns[u64(here + j)]
            start = theta[column]
            cohort.work.partial_sums[column] += factor * (model[column] - start)
            model[column] = start


@inlined
def _move_all_features(cohort: Any, theta: Array, lag: Array, rate: float, missed: float) -> Any:
    """A vector pass, which is cheaper when much is touched. Returns ‖θ‖²."""
    sums = cohort.work.partial_sums
    squares = zeros()
    for chunk in range(cohort.rule.width // WIDTH):
        j = chunk * WIDTH
        moves = rate * load(sums, j)
        moved = load(theta, j) + moves
        store(theta, j, moved)
        store(cohort.lanes.models, j, moved)
        store(sums, j, 0.0)
        store(lag, j, load(lag, j) + missed * moves)
        squares = squares + moved * moved
    return total(squares)


@inlined
def _move_touched_features(
    cohort: Any, theta: Array, lag: Array, rate: float, missed: float
) -> float:
    """Returns the sum of squares of the coefficients that moved."""
    sums = cohort.work.partial_sums
    table = cohort.table
    squares = 0.0
    for at in range(cohort.work.board[layout.DRAWN]):
        here = np.int64(cohort.source.records[cohort.visited[at]]["state"]) * table.stride
        for j in range(table.stride):
            column = table.columns[u64(here + j)]
            move = rate * sums[column]
            moved = theta[column] + move
            theta[column] = moved
            cohort.lanes.models[column] = moved
            sums[column] = 0.0
            lag[column] += missed * move
            squares += moved * moved * (move != 0)
    return squares
