"""The solver whose model comes from rounds of local TD steps at the sites."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hftd.errors import DivergenceError
from hftd.methods import catalogue
from hftd.methods.auto_step import MOST_BACK_OFFS, SHORTEST_HOLD, Conditioning
from hftd.methods.round import play_round
from hftd.solvers.direct import DirectSolver, only_the_ridge_bounds_values
from hftd.solvers.equations import Equations
from hftd.solvers.rounds.checkpoints import RoundsCheckpoint, TrainingState
from hftd.solvers.rounds.cohort import SiteCohort
from hftd.solvers.rounds.step_size import StepSizing
from hftd.solvers.solver import Coordinator, Solution, distance_in_words, share_done
from hftd.td.features import from_basis
from hftd.types import Floats, Progress

# Gaps from the pooled solution, relative to its size; training starts at 1.
BLOWN_UP = 1e3
BACK_OFF_AT = 3.0
ROUNDING = 1e-9
# In rounds.
PATIENCE = 30
BETWEEN_ANCHORED_LOOKS = 10


class RoundsSolver(DirectSolver):
    """It has the pooled matrices too. They judge its rounds, and serve for all other solves."""

    remedy = "Allow more --rounds, or use --method lstd."
    steps_by_size = True

    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        named = coordinator.options.method
        self.method = catalogue.IN_ROUNDS if named == catalogue.AUTO else named

    def train(self, equations: Equations, progress: Progress) -> Solution:
        system = equations.system
        value_norm = system.value_norm(system.solution)
        tightening = self.tightening(equations.design, system.solution, value_norm)
        stopping_gap = self.coordinator.options.stopping_gap * tightening
        training = RoundsTraining(self.coordinator, equations, stopping_gap)
        training.run(progress)
        return Solution(
            columns=training.theta[:, None],
            residual=equations.sums.weight * system.residual(training.theta),
            gaps=training.state.gaps,
            converged=training.state.converged,
            unstable=only_the_ridge_bounds_values(equations),
        )

    def warnings(self, solution: Solution, tightening: float) -> Iterator[str]:
        is_off = solution.gaps[-1] > max(
            self.coordinator.options.stopping_gap * tightening, ROUNDING
        )
        if is_off and solution.converged:
            yield f"{self.method} settled {distance_in_words(solution, tightening)}."

    def notes(self, training_bytes: int) -> Iterator[str]:
        all_bytes = self.coordinator.sites.bytes_sent
        yield (
            f"lstd would have sent fewer bytes: {all_bytes - training_bytes:,} against "
            f"{all_bytes:,} for {self.method}."
        )


class RoundsTraining:
    """Rounds until the model is within the `stopping_gap` of the pooled solution, or settles."""

    def __init__(self, coordinator: Coordinator, equations: Equations, stopping_gap: float) -> None:
        """Start afresh, or from the checkpoint."""
        sites = self.sites = coordinator.sites
        self.options = coordinator.options
        self.method = coordinator.options.algorithm
        self.system = equations.system
        self.stopping_gap = stopping_gap
        empty_sites = coordinator.description.empty_sites
        self.names = [name for name in sites.members if name not in empty_sites]
        self.checkpoint = RoundsCheckpoint(coordinator, equations, self.names)
        saved = self.checkpoint.load()
        self.sizing = StepSizing(coordinator, equations, saved.state.basis if saved else None)
        trace = equations.problem.trace
        sites.announce(replace(equations.setup, basis=self.sizing.basis, trace=trace))
        if saved:
            self.state = saved.state
            sites.restore(saved.memories(self.names))
            sites.count_earlier(self.state.exchanges, self.state.bytes_sent)
        else:
            self.state = self._first_state()

    @property
    def theta(self) -> Floats:
        """The model, in the design's features."""
        return from_basis(self.state.theta, self.state.basis)

    def run(self, progress: Progress) -> None:
        state = self.state
        while state.rounds < self.options.rounds and not state.converged:
            self.sites.begin_round()
            bytes_before = self.sites.bytes_sent
            exchanges_before = self.sites.exchanges
            step_size = self._step_size()
            cohort = SiteCohort(self.names, state, self.sizing, step_size)
            play_round(cohort, self.method.probes)
            state.bytes_sent += self.sites.bytes_sent - bytes_before
            state.exchanges += self.sites.exchanges - exchanges_before
            self._judge()
            self.checkpoint.save_if_due(state)
            progress(share_done(state.gaps, self.stopping_gap, self.options.rounds), 1.0)
        if state.gaps[-1] > BACK_OFF_AT:
            raise self._diverged()

    def _first_state(self) -> TrainingState:
        bytes_before = self.sites.bytes_sent
        exchanges_before = self.sites.exchanges
        mean_steps, longest_row = self.sizing.pace(self.names)
        effective_step = self.sizing.effective_step(self.names, mean_steps)
        size = self.sizing.basis.shape[-1]
        return TrainingState(
            basis=self.sizing.basis,
            theta=np.zeros(size),
            best=np.zeros(size),
            earlier=np.zeros(size),
            mean_steps=mean_steps,
            longest_row=longest_row,
            effective_step=effective_step,
            counted_rounds=np.zeros(len(self.names), np.int64),
            mean_directions=np.zeros((len(self.names), size)),
            bytes_sent=self.sites.bytes_sent - bytes_before,
            exchanges=self.sites.exchanges - exchanges_before,
        )

    def _step_size(self) -> float:
        if self.options.step_size != "auto":
            return self.options.step_size
        state = self.state
        # The server's move is whitened, so a round at the full effective step moves as A does.
        conditioning = Conditioning(
            longest_row=state.longest_row,
            mean_steps=state.mean_steps,
            curvature=1 / state.effective_step,
            slowest_rate=self.system.slowest_rate / state.effective_step,
        )
        # Anchored steps leave no noise for a falling step to remove.
        step_sizes = conditioning.step_sizes(math.inf if self.method.tracks else SHORTEST_HOLD)
        return step_sizes.backed_off(state.back_offs).at(state.rounds)

    def _judge(self) -> None:
        """Decide after a round: converged, settled elsewhere, or in need of a smaller step."""
        state = self.state
        with np.errstate(all="ignore"):
            gap = self.system.gap(self.theta)
        state.gaps.append(gap)
        if gap < state.gaps[state.best_round]:
            state.best = state.theta
            state.best_round = state.rounds
        must_converge = self.method.tracks
        stuck = must_converge and gap > ROUNDING and state.rounds - state.best_round > PATIENCE
        # NaN fails every comparison, and so counts as too far.
        if self.options.automatic_step and (stuck or not gap <= BACK_OFF_AT):
            self._back_off()
            return
        if not gap <= BLOWN_UP:
            raise self._diverged()
        state.converged = gap <= self.stopping_gap
        if state.rounds >= state.next_look:
            state.converged |= not must_converge and self._has_settled()
            state.earlier = state.theta
            interval = BETWEEN_ANCHORED_LOOKS if self.method.tracks else state.rounds
            state.next_look = state.rounds + interval

    def _back_off(self) -> None:
        state = self.state
        if state.back_offs == MOST_BACK_OFFS:
            raise self._diverged()
        state.theta = state.best
        state.gaps[-1] = state.gaps[state.best_round]
        state.best_round = state.rounds
        state.back_offs += 1
        state.resets += 1

    def _has_settled(self) -> bool:
        move = from_basis(self.state.theta - self.state.earlier, self.state.basis)
        size = self.system.value_norm(self.theta)
        return self.system.value_norm(move) < self.stopping_gap * size

    def _diverged(self) -> DivergenceError:
        if self.options.automatic_step:
            return DivergenceError("Training diverged at every step size tried. Use --method lstd.")
        return DivergenceError(
            f"Training diverged in round {self.state.rounds:,} with step size "
            f"{self.options.step_size}. Use a smaller --step-size, or leave it out to have one "
            "chosen."
        )
