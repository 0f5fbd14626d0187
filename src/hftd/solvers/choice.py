"""Which solver a fit uses. It is chosen here, once, from the method and the model's width."""

from hftd import limits
from hftd.design.design import Design
from hftd.errors import InputError
from hftd.methods import catalogue
from hftd.options.fit import FitOptions
from hftd.solvers.direct import DirectSolver
from hftd.solvers.krylov import KrylovSolver
from hftd.solvers.rounds.solver import RoundsSolver
from hftd.solvers.solver import SOLVERS, Solver

# Above this, products cost less than the matrices, which also grow too large to send.
MOST_NARROW_FEATURES = 1_000


def check_method(options: FitOptions) -> None:
    """Refuse a method that is neither a solver's nor one that sites can train by."""
    if options.method not in SOLVERS and not options.algorithm.federated:
        raise InputError(
            f"'{options.method}' is a baseline for simulations. On logs, lstd gives the pooled "
            "solution, and --holdout compares it with each site's own."
        )


def may_need_counts(options: FitOptions, design: Design) -> bool:
    """Tell whether the solver may choose a block, for which it needs each feature's rows."""
    is_narrow = design.size <= MOST_NARROW_FEATURES
    return not is_narrow or SOLVERS.get(options.method) is KrylovSolver


def choose_solver(options: FitOptions, design: Design, has_time_budget: bool) -> type[Solver]:
    """Return the solver that the method names, or that `auto` stands for."""
    is_auto = options.method == catalogue.AUTO
    is_wide = design.has_ridge and design.size > MOST_NARROW_FEATURES
    named = SOLVERS.get(options.method)
    if named is KrylovSolver or (is_auto and is_wide):
        return KrylovSolver
    if not is_auto:
        remedy = f"That is the limit of --method {options.method}. Use --method {catalogue.AUTO}."
        limits.check("features", design.size, limits.SOLVED_FEATURES, remedy)
    wants_rounds = not is_auto or has_time_budget or options.shapes_local_steps
    # The difference between two policies needs both models as exact as they can be.
    return named or (RoundsSolver if wants_rounds and not options.policies else DirectSolver)
