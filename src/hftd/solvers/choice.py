"""Which solver a fit uses. It is chosen here, once, from the method and the model's width."""

from hftd import limits
from hftd.design.design import Design
from hftd.errors import InputError
from hftd.methods import catalogue
from hftd.options.fit import TRAINING_OPTIONS, FitOptions
from hftd.solvers.direct import DirectSolver
from hftd.solvers.krylov import KrylovSolver
from hftd.solvers.rounds.solver import RoundsSolver
from hftd.solvers.solver import SOLVERS, Solver

# Above this, products cost less than the matrices, which also grow too large to send.
MOST_NARROW_FEATURES = 1_000


def check_method(options: FitOptions) -> None:
    """Refuse a method that is neither a solver's nor one that sites can train by.

    An evaluation also refuses each option that it would not honour.
    """
    if options.method not in SOLVERS and not options.algorithm.federated:
        raise InputError(
            f"'{options.method}' is a baseline for simulations. On logs, lstd gives the pooled "
            "solution, and --holdout compares it with each site's own."
        )
    if options.policies:
        _check_evaluation(options)


def _check_evaluation(options: FitOptions) -> None:
    given = options.changes()
    reasons = {
        "holdout": "uses all episodes, and holds some out by itself where it has to",
        "personalize": "compares shared models",
        "step_size": "takes no steps of one size",
    }
    if not options.has_ridge or SOLVERS.get(options.method) is DirectSolver:
        reasons |= dict.fromkeys(
            ["rounds", "tolerance", "local_steps"], "solves its models at once"
        )
    for key, reason in reasons.items():
        if key in given:
            raise InputError(
                f"An evaluation {reason}, so it has no use for {options.flag(key)}. Leave it out."
            )
    if options.method not in (catalogue.AUTO, *SOLVERS):
        raise InputError(
            f"A difference between policies needs exact models, which --method {options.method} "
            f"does not give. Leave it out, or use {' or '.join(sorted(SOLVERS))}."
        )


def _asks_for_products(options: FitOptions) -> bool:
    """An evaluation can honour options of training only by training as a wide fit does."""
    trains = bool(options.changes().keys() & set(TRAINING_OPTIONS))
    if options.method == catalogue.AUTO:
        return bool(options.policies and options.has_ridge and trains)
    return SOLVERS.get(options.method) is KrylovSolver


def may_need_counts(options: FitOptions, design: Design) -> bool:
    """Tell whether the solver may choose a block, for which it needs each feature's rows."""
    is_narrow = design.size <= MOST_NARROW_FEATURES
    return not is_narrow or _asks_for_products(options)


def choose_solver(options: FitOptions, design: Design, has_time_budget: bool) -> type[Solver]:
    """Return the solver that the method names, or that `auto` stands for."""
    is_auto = options.method == catalogue.AUTO
    is_wide = design.has_ridge and design.size > MOST_NARROW_FEATURES
    named = SOLVERS.get(options.method)
    if _asks_for_products(options) or (is_auto and is_wide):
        return KrylovSolver
    if not is_auto:
        remedy = f"That is the limit of --method {options.method}. Use --method {catalogue.AUTO}."
        limits.check("features", design.size, limits.SOLVED_FEATURES, remedy)
    return named or (
        RoundsSolver if may_train_in_rounds(options, has_time_budget) else DirectSolver
    )


def may_train_in_rounds(options: FitOptions, has_time_budget: bool) -> bool:
    """Tell whether a narrow model is trained in rounds of local steps."""
    is_auto = options.method == catalogue.AUTO
    wants_rounds = not is_auto or has_time_budget or options.shapes_local_steps
    # The difference between two policies needs both models as exact as they can be.
    is_exact = options.policies or options.has_windows
    return wants_rounds and options.method not in SOLVERS and not is_exact
