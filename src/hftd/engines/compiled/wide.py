"""Rounds for many sparse features, at a cost that follows the features touched.

Agents take turns on one copy of θ, and each puts back what it changed. That leaves no room for
a correction or a projection, which touch every feature.
"""

from typing import Any

import numpy as np

from hftd.engines.compiled import layout
from hftd.engines.compiled.intrinsics import WIDTH, atomic_add, load, store, total, zeros
from hftd.engines.compiled.jit import inlined, kernel
from hftd.engines.compiled.layout import Array, Lanes, Round, Rule, Source, State, Table
from hftd.engines.compiled.rounds import should_stop, snapshot
from hftd.engines.compiled.sampling import draw_round, enter_lane, fill_tape, leave_lane
from hftd.engines.compiled.steps import borrowed_steps
from hftd.methods import rules

u64 = np.uint64


@kernel
def run_wide_rounds(
    source: Source,
    table: Table,
    visited: Array,
    rule: Rule,
    state: State,
    work: Round,
    lanes: Lanes,
    control: Array,
    marks: Array,
    snapshots: Array,
) -> None:
    """As `run_rounds`. `visited` has room for all transitions of a round."""
    while True:
        run = atomic_add(control, layout.NEXT_RUN, 1)
        if run >= len(state.diverged_in):
            return
        for j in range(rule.width):
            lanes.models[j] = state.theta[run * rule.width + j]
        for mark in range(1, len(marks)):
            for round_index in range(marks[mark - 1], marks[mark]):
                _round(source, table, visited, rule, state, work, lanes, run, round_index)
                if should_stop(state, control, run, round_index):
                    return
            snapshot(rule, state, run, marks[mark], snapshots[run, mark - 1])


@inlined
def _round(
    source: Source,
    table: Any,
    visited: Array,
    rule: Rule,
    state: State,
    work: Round,
    lanes: Lanes,
    run: int,
    round_index: int,
) -> None:
    participants = draw_round(rule, state, work, run, round_index)
    base, lane, drawn = run // rule.parts * len(rule.weights), u64(0), 0
    # All draws come first, so that the records are on their way from memory when needed.
    for index in range(participants):
        agent, steps = work.agents[index], work.counts[index]
        enter_lane(state, lanes, lane, agent, base + agent, steps)
        active = 1
        while active > 0:
            length, active = fill_tape(source, lanes, active)
            for at in range(length):
                visited[u64(drawn + at)] = lanes.tape[u64(at)]
            drawn += length
        leave_lane(state, lanes, lane, base + agent, steps)

    step_size = rules.step_size_at(rule.step_size, rule.hold, round_index)
    theta = state.theta[run * rule.width :]
    done, divisors, shares = 0, 0.0, 0.0
    for index in range(participants):
        agent, steps = work.agents[index], work.counts[index]
        slot, share, tape = base + agent, rule.weights[agent], visited[done : done + steps]
        divisor = rules.divisor(rule.divisor, steps, state.steps[slot], state.joined[slot])
        weight = rules.direction(share, step_size, divisor)
        # A constant stride lets the compiler unroll the loops over the usual eight tilings.
        if table.stride == 8 and len(table.values) == 0:
            _visit(source.records, table, 8, tape, theta, work, lanes, step_size, weight)
        else:
            _visit(source.records, table, table.stride, tape, theta, work, lanes, step_size, weight)
        done, divisors, shares = done + steps, divisors + share * divisor, shares + share
    if participants == 0:
        return

    rate = rules.server_move(rule.server_rate / shares, step_size, divisors / shares)
    missed = float(max(0, round_index - rule.average_from))
    lag, sums, squares = state.lag[run * rule.width :], work.partial_sums, 0.0
    if rule.width <= 4 * drawn * table.stride:
        # So much is touched that a vector pass over everything is the cheaper way.
        vector_squares = zeros()
        for chunk in range(rule.width // WIDTH):
            j = chunk * WIDTH
            moves = rate * load(sums, j)
            values = load(theta, j) + moves
            store(theta, j, values)
            store(lanes.models, j, values)
            store(sums, j, 0.0)
            store(lag, j, load(lag, j) + missed * moves)
            vector_squares = vector_squares + values * values
        squares = total(vector_squares)
    else:
        for at in range(drawn):
            here = np.int64(source.records[visited[at]]["state"]) * table.stride
            for j in range(table.stride):
                column = table.columns[u64(here + j)]
                move = rate * sums[column]
                value = theta[column] + move
                theta[column], lanes.models[column], sums[column] = value, value, 0.0
                lag[column] += missed * move
                squares += value * value * (move != 0)
    if not squares <= rule.blow_up:
        state.diverged_in[run] = round_index + 1


@inlined
def _visit(
    records: Array,
    table: Any,
    stride: int,
    tape: Array,
    theta: Array,
    work: Round,
    lanes: Lanes,
    step_size: float,
    weight: float,
) -> None:
    """Take one agent's steps, add its weighted change to the sums, and undo the change."""
    model, sums = lanes.models, work.partial_sums
    borrowed_steps(records, table, stride, tape, model, step_size)
    for at in range(len(tape)):
        here = np.int64(records[tape[u64(at)]]["state"]) * stride
        for j in range(stride):
            column = table.columns[u64(here + j)]
            start = theta[column]
            sums[column] += weight * (model[column] - start)
            model[column] = start
