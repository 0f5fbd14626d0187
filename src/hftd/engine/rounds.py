"""The loop over runs and rounds."""

from hftd.engine import layout
from hftd.engine.intrinsics import WIDTH, atomic_add, atomic_read, load, store
from hftd.engine.jit import inlined, kernel
from hftd.engine.lane_cohort import LaneCohort
from hftd.engine.layout import Array, Rule, State
from hftd.engine.sampling import draw_round
from hftd.engine.sparse_cohort import SparseCohort
from hftd.methods.round import play_round
from hftd.methods.rules import step_size_at

ROUNDS_PER_REPORT = 64


@kernel
def run_rounds(cohort: LaneCohort | SparseCohort, marks: Array, snapshots: Array) -> None:
    """Claim runs and take each from round `marks[0]` on, with a snapshot at every later mark."""
    rule = cohort.rule
    state = cohort.state
    board = cohort.work.board
    while True:
        run = atomic_add(cohort.control, layout.NEXT_RUN, 1)
        if run >= len(state.diverged_in):
            return
        board[layout.RUN] = run
        cohort.begin_run()
        for mark in range(1, len(marks)):
            for round_index in range(marks[mark - 1], marks[mark]):
                participants = draw_round(rule, state, cohort.work, run, round_index)
                if participants > 0:
                    board[layout.ROUND] = round_index
                    board[layout.PARTICIPANTS] = participants
                    step_size = step_size_at(rule.step_size, rule.hold, round_index)
                    play_round(cohort, step_size, rule.corrects, rule.probes)
                if _should_stop(state, cohort.control, run, round_index):
                    return
            _snapshot(rule, state, run, marks[mark], snapshots[run, mark - 1])


@inlined
def _should_stop(state: State, control: Array, run: int, round_index: int) -> bool:
    """Report progress, and tell whether the run has diverged or is asked to stop."""
    if round_index % ROUNDS_PER_REPORT == ROUNDS_PER_REPORT - 1:
        atomic_add(control, layout.ROUNDS_DONE, ROUNDS_PER_REPORT)
    return bool(state.diverged_in[run] > 0 or atomic_read(control, layout.STOP) > 0)


@inlined
def _snapshot(rule: Rule, state: State, run: int, rounds_done: int, out: Array) -> None:
    """The run's result so far: θ, or its tail average."""
    share = 1.0 / max(1, rounds_done - rule.average_from)
    for chunk in range(rule.width // WIDTH):
        at = run * rule.width + chunk * WIDTH
        store(out, chunk * WIDTH, load(state.theta, at) - share * load(state.lag, at))
