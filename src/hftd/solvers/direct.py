"""The solver that has the pooled matrices, and solves them at once: LSTD."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hftd.methods.catalogue import LSTD
from hftd.site.policies.ratios import FOLDS
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Solution, Solve, Solver
from hftd.td.features import to_array
from hftd.td.linear_system import NEARLY_ZERO
from hftd.td.stable_factors import CLEAR_RATE
from hftd.types import Floats

# A level whose episodes never end gets the sum of their TD errors, divided by the ridge.
SMALL_RIDGE = 1.0
# Half of the episodes may lack a level, or leave a number constant. These count in rows.
FOLD_RIDGE_ON_LEVELS = 1.0
FOLD_RIDGE_ON_ALL = 1e-6
# Times the size of the logged policy's values.
WILD_FOLD_MODEL = 10
DIVERGED_MODEL = 1000


class DirectSolver(Solver):
    """It needs no exchange."""

    method = LSTD.name

    def solve(self, stage: str, wanted: Mapping[str, Solve]) -> dict[str, Solution]:
        solutions = {name: _models(solve) for name, solve in wanted.items() if solve.is_for_models}
        by_matrix: dict[tuple[Equations, bool], dict[str, Solve]] = {}
        for name, solve in wanted.items():
            if name not in solutions:
                by_matrix.setdefault((solve.equations[0], solve.transposed), {})[name] = solve
        for (equations, transposed), solves in by_matrix.items():
            solutions |= _in_one_product(equations, transposed, solves)
        return solutions

    def inverse(self, equations: Equations) -> Floats:
        return equations.system.solve(np.eye(equations.design.size)) / equations.sums.weight


def _in_one_product(
    equations: Equations, transposed: bool, solves: Mapping[str, Solve]
) -> dict[str, Solution]:
    right_sides = [right.to_array() for solve in solves.values() for right in solve.right_sides]
    multiply = equations.system.solve_transposed if transposed else equations.system.solve
    columns = multiply(np.column_stack(right_sides)) / equations.sums.weight
    ends = np.cumsum([len(solve.right_sides) for solve in solves.values()])
    return dict(zip(solves, map(Solution, np.hsplit(columns, ends[:-1])), strict=True))


def _models(solve: Solve) -> Solution:
    first = solve.equations[0]
    if first.problem.fold is not None:
        return _fold_model(first)
    if first.problem.policy is not None:
        return _candidate_model(first)
    # Copies are solved, so that the matrices of many ridges are not all kept.
    others = (replace(equations) for equations in solve.equations[1:])
    columns = np.column_stack([first.system.solution, *(each.system.solution for each in others)])
    return Solution(columns, unstable=only_the_ridge_bounds_values(first))


def only_the_ridge_bounds_values(equations: Equations) -> bool:
    design = equations.design
    ridges = equations.problem.ridge * np.where(design.penalized, design.ridges, 1.0)
    # Knots overlap, so the diagonal says nothing of theirs.
    is_found = design.found_features
    is_small = (ridges > 0) & (ridges < SMALL_RIDGE) & ~is_found
    return bool((equations.system.never_ending & design.kept & is_small).any())


def _candidate_model(equations: Equations) -> Solution:
    system = equations.system
    assert equations.parent is not None
    is_huge = not _size(equations) <= DIVERGED_MODEL * _size(equations.parent)
    return Solution(
        columns=system.solution[:, None],
        unstable=system.least_rate < -NEARLY_ZERO,
        diverged=system.is_singular or (is_huge and system.least_rate < CLEAR_RATE),
    )


def _fold_model(equations: Equations) -> Solution:
    """Any model keeps the doubly robust estimate unbiased. A good one makes it less noisy."""
    design = equations.design
    sums = equations.sums
    used = np.flatnonzero(design.kept | design.penalized)
    own_ridges = equations.problem.ridge * design.ridges
    on_levels = np.maximum(FOLD_RIDGE_ON_LEVELS * design.penalized, own_ridges / FOLDS)
    ridges = (on_levels + FOLD_RIDGE_ON_ALL) * sums.weight / sums.transitions
    A = (to_array(sums.A) + np.diag(ridges))[np.ix_(used, used)]
    model = np.zeros(design.size)
    model[used] = np.linalg.solve(A, sums.b[used])
    candidate = equations.parent
    assert candidate is not None
    assert candidate.parent is not None
    largest = WILD_FOLD_MODEL * max(_size(candidate), _size(candidate.parent))
    return Solution(model[:, None], diverged=not candidate.system.value_norm(model) <= largest)


def _size(equations: Equations) -> float:
    """Return the root mean square of the solution's values, over the logged rows."""
    return equations.system.value_norm(equations.system.solution)
