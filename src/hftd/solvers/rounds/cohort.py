"""The sites as the `Cohort` of a round. The coordinator sees totals."""

import numpy as np

from hftd.methods import direct
from hftd.site.rounds.memory import Acknowledgement
from hftd.site.rounds.step import RoundSums, Step
from hftd.solvers.rounds.checkpoints import TrainingState
from hftd.solvers.rounds.step_size import StepSizing
from hftd.types import Floats


class SiteCohort:
    """One round among the sites called `names`, which changes `state`."""

    def __init__(
        self, names: list[str], state: TrainingState, sizing: StepSizing, step_size: float
    ) -> None:
        self.sites = sizing.coordinator.sites
        self.seconds = sizing.coordinator.time_budget
        self.method = sizing.coordinator.options.algorithm
        self.names = names
        self.state = state
        self.sizing = sizing
        self.step_size = step_size
        self.update = RoundSums(np.zeros(len(state.theta)))
        self.mean_direction: Floats = np.zeros(len(state.theta))
        self.mean_divisor = np.nan
        self.mean_probe: Floats | None = None

    def exchange(self, probing: bool) -> None:
        state = self.state
        queries = {name: self._query(place, probing) for place, name in enumerate(self.names)}
        self.update = self.sites.ask_each(queries).total(Step)
        if self.update.forgetful:
            # Corrections must add up to zero, which they no longer do.
            state.resets += 1
        if not (self.update.diverged or probing):
            state.counted_rounds[:] = state.rounds + 1
            if self.seconds:
                state.mean_steps = self.update.mean_steps / self.update.weight

    def combine(self) -> bool:
        if self.update.diverged:
            self.mean_direction = np.full(len(self.state.theta), np.nan)
        else:
            self.mean_direction = self.update.direction / self.update.weight
            self.mean_divisor = self.update.divisor / self.update.weight
        return True

    def move_server(self) -> None:
        method = self.method
        with np.errstate(all="ignore"):
            move = direct.server_move(
                method, self.step_size, self.mean_direction, self.mean_divisor
            )
            effective_step = method.server_rate * self.step_size * self.mean_divisor
            move = self.sizing.damped_by_ridge(move, effective_step)
            self.state.theta = self.state.theta + self.sizing.preconditioned(move)

    def reply(self, probing: bool) -> None:
        """The sites receive d̄ with their next query."""
        if self.update.diverged:
            return
        if probing:
            self.mean_probe = self.mean_direction
        elif self.method.receive:
            self.state.mean_directions[:] = self.mean_direction

    def _query(self, position: int, probing: bool) -> Step:
        state = self.state
        tracks = self.method.corrects and not self.method.probes
        acknowledged = Acknowledgement(
            counted_round=int(state.counted_rounds[position]),
            mean_direction=state.mean_directions[position] if tracks else None,
            resets=state.resets,
        )
        all_weighted_steps = self.sizing.equations.sums.weight * (state.mean_steps + 1)
        return Step(
            round_number=state.rounds + 1,
            theta=state.theta,
            step_size=self.step_size,
            acknowledged=acknowledged,
            seconds=self.seconds,
            most_weighted_steps=None if self.seconds else all_weighted_steps,
            probing=probing,
            mean_probe=self.mean_probe,
            ridge_pull=self.sizing.ridge_pull(state.theta),
        )
