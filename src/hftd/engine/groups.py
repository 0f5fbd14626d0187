"""A group of agents' share of one exchange: start from θ, step, and report."""

from typing import Any

import numpy as np

from hftd.engine import layout
from hftd.engine.intrinsics import WIDTH, atomic_add, atomic_read, call, load, store, yield_core
from hftd.engine.jit import inlined, kernel
from hftd.engine.layout import Array, Rule
from hftd.engine.sampling import enter_lane, fill_tape, leave_lane
from hftd.engine.steps import take_steps
from hftd.methods import rules

u64 = np.uint64
SPINS_BEFORE_YIELDING = 2000


@kernel
def work_on_round(cohort: Any, helping: bool) -> None:
    """Claim groups of a `LaneCohort` until none is left. A helper then waits for the next round.

    The leader works from the first group up and helpers from the last one down, so that an
    agent's tables tend to stay in one core's cache.
    """
    rule = cohort.rule
    board = cohort.work.board
    spins = 0
    claimed = 0
    while True:
        if atomic_read(board, layout.UNCLAIMED) > 0 and atomic_add(board, layout.UNCLAIMED, -1) > 0:
            group = atomic_add(board, layout.LAST_GROUP, -1) if helping else claimed
            claimed += 1
            run = board[layout.RUN]
            probing = board[layout.PROBING] > 0
            step_size = rules.step_size_at(rule.step_size, rule.hold, board[layout.ROUND])
            size = min(rule.lanes, board[layout.PARTICIPANTS] - group * rule.lanes)

            _enter_lanes(cohort, run, group, size, step_size, probing)
            _step(cohort, size, step_size, probing)
            _report(cohort, run, group, size, step_size, probing)
            atomic_add(board, layout.UNFINISHED, -1)
            spins = 0
        elif _may_leave(board, helping):
            return
        else:
            spins += 1
            if spins > SPINS_BEFORE_YIELDING:
                yield_core()


@inlined
def correction_gain(rule: Rule, steps: int) -> float:
    return call(rule.gain, (steps,)) if rule.gain else 1.0


@inlined
def _may_leave(board: Array, helping: bool) -> bool:
    if helping:
        return bool(atomic_read(board, layout.DISMISSED))
    return bool(atomic_read(board, layout.UNFINISHED) == 0)


@inlined
def _enter_lanes(
    cohort: Any, run: int, group: int, size: int, step_size: float, probing: bool
) -> None:
    """Give each agent of the group a lane, with θ, its drift αξᵢ and its trace."""
    rule = cohort.rule
    state = cohort.state
    work = cohort.work
    lanes = cohort.lanes
    width = rule.width
    first_slot = run // rule.parts * len(rule.weights)
    for index in range(size):
        place = u64(group * rule.lanes + index)
        agent = work.agents[place]
        steps = 1 if probing else work.counts[place]
        enter_lane(state, lanes, u64(index), agent, u64(first_slot + agent), steps)
        lanes.pending_drifts[u64(index)] = 0
        in_lane = index * width
        in_state = (first_slot + agent) * width
        j = 0
        while j < width:
            store(lanes.models, in_lane + j, load(state.theta, run * width + j))
            if rule.corrects and not probing:
                store(lanes.drifts, in_lane + j, step_size * load(state.corrections, in_state + j))
            if rule.trace > 0:
                store(lanes.traces, in_lane + j, load(state.traces, in_state + j))
            j += WIDTH


@inlined
def _step(cohort: Any, size: int, step_size: float, probing: bool) -> None:
    records = cohort.source.records
    lanes = cohort.lanes
    trace = cohort.rule.trace
    drifting = cohort.rule.corrects and not probing
    active = size
    while active > 0:
        length, active = fill_tape(cohort.source, lanes, active)
        take_steps(records, cohort.table, lanes, length, step_size, trace, drifting, False)
        if atomic_read(cohort.control, layout.STOP):
            break


@inlined
def _report(cohort: Any, run: int, group: int, size: int, step_size: float, probing: bool) -> None:
    """Leave the group's Σ pᵢdᵢ, Σ pᵢnᵢ and Σ pᵢ in its row of the partial sums."""
    rule = cohort.rule
    state = cohort.state
    work = cohort.work
    lanes = cohort.lanes
    width = rule.width
    first_slot = run // rule.parts * len(rule.weights)
    sums = work.partial_sums
    row = group * (width + WIDTH)
    for chunk in range(width // WIDTH):
        store(sums, row + chunk * WIDTH, 0.0)
    divisor_sum = 0.0
    weight_sum = 0.0
    for index in range(size):
        lane = u64(index)
        place = u64(group * rule.lanes + index)
        agent = work.agents[place]
        slot = u64(first_slot + agent)
        divisor = 1.0
        gain = 1.0
        if not probing:
            steps = work.counts[place] - lanes.left[lane]
            leave_lane(state, lanes, lane, slot, steps)
            divisor = call(rule.divisor, (steps, state.steps[slot], state.joined[slot]))
            gain = correction_gain(rule, steps)
        weight = rule.weights[u64(agent)]
        divisor_sum += weight * divisor
        weight_sum += weight

        pending_drifts = float(lanes.pending_drifts[lane])
        in_lane = index * width
        in_state = (first_slot + agent) * width
        j = 0
        while j < width:
            change = load(lanes.models, in_lane + j) - load(state.theta, run * width + j)
            if pending_drifts > 0:
                change = change + pending_drifts * load(lanes.drifts, in_lane + j)
            direction = rules.direction(change, step_size, divisor)
            store(sums, row + j, load(sums, row + j) + weight * direction)
            if probing:
                store(state.corrections, in_state + j, -1.0 * direction)
            elif rule.corrects:
                own = load(state.corrections, in_state + j)
                store(state.corrections, in_state + j, rules.corrected(own, -gain, direction))
            if rule.trace > 0 and not probing:
                store(state.traces, in_state + j, load(lanes.traces, in_lane + j))
            j += WIDTH
    sums[u64(row + width + layout.DIVISOR_SUM)] = divisor_sum
    sums[u64(row + width + layout.WEIGHT_SUM)] = weight_sum
