"""What a run uses up: transitions, turns and simulated time, from the draws that training makes."""

import numpy as np

from hftd.engine.jit import kernel
from hftd.engine.layout import Array, RawSchedule, Round, State
from hftd.engine.sampling import draw_round
from hftd.types import Floats, Ints

SAMPLES, TURNS, TIME = range(3)
# Between calls, Ctrl-C is heard.
DRAWS_PER_CALL = 20_000_000


def mean_tallies(
    rule: RawSchedule, state: State, work: Round, marks: Ints, step_time: Floats, turn_time: Floats
) -> Floats:
    """The three tallies at each mark, as means over the repeats; shape (3, marks).

    Agent i needs `step_time[i]` for a step and `turn_time[i]` besides. A round waits for all.
    """
    agents = len(rule.weights)
    if rule.participants == agents and not len(rule.chances) and (rule.low == rule.high).all():
        slowest = (rule.low * step_time + turn_time).max()
        return np.outer([rule.low.sum(), agents, slowest], marks)
    repeats = len(state.keys) // agents
    stride = max(1, DRAWS_PER_CALL // len(state.keys))
    totals = np.zeros(3)
    tallies = np.empty((3, len(marks)))
    done = 0
    for index, mark in enumerate(marks.tolist()):
        for first in range(done, mark, stride):
            rounds = (first, min(mark, first + stride))
            _add_rounds(rule, state, work, rounds, step_time, turn_time, totals)
        tallies[:, index] = totals / repeats
        done = mark
    return tallies


@kernel
def _add_rounds(
    rule: RawSchedule,
    state: State,
    work: Round,
    rounds: tuple[int, int],
    step_time: Array,
    turn_time: Array,
    totals: Array,
) -> None:
    for first_run in range(0, len(state.diverged_in), rule.parts):
        for round_index in range(rounds[0], rounds[1]):
            samples = 0
            turns = 0
            slowest = 0.0
            for run in range(first_run, first_run + rule.parts):
                for place in range(draw_round(rule, state, work, run, round_index)):
                    agent = work.agents[place]
                    steps = work.counts[place]
                    samples += steps
                    turns += 1
                    slowest = max(slowest, steps * step_time[agent] + turn_time[agent])
            totals[SAMPLES] += samples
            totals[TURNS] += turns
            totals[TIME] += slowest
