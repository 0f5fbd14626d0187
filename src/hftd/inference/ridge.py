"""`--ridge auto`: the ridge whose model best predicts the returns of episodes that it never saw."""

from dataclasses import replace

import numpy as np

from hftd.errors import InputError
from hftd.site.calibration import Validate
from hftd.site.moments import TDSums
from hftd.site.problem import Accuracy
from hftd.site.setup import Setup
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Solve, Solver
from hftd.types import Floats

TRIED_RIDGES = np.geomspace(1e6, 0.1, 8)
SMALLEST_FACTOR = 0.01


def choose_ridge(solver: Solver, tuning: Equations) -> float:
    """Return the best ridge. `tuning` is of the episodes that are neither held out nor set aside.

    After the ridges that are cheap to solve for, each is tried only while the errors still fall.
    """
    if not tuning.sums.weight:
        raise _too_few_episodes()
    models = _models(solver, tuning, solver.cheap_ridges(TRIED_RIDGES))
    while True:
        errors = solver.coordinator.sites.total(Validate(models))
        if not errors.rows:
            raise _too_few_episodes()
        tried = models.shape[1]
        if tried == len(TRIED_RIDGES) or np.argmin(errors.squares) < tried - 1:
            return _lowest_point(errors.squares)
        models = np.hstack([models, _models(solver, tuning, TRIED_RIDGES[tried : tried + 1])])


def ridge_for_found_terms(sums: TDSums, setup: Setup) -> float:
    """Return the factor on the ridges of `--auto`, which were chosen for a regression on C.

    TD's A is smaller than that where values rest on later ones, and would feel them more.
    """
    penalized = setup.chosen_design.penalized[setup.in_block]
    squares = sums.squares[setup.in_block] @ penalized
    factor = sums.A.diagonal() @ penalized / squares if squares else 1.0
    return float(f"{np.clip(factor, SMALLEST_FACTOR, 1.0):.2g}")


def _models(solver: Solver, tuning: Equations, ridges: Floats) -> Floats:
    """Return a column for each ridge."""
    problems = [replace(tuning.problem, ridge=ridge) for ridge in ridges.tolist()]
    solve = Solve.models([replace(tuning, problem=each) for each in problems], Accuracy.COMPARISON)
    return solver.solve(f"tuning-{ridges[0]:.0e}", {"models": solve})["models"].columns


def _too_few_episodes() -> InputError:
    return InputError(
        "There are too few episodes for --ridge auto, which sets some aside. "
        "Give a number, such as --ridge 10."
    )


def _lowest_point(errors: Floats) -> float:
    """Return the lowest point of the parabola through the best ridge and its neighbours."""
    best = int(np.argmin(errors))
    if best in (0, len(errors) - 1):
        return float(f"{TRIED_RIDGES[best]:.2g}")
    below, lowest, above = errors[best - 1 : best + 2]
    shift = (below - above) / (below - 2 * lowest + above) / 2
    ridge = TRIED_RIDGES[best] * (TRIED_RIDGES[1] / TRIED_RIDGES[0]) ** shift
    return float(f"{ridge:.2g}")
