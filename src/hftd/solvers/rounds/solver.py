"""The solver whose model comes from rounds of local TD steps at the sites."""

from collections.abc import Iterator

from hftd.methods import choice
from hftd.options.fit import TRAINING_OPTIONS
from hftd.solvers.direct import DirectSolver, only_the_ridge_bounds_values
from hftd.solvers.equations import Equations
from hftd.solvers.rounds.training import ROUNDING, RoundsTraining
from hftd.solvers.solver import Coordinator, Solution, distance_in_words
from hftd.types import Progress


class RoundsSolver(DirectSolver):
    """It has the pooled matrices too. They judge its rounds, and serve for all other solves."""

    options_used = TRAINING_OPTIONS

    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        named = coordinator.options.method
        self.method = choice.IN_ROUNDS if named == choice.AUTO else named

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
        if solution.gaps[-1] <= max(self.coordinator.options.stopping_gap * tightening, ROUNDING):
            return
        distance = distance_in_words(solution, tightening)
        if solution.converged:
            yield f"{self.method} settled {distance}."
        else:
            yield (
                f"Training had not converged after {solution.rounds:,} rounds, and is {distance}. "
                "Allow more --rounds, or use --method lstd."
            )

    def notes(self, training_bytes: int) -> Iterator[str]:
        all_bytes = self.coordinator.sites.bytes_sent
        yield (
            f"lstd would have sent fewer bytes: {all_bytes - training_bytes:,} against "
            f"{all_bytes:,} for {self.method}."
        )
