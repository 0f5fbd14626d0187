"""A group of agents' share of one round: start from θ, step, and report."""

import numpy as np

from hftd.engines.compiled.intrinsics import WIDTH, atomic_read, load, store
from hftd.engines.compiled.jit import inlined
from hftd.engines.compiled.layout import (
    STOP,
    Array,
    Lanes,
    Round,
    Rule,
    Source,
    State,
    Table,
)
from hftd.engines.compiled.sampling import enter_lane, fill_tape, leave_lane
from hftd.engines.compiled.steps import take_steps
from hftd.methods import rules

u64 = np.uint64


@inlined
def run_group(
    source: Source,
    table: Table,
    rule: Rule,
    state: State,
    work: Round,
    lanes: Lanes,
    control: Array,
    run: int,
    group: int,
    participants: int,
    step_size: float,
    probing: bool,
) -> None:
    """Leave the group's Σ pᵢdᵢ, Σ pᵢnᵢ and Σ pᵢ in `partial_sums`.

    A probe looks at each agent's direction on its next sample, and consumes nothing.
    """
    width, first = rule.width, group * rule.lanes
    size, theta = min(rule.lanes, participants - first), run * width
    base = run // rule.parts * len(rule.weights)
    correcting = rule.correction != rules.UNCORRECTED
    drifting = correcting and not probing

    for index in range(size):
        agent, lane = work.agents[u64(first + index)], u64(index)
        steps = 1 if probing else work.counts[u64(first + index)]
        enter_lane(state, lanes, lane, agent, u64(base + agent), steps)
        lanes.taken[lane] = 0
        own, kept = index * width, (base + agent) * width
        j = 0
        while j < width:
            store(lanes.models, own + j, load(state.theta, theta + j))
            if drifting:
                store(lanes.drifts, own + j, step_size * load(state.corrections, kept + j))
            if rule.trace > 0:
                store(lanes.traces, own + j, load(state.traces, kept + j))
            j += WIDTH

    active = size
    while active > 0:
        length, active = fill_tape(source, lanes, active)
        take_steps(source.records, table, rule, lanes, length, step_size, drifting, False)
        if atomic_read(control, STOP):
            break

    sums = group * (width + WIDTH)
    for chunk in range(width // WIDTH):
        store(work.partial_sums, sums + chunk * WIDTH, 0.0)
    divisors = shares = 0.0
    for index in range(size):
        lane, agent = u64(index), work.agents[u64(first + index)]
        slot, steps, divisor = u64(base + agent), 1, 1.0
        if not probing:
            steps = work.counts[u64(first + index)] - lanes.left[lane]
            leave_lane(state, lanes, lane, slot, steps)
            divisor = rules.divisor(rule.divisor, steps, state.steps[slot], state.joined[slot])
        share, owed = rule.weights[u64(agent)], float(lanes.taken[lane])
        divisors, shares = divisors + share * divisor, shares + share
        gain = rules.correction_gain(rule.correction, steps)
        own, kept = index * width, (base + agent) * width
        j = 0
        while j < width:
            change = load(lanes.models, own + j) - load(state.theta, theta + j)
            if owed > 0:
                change = change + owed * load(lanes.drifts, own + j)
            direction = rules.direction(change, step_size, divisor)
            store(
                work.partial_sums, sums + j, load(work.partial_sums, sums + j) + share * direction
            )
            if probing:
                store(state.corrections, kept + j, -1.0 * direction)
            elif correcting:
                correction = load(state.corrections, kept + j)
                store(state.corrections, kept + j, rules.corrected(correction, -gain, direction))
            if rule.trace > 0 and not probing:
                store(state.traces, kept + j, load(lanes.traces, own + j))
            j += WIDTH
    work.partial_sums[u64(sums + width)] = divisors
    work.partial_sums[u64(sums + width + 1)] = shares
