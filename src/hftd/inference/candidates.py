"""The candidate policies' models, with all that their standard errors need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.errors import DivergenceError, InputError
from hftd.inference.estimate import EpisodeSet, SetKey
from hftd.inference.fitted import FittedModel, episode_sets
from hftd.inference.pooling import Pooled
from hftd.inference.sensitivity import ResampledSensitivity, Resampling
from hftd.inference.small_cells.steps import count_steps, with_counted_steps
from hftd.site.policies.ratios import FOLDS, SMALLEST_WEIGHT
from hftd.site.policies.weighing import Support, Weigh, WeightedSums
from hftd.site.problem import Accuracy
from hftd.site.resampling import Resample
from hftd.site.scores import ValueModel
from hftd.site.setup import model_key
from hftd.site.statistics import DOUBLY_ROBUST, IMPORTANCE_SAMPLING, Statistic
from hftd.site.step_sums import Outcomes
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Solution, Solve
from hftd.types import Bools, Floats


@dataclass(frozen=True)
class ResampledModel(FittedModel):
    """A model with replicates. All policies' have the same signs, so they can be compared."""

    sensitivity: ResampledSensitivity

    def shrinkage(self, ridges: Floats) -> Floats:
        """Return what these ridges add to the start value of each set in the basis."""
        return -(ridges * self.model.theta) @ self.sensitivity.basis


@dataclass(frozen=True)
class CandidateModel(ResampledModel):
    """A candidate's model. The rows of `unseen` features never show an action that it takes."""

    name: str
    support: Support
    unseen: Bools


@dataclass(frozen=True)
class PolicyModels:
    """The models of some candidates, and the sets of episodes with the sums of their checks."""

    logged: ResampledModel
    candidates: list[CandidateModel]
    sets: dict[SetKey, EpisodeSet]


def fit_candidates(
    pooled: Pooled, logged: FittedModel, positions: Mapping[str, int]
) -> PolicyModels:
    """Solve for the candidates at these positions, by name. They share their exchanges."""
    pooled.sites.announce(pooled.setup)
    problems = {name: replace(pooled.problem, policy=place) for name, place in positions.items()}
    checks = _checks(positions.values())
    answers = pooled.sites.ask(
        Weigh(problems), *count_steps(pooled.setup, pooled.description, checks)
    )
    sums = answers.total(Weigh)
    equations = {}
    for name, problem in problems.items():
        _require_support(name, sums[name].support)
        equations[name] = Equations(problem, sums[name].whole, pooled.setup, pooled.equations)

    stage = f"candidates-{min(positions.values())}"
    solved = _solve_models(pooled, f"{stage}-models", equations, sums)
    models = [model for model, _ in solved.values()]
    to_resample = [(equations[name], *solved[name]) for name in positions]
    if not isinstance(logged.sensitivity, ResampledSensitivity):
        to_resample.append((pooled.equations, logged.model, logged.solution))

    outcomes = Outcomes(
        [logged.model, *models], checks, pooled.description.needs_sums_by_step(pooled.options)
    )
    if (counted := with_counted_steps(pooled.setup, answers)) is not pooled.setup:
        pooled.sites.announce(counted)
    answers = pooled.sites.ask(outcomes, Resample([model for _, model, _ in to_resample]))
    sets = episode_sets(pooled, answers.total(Outcomes))

    signed_scores = answers.total(Resample)
    resamplings = [
        Resampling(
            each, list(sets.values()), signed_scores[model_key(model.policy)], f"{model.policy}-"
        )
        for each, model, _ in to_resample
    ]
    solves = {name: solve for each in resamplings for name, solve in each.solves.items()}
    solutions = pooled.solver.solve(f"{stage}-errors", solves)
    sensitivities = {
        model.policy: resampling.sensitivity(solutions, solution.residual)
        for resampling, (_, model, solution) in zip(resamplings, to_resample, strict=True)
    }

    of_logged = sensitivities.get(None, logged.sensitivity)
    assert isinstance(of_logged, ResampledSensitivity)
    candidates = [
        CandidateModel(
            model=model,
            solution=solution,
            sensitivity=sensitivities[model.policy],
            name=name,
            support=sums[name].support,
            unseen=equations[name].sums.squares <= 2 * SMALLEST_WEIGHT * pooled.moments.td.squares,
        )
        for name, (model, solution) in solved.items()
    ]
    return PolicyModels(ResampledModel(logged.model, logged.solution, of_logged), candidates, sets)


def _solve_models(
    pooled: Pooled, stage: str, equations: Mapping[str, Equations], sums: Mapping[str, WeightedSums]
) -> dict[str, tuple[ValueModel, Solution]]:
    """Solve for each candidate's model from all episodes, and for that from each fold."""
    solves = {}
    for name, whole in equations.items():
        solves[_solve_name(whole, None)] = Solve.models([whole])
        for fold in range(FOLDS):
            problem = replace(whole.problem, fold=fold)
            of_fold = Equations(problem, sums[name].of_fold(fold), pooled.setup, whole)
            solves[_solve_name(whole, fold)] = Solve.models([of_fold], Accuracy.COMPARISON)
    solutions = pooled.solver.solve(stage, solves)

    solved = {}
    for name, whole in equations.items():
        solution = solutions[_solve_name(whole, None)]
        if solution.diverged:
            raise DivergenceError(
                f"TD is unstable for the policy '{name}', so its values are not determined: under "
                "it, some episodes may never end. Use a smaller gamma, a --horizon or a --ridge."
            )
        folds = [solutions[_solve_name(whole, fold)] for fold in range(FOLDS)]
        # Without a model, the doubly robust estimate is noisier, but still unbiased.
        columns = [np.where(fold.diverged, 0.0, fold.theta) for fold in folds]
        solved[name] = (
            ValueModel(whole.problem, solution.theta, np.column_stack(columns)),
            solution,
        )
    return solved


def _solve_name(candidate: Equations, fold: int | None) -> str:
    return f"{candidate.problem.policy}-{fold}"


def _checks(positions: Iterable[int]) -> list[Statistic]:
    kinds = (DOUBLY_ROBUST, IMPORTANCE_SAMPLING)
    of_candidates = (Statistic(kind, position) for position in positions for kind in kinds)
    return [Statistic(DOUBLY_ROBUST), *of_candidates]


def _require_support(name: str, support: Support) -> None:
    if not support.ratios.any():
        raise InputError(
            f"The policy '{name}' has no support: in no row would it take the action that was "
            "taken, so the logs cannot tell what it does. Check its rule, or leave it out."
        )
