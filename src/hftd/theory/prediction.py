"""The expected error of a run: exact where that is possible and affordable, else approximate."""

import math
from dataclasses import replace

import numpy as np

from hftd.errors import HftdError
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.theory.approximate_curve import ApproximateCurve, approximate_cost
from hftd.theory.constants import statistical_limit
from hftd.theory.exact_curve import ExactCurve, exact_cost
from hftd.theory.system import AFFORDABLE, System, require_affordable
from hftd.types import Floats, Ints


class NoPredictionError(HftdError):
    """The analysis does not cover these settings."""


class ErrorPrediction:
    """`approximations` lists the reasons why it is not exact."""

    def __init__(self, system: System, schedule: Schedule, budget: float = AFFORDABLE) -> None:
        if gap := _not_covered(system, schedule):
            raise NoPredictionError(f"There is no predicted error {gap}.")
        self.system = system
        self.schedule = schedule
        self.approximations = _approximations(schedule)
        if not self.approximations and exact_cost(system, schedule) > budget:
            self.approximations = [f"the exact curve is too costly with {system.size} directions"]
        self.cost = (approximate_cost if self.approximations else exact_cost)(system, schedule)
        require_affordable("The predicted error", self.cost, "Use fewer agents or features.")
        learners = [(1.0, system, schedule)]
        if schedule.method.solves:
            learners = []
        elif schedule.method.alone:
            low = schedule.local_steps.low[:, None]
            high = schedule.local_steps.high[:, None]
            learners = [
                (share, system.alone(i), replace(schedule, local_steps=LocalSteps(low[i], high[i])))
                for i, share in enumerate(system.weights)
            ]
        kind = ApproximateCurve if self.approximations else ExactCurve
        with np.errstate(all="ignore"):
            self._curves = [(share, kind(agent, steps)) for share, agent, steps in learners]

    def errors(self, marks: Ints) -> Floats:
        """Along a run that ends at the last mark. Infinite where it has blown up."""
        if not self._curves:
            per_round = statistical_limit(self.system, self.schedule.steps_per_round)
            start = self.system.target @ self.system.metric @ self.system.target
            return np.where(marks > 0, per_round / np.maximum(marks, 1), start)
        average_from = replace(self.schedule, rounds=int(marks[-1])).average_from
        errors = np.zeros(len(marks))
        with np.errstate(all="ignore"):
            for share, curve in self._curves:
                if isinstance(curve, ExactCurve):
                    errors += share * curve.errors(marks)
                else:
                    errors += share * curve.errors(marks, average_from)
        return np.where(np.isfinite(errors), errors, np.inf)

    def final_error(self, rounds: int) -> float:
        return float(self.errors(np.array([rounds]))[0])

    @property
    def variance_bounded(self) -> bool:
        """False if the exact curve shows that the noise grows without end."""
        return all(curve.stable for _, curve in self._curves if isinstance(curve, ExactCurve))


def _not_covered(system: System, schedule: Schedule) -> str | None:
    method = schedule.method
    mean_steps = system.weights @ schedule.local_steps.mean
    effective_step = max(1.0, method.server_rate) * schedule.step_size * mean_steps
    too_bold = schedule.hold == math.inf and effective_step * np.linalg.norm(system.A, 2) > 1
    like_hftd_cv = method.tracks and method.divides_by_mean_steps
    follows_recording = schedule.sampling == "markov" and system.recorded
    gaps = {
        f"with {schedule.beyond_analysis}": schedule.beyond_analysis is not None,
        "for corrections with αK̄‖A‖ above 1": method.corrects and too_bold,
        "with partial participation": schedule.participants < len(system.agents),
        "with traces": schedule.trace > 0,
        "with projection": schedule.radius < math.inf,
        "for trajectories that are known only by a recording": follows_recording,
        f"for {method.name}": method.corrects and not like_hftd_cv,
    }
    return next((gap for gap, applies in gaps.items() if applies), None)


def _approximations(schedule: Schedule) -> list[str]:
    method = schedule.method
    means_vary = method.divides_by_mean_steps and schedule.local_steps.drawn
    reasons = {
        "Markov sampling": schedule.sampling == "markov",
        "lstd is put at the statistical limit": method.solves,
        "corrections": method.corrects,
        "running means of the local steps": means_vary,
        "tail averaging": schedule.average,
        "a falling step": schedule.hold < math.inf,
    }
    return [reason for reason, applies in reasons.items() if applies]
