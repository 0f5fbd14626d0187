"""A search for the constant step, local steps and rounds that reach an error soonest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hftd.methods.schedule import LocalSteps, Schedule
from hftd.theory.prediction import ErrorPrediction
from hftd.theory.rounds import mean_radius
from hftd.theory.system import AFFORDABLE, System, require_affordable

STEP_SIZES_TRIED = 14
REFINEMENTS = (1.6, 1.25, 1.1)


@dataclass(frozen=True)
class Candidate:
    """A tried schedule. If the error is not reached, it runs for the most rounds allowed."""

    schedule: Schedule
    error: float
    reached: bool
    exact: bool = False

    @property
    def rank(self) -> tuple[int, float]:
        """Fewer rounds first. Failing that, a lower error."""
        return (self.schedule.rounds, self.error)


def search(
    system: System, schedule: Schedule, error: float, most_steps: int, most_rounds: int
) -> Candidate:
    """The agents' local steps keep their proportions, and none exceeds `most_steps`."""
    choices = list(_scaled_steps(schedule.local_steps, most_steps))
    tries = len(choices) * (STEP_SIZES_TRIED + 2 * len(REFINEMENTS))
    longest = max(float(np.square(agent.here).sum(axis=1).max()) for agent in system.agents)
    tiny_step = 1e-6 / longest
    schedule = replace(schedule, rounds=most_rounds, step_size=tiny_step, local_steps=choices[0])
    probe = ErrorPrediction(system, schedule, AFFORDABLE / 30)
    require_affordable("Planning", probe.cost * tries / 6, "Use fewer agents or features.")
    budget = 0.0 if probe.approximations else np.inf

    def tried(steps: LocalSteps, step_size: float, rounds: int) -> Candidate:
        settings = replace(schedule, local_steps=steps, step_size=step_size, rounds=rounds)
        with np.errstate(all="ignore"):
            # Approximations leave out the noise that grows with θ, so keep well clear of it.
            effective_step = step_size * (1.0 if budget else 4 * (system.weights @ steps.mean))
            too_bold = effective_step * np.linalg.norm(system.A, 2) > 1
            if too_bold or mean_radius(system, settings) > 1:
                return Candidate(replace(settings, rounds=most_rounds), np.inf, False)
        return _soonest(ErrorPrediction(system, settings, budget), error, most_rounds)

    overall = Candidate(schedule, np.inf, False)
    for steps in choices:
        best = Candidate(replace(schedule, local_steps=steps), np.inf, False)
        for step_size in (1 if budget else 0.25) / longest / 2.5 ** np.arange(STEP_SIZES_TRIED):
            candidate = tried(steps, float(step_size), best.schedule.rounds)
            if best.reached and not candidate.reached:
                break
            best = min(best, candidate, key=lambda c: c.rank)
        for factor in REFINEMENTS:
            centre = best.schedule.step_size
            nearby = [s for s in (centre * factor, centre / factor) if s * longest <= 1]
            others = [tried(steps, float(f"{s:.3g}"), best.schedule.rounds) for s in nearby]
            best = min(best, *others, key=lambda c: c.rank)
        overall = min(overall, best, key=lambda c: c.rank)
    return overall


def _scaled_steps(steps: LocalSteps, most: int) -> Iterator[LocalSteps]:
    longest = int(steps.high.max())
    for top in np.unique(np.geomspace(1, most, 8).round())[::-1]:
        low = np.maximum(1, np.round(steps.low * top / longest)).astype(int)
        high = np.maximum(1, np.round(steps.high * top / longest)).astype(int)
        yield LocalSteps(low, high)


def _soonest(prediction: ErrorPrediction, wanted: float, most_rounds: int) -> Candidate:
    schedule = prediction.schedule
    exact = not prediction.approximations
    low = 0
    high = schedule.rounds
    error = prediction.final_error(schedule.rounds)
    if error > wanted:
        shown = error if high == most_rounds else np.inf
        return Candidate(replace(schedule, rounds=most_rounds), shown, False, exact)
    while high - low > max(1, high // 200):
        middle = (low + high) // 2
        if (there := prediction.final_error(middle)) <= wanted:
            high = middle
            error = there
        else:
            low = middle
    return Candidate(replace(schedule, rounds=high), error, True, exact)
