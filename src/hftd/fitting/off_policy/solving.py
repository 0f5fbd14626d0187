"""The candidates' models, and the solves behind their intervals. They share their exchanges."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.errors import DivergenceError
from hftd.fitting.moments import TDSums
from hftd.fitting.off_policy.checks import Candidate, CheckSums
from hftd.fitting.off_policy.ratios import FOLDS, Weighting
from hftd.fitting.off_policy.weighing import WeightedSums
from hftd.fitting.pooling import Pooled
from hftd.fitting.solution import Solution
from hftd.fitting.wide import efforts
from hftd.fitting.wide.exchanges import Exchanges, lanes_at_once
from hftd.fitting.wide.resampling import REPLICATES
from hftd.fitting.wide.sandwich import Solved
from hftd.fitting.wide.solving import basis_of_sets, interval_lanes, mean_starts, model_solver
from hftd.protocol.parts import Scattered
from hftd.td.features import to_array
from hftd.td.linear_system import NEARLY_ZERO, LinearSystem
from hftd.td.wide_solver import WideSolver
from hftd.types import Floats

# Candidates take turns if their matrices hold more numbers than this together.
NUMBERS_AT_ONCE = 64_000_000
MATRICES_PER_CANDIDATE = 8
# Half of the episodes may lack a level, or leave a number constant. These count in rows.
FOLD_RIDGE_ON_LEVELS = 1.0
FOLD_RIDGE_ON_ALL = 1e-6
# Times the size of the logged policy's values.
WILD_FOLD_MODEL = 10
DIVERGED_MODEL = 1000
SLOW_RATE = 1e-6
SINGULAR_RATE = 1e-12


@dataclass(frozen=True)
class Trained:
    """A candidate's models. `unstable` says that steps of TD would not have found them."""

    candidate: Candidate
    unstable: bool
    converged: bool = True


@dataclass(frozen=True)
class Sensitivity:
    """How a policy's figures move with its scores. `basis` has A⁻ᵀg for each of `solved.sets`."""

    basis: Floats
    solved: Solved
    converged: bool = True


class CandidateSolver(ABC):
    """Solves for some candidates, by their names: first `models`, and then `sensitivities`."""

    def __init__(
        self, exchanges: Exchanges, pooled: Pooled, logged: Solution, positions: Mapping[str, int]
    ) -> None:
        self.exchanges = exchanges
        self.pooled = pooled
        self.logged = logged
        self.positions = positions

    @abstractmethod
    def models(self, sums: Mapping[str, WeightedSums]) -> dict[str, Trained]:
        """Raises `DivergenceError` if the sums do not determine a candidate's values."""

    @abstractmethod
    def sensitivities(self, checks: CheckSums) -> tuple[Sensitivity, dict[str, Sensitivity]]:
        """Those of the logged policy, and of each candidate."""


def candidates_at_once(pooled: Pooled) -> int:
    """Memory and messages grow with the candidates that share an exchange."""
    size = pooled.design.size
    if pooled.is_wide:
        return max(1, lanes_at_once(size) // (len(mean_starts(pooled)) + REPLICATES))
    return max(1, NUMBERS_AT_ONCE // (MATRICES_PER_CANDIDATE * size**2))


class NarrowCandidates(CandidateSolver):
    def models(self, sums: Mapping[str, WeightedSums]) -> dict[str, Trained]:
        pooled = self.pooled
        # A candidate's own C is nearly singular where it lacks support, and would whiten badly.
        self._systems = {
            name: own.whole.system(pooled.setup, pooled.ridge).whitened_like(pooled.system)
            for name, own in sums.items()
        }
        return {name: self._trained(name, own) for name, own in sums.items()}

    def sensitivities(self, checks: CheckSums) -> tuple[Sensitivity, dict[str, Sensitivity]]:
        assert checks.logged_replicates is not None
        candidates = {
            name: self._sensitivity(system, checks.candidates[name].replicates)
            for name, system in self._systems.items()
        }
        return self._sensitivity(self.pooled.system, checks.logged_replicates), candidates

    def _trained(self, name: str, sums: WeightedSums) -> Trained:
        system = self._systems[name]
        theta = system.solution
        size = self.pooled.system.value_norm(theta)
        is_huge = not size <= DIVERGED_MODEL * self.logged.value_norm
        is_singular = abs(system.eigenvalues).min() < SINGULAR_RATE
        if is_singular or (is_huge and system.slowest_rate < SLOW_RATE):
            raise _diverged(name)
        largest = WILD_FOLD_MODEL * max(size, self.logged.value_norm)
        folds = [self._fold_model(sums.of_fold(fold), largest) for fold in range(FOLDS)]
        candidate = Candidate(self.positions[name], theta, np.column_stack(folds))
        return Trained(candidate, unstable=system.slowest_rate < -NEARLY_ZERO)

    def _fold_model(self, sums: TDSums, largest_size: float) -> Floats:
        """Any model keeps the doubly robust estimate unbiased. A good one makes it less noisy."""
        design = self.pooled.design
        used = np.flatnonzero(design.kept | design.penalized)
        on_levels = max(FOLD_RIDGE_ON_LEVELS, self.pooled.ridge / FOLDS) * design.penalized
        ridges = (on_levels + FOLD_RIDGE_ON_ALL) * sums.weight / sums.transitions
        A = (to_array(sums.A) + np.diag(ridges))[np.ix_(used, used)]
        model = np.zeros(design.size)
        model[used] = np.linalg.solve(A, sums.b[used])
        is_tame = self.pooled.system.value_norm(model) <= largest_size
        return model if is_tame else np.zeros(design.size)

    def _sensitivity(self, system: LinearSystem, replicates: Scattered) -> Sensitivity:
        starts = mean_starts(self.pooled)
        gradients = np.column_stack([own.to_array() for own in starts.values()])
        errors = system.solve(replicates.to_array()) / self.pooled.weight
        solved = Solved(list(starts), np.zeros(len(starts)), errors)
        return Sensitivity(system.solve_transposed(gradients) / self.pooled.weight, solved)


class WideCandidates(CandidateSolver):
    def models(self, sums: Mapping[str, WeightedSums]) -> dict[str, Trained]:
        self._sums = {name: own.whole for name, own in sums.items()}
        solvers = {}
        for name, position in self.positions.items():
            solvers[Weighting(position)] = model_solver(self.pooled, self._sums[name])
            for fold in range(FOLDS):
                solvers[Weighting(position, fold)] = self._fold_solver(sums[name].of_fold(fold))
        weightings = {f"{own.candidate}-{own.fold}": own for own in solvers}
        named = {key: solvers[own] for key, own in weightings.items()}
        self.exchanges.run(self._stage("models"), named, weightings=weightings)

        trained = {}
        self._residuals = {}
        for name, position in self.positions.items():
            solver = solvers[Weighting(position)]
            if solver.diverged:
                raise _diverged(name)
            (lane,) = solver.lanes
            self._residuals[name] = lane.residual
            folds = [solvers[Weighting(position, fold)] for fold in range(FOLDS)]
            models = [np.where(own.diverged, 0.0, own.solutions[0]) for own in folds]
            candidate = Candidate(position, lane.solution, np.column_stack(models))
            trained[name] = Trained(candidate, solver.indefinite, solver.converged)
        return trained

    def sensitivities(self, checks: CheckSums) -> tuple[Sensitivity, dict[str, Sensitivity]]:
        wanted = {}
        for name, position in self.positions.items():
            scores = checks.candidates[name].replicates
            lanes = interval_lanes(self.exchanges, self.pooled, self._sums[name], scores)
            for kind, own in lanes.items():
                wanted[f"{position}-{kind}"] = replace(own, weighting=Weighting(position))
        found, converged = self.exchanges.solve(self._stage("errors"), wanted)

        logged = self.logged
        assert logged.score_basis is not None
        assert logged.solved is not None
        candidates = {}
        for name, position in self.positions.items():
            basis = basis_of_sets(found, f"{position}-")
            misses = self._residuals[name] @ basis
            solved = Solved(logged.solved.sets, misses, found[f"{position}-replicates"])
            candidates[name] = Sensitivity(basis, solved, converged)
        return Sensitivity(logged.score_basis, logged.solved), candidates

    def _fold_solver(self, sums: TDSums) -> WideSolver:
        system = sums.wide_system(self.pooled.setup, self.pooled.ridge)
        return WideSolver([system], [sums.b], efforts.for_comparison(self.exchanges.workload))

    def _stage(self, name: str) -> str:
        return f"candidates-{min(self.positions.values())}-{name}"


def _diverged(name: str) -> DivergenceError:
    return DivergenceError(
        f"TD is unstable for the policy '{name}', so its values are not determined: under it, "
        "some episodes may never end. Use a smaller gamma, a --horizon or a --ridge."
    )
