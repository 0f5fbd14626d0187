"""The loop over rounds, and the server's part of each.

Agents are split into groups whose size does not depend on the threads, and the groups' sums are
added in one order. So any number of threads gives the same bits.
"""

import numpy as np

from hftd.engines.compiled import layout
from hftd.engines.compiled.intrinsics import (
    WIDTH,
    atomic_add,
    atomic_read,
    atomic_swap,
    load,
    store,
    total,
    yield_core,
    zeros,
)
from hftd.engines.compiled.jit import inlined, kernel
from hftd.engines.compiled.layout import Array, Lanes, Round, Rule, Source, State, Table
from hftd.engines.compiled.local import run_group
from hftd.engines.compiled.sampling import draw_round
from hftd.methods import rules

u64 = np.uint64
SPINS_BEFORE_YIELDING = 2000
ROUNDS_PER_REPORT = 64


@kernel
def work_on_round(
    source: Source,
    table: Table,
    rule: Rule,
    state: State,
    work: Round,
    lanes: Lanes,
    control: Array,
    helping: bool,
) -> None:
    """Claim groups of the posted round until none is left. A helper then waits for the next.

    The leader works from the first group up and helpers from the last one down, so that an
    agent's tables tend to stay in one core's cache.
    """
    board, spins, led = work.board, 0, 0
    while True:
        if atomic_read(board, layout.UNCLAIMED) > 0 and atomic_add(board, layout.UNCLAIMED, -1) > 0:
            group = atomic_add(board, layout.LAST_GROUP, -1) if helping else led
            led += 1
            run, participants = board[layout.RUN], board[layout.PARTICIPANTS]
            step_size = rules.step_size_at(rule.step_size, rule.hold, board[layout.ROUND])
            probing = board[layout.PROBING] > 0
            run_group(
                source, table, rule, state, work, lanes, control,
                run, group, participants, step_size, probing,
            )  # fmt: skip
            atomic_add(board, layout.FINISHED, -1)
            spins = 0
        elif atomic_read(board, layout.DISMISSED) if helping else _all_finished(board):
            return
        else:
            spins += 1
            if spins > SPINS_BEFORE_YIELDING:
                yield_core()


@inlined
def _all_finished(board: Array) -> bool:
    return bool(atomic_read(board, layout.FINISHED) == 0)


@kernel
def run_rounds(
    source: Source,
    table: Table,
    rule: Rule,
    state: State,
    work: Round,
    lanes: Lanes,
    control: Array,
    marks: Array,
    snapshots: Array,
) -> None:
    """Claim runs and take each from round `marks[0]` on, with a snapshot at every later mark."""
    board, exchanges = work.board, 2 if rule.correction == rules.FIRST_SAMPLE else 1
    while True:
        run = atomic_add(control, layout.NEXT_RUN, 1)
        if run >= len(state.diverged_in):
            return
        for mark in range(1, len(marks)):
            for round_index in range(marks[mark - 1], marks[mark]):
                participants = draw_round(rule, state, work, run, round_index)
                groups = (participants + rule.lanes - 1) // rule.lanes
                for exchange in range(exchanges if participants else 0):
                    probing = exchange + 1 < exchanges
                    board[layout.RUN], board[layout.ROUND] = run, round_index
                    board[layout.PARTICIPANTS], board[layout.PROBING] = participants, probing
                    board[layout.FINISHED], board[layout.LAST_GROUP] = groups, groups - 1
                    atomic_swap(board, layout.UNCLAIMED, groups)
                    work_on_round(source, table, rule, state, work, lanes, control, groups < 0)
                    _average_groups(rule, work, groups)
                    _finish_corrections(rule, state, work, run, participants)
                    if not probing:
                        _move_server(rule, state, work, run, round_index)
                if should_stop(state, control, run, round_index):
                    return
            snapshot(rule, state, run, marks[mark], snapshots[run, mark - 1])


@inlined
def should_stop(state: State, control: Array, run: int, round_index: int) -> bool:
    """Report progress, and tell whether the run has diverged or is asked to stop."""
    if round_index % ROUNDS_PER_REPORT == ROUNDS_PER_REPORT - 1:
        atomic_add(control, layout.ROUNDS_DONE, ROUNDS_PER_REPORT)
    return bool(state.diverged_in[run] > 0 or atomic_read(control, layout.STOP) > 0)


@inlined
def snapshot(rule: Rule, state: State, run: int, rounds_done: int, out: Array) -> None:
    """The run's result so far: θ, or its tail average."""
    share = 1.0 / max(1, rounds_done - rule.average_from)
    for chunk in range(rule.width // WIDTH):
        at = run * rule.width + chunk * WIDTH
        store(out, chunk * WIDTH, load(state.theta, at) - share * load(state.lag, at))


@inlined
def _average_groups(rule: Rule, work: Round, groups: int) -> None:
    """Leave d̄ and n̄ in the first row, with the weights renormalised over those who replied."""
    sums, stride = work.partial_sums, rule.width + WIDTH
    for group in range(1, groups):
        for chunk in range(stride // WIDTH):
            j = chunk * WIDTH
            store(sums, j, load(sums, j) + load(sums, group * stride + j))
    scale = 1.0 / sums[rule.width + 1]
    for chunk in range(stride // WIDTH):
        store(sums, chunk * WIDTH, scale * load(sums, chunk * WIDTH))


@inlined
def _finish_corrections(rule: Rule, state: State, work: Round, run: int, participants: int) -> None:
    """Agents have taken dᵢ off their corrections. Add d̄."""
    if rule.correction == rules.UNCORRECTED:
        return
    base = run // rule.parts * len(rule.weights)
    for index in range(participants):
        at = (base + work.agents[u64(index)]) * rule.width
        gain, j = rules.correction_gain(rule.correction, work.counts[u64(index)]), 0
        while j < rule.width:
            own, mean = load(state.corrections, at + j), load(work.partial_sums, j)
            store(state.corrections, at + j, rules.corrected(own, gain, mean))
            j += WIDTH


@inlined
def _move_server(rule: Rule, state: State, work: Round, run: int, round_index: int) -> None:
    sums, theta, first = work.partial_sums, state.theta, run * rule.width
    step_size = rule.server_rate * rules.step_size_at(rule.step_size, rule.hold, round_index)
    squares = zeros()
    for chunk in range(rule.width // WIDTH):
        j = chunk * WIDTH
        moved = load(theta, first + j) + rules.server_move(
            load(sums, j), step_size, sums[rule.width]
        )
        store(sums, j, moved)
        squares = squares + moved * moved
    factor = rules.projection_factor(total(squares), rule.radius)
    if not total(squares) * factor * factor <= rule.blow_up:
        state.diverged_in[run] = round_index + 1
    missed = float(max(0, round_index - rule.average_from))
    for chunk in range(rule.width // WIDTH):
        at, moved = first + chunk * WIDTH, factor * load(sums, chunk * WIDTH)
        store(state.lag, at, load(state.lag, at) + missed * (moved - load(theta, at)))
        store(theta, at, moved)
