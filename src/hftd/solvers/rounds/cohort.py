"""The sites as the `Cohort` of a round. The coordinator sees totals, and who was counted."""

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
        self.positions = {name: position for position, name in enumerate(names)}
        self.state = state
        self.sizing = sizing
        self.step_size = step_size
        self.update = RoundSums(np.zeros(len(state.theta)))
        self.counted: list[str] = []
        self.mean_direction: Floats = np.zeros(len(state.theta))
        self.mean_divisor = np.nan
        self.mean_probes: dict[str, Floats] = {}

    @property
    def complete(self) -> bool:
        """Whether no site was missed."""
        return len(self.counted) == len(self.positions) or self.update.diverged > 0

    def exchange(self, probing: bool) -> None:
        state = self.state
        queries = {name: self._query(name, probing) for name in self.positions}
        answers = self.sites.ask_each(queries)
        self.update = answers.total(Step)
        self.counted = [] if self.update.diverged else answers.counted
        if self.update.forgetful:
            # Corrections must add up to zero, which they no longer do.
            state.resets += 1
        if self.counted and not probing:
            state.counted_rounds[self._counted_positions()] = state.rounds + 1
            if self.seconds:
                self._follow_mean_steps()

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
        if probing:
            self.mean_probes = dict.fromkeys(self.counted, self.mean_direction)
        elif self.method.receive:
            self.state.mean_directions[self._counted_positions()] = self.mean_direction

    def _follow_mean_steps(self) -> None:
        """While a site is missing, K̄ only rises: a lower one would overshoot on its return."""
        mean_steps = self.update.mean_steps / self.update.weight
        floor = 0.0 if self.complete else self.state.mean_steps
        self.state.mean_steps = max(mean_steps, floor)

    def _counted_positions(self) -> list[int]:
        return [self.positions[name] for name in self.counted]

    def _query(self, name: str, probing: bool) -> Step:
        state = self.state
        position = self.positions[name]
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
            mean_probe=self.mean_probes.get(name),
            ridge_pull=self.sizing.ridge_pull(state.theta),
        )
