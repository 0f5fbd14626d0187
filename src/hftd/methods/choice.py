"""Which method a fit on logs uses. Two of the names are for fits alone, and have no `Algorithm`."""

from hftd import limits
from hftd.errors import InputError
from hftd.methods.algorithm import Algorithm
from hftd.methods.baselines import LSTD
from hftd.methods.catalogue import algorithm_named
from hftd.methods.hftd_cv import HFTD_CV

AUTO = "auto"
WIDE = "hftd-wide"
IN_ROUNDS = HFTD_CV.name
# Above this, products cost less than the matrices, which also grow too large to send.
MOST_NARROW_FEATURES = 1_000


def is_wide(method: str) -> bool:
    return method == WIDE


def was_the_default(method: str) -> bool:
    """Checkpoints leave this method out of their fingerprints."""
    return method == IN_ROUNDS


def algorithm_of_rounds(method: str) -> Algorithm:
    for_fits = (AUTO, WIDE)
    algorithm = algorithm_named(IN_ROUNDS if method in for_fits else method, also_valid=for_fits)
    if not algorithm.standard:
        raise InputError(
            f"{method} has functions of its own, and runs in simulations only. For a fit, use "
            f"{AUTO}, {IN_ROUNDS}, or a Method of a divisor and a correction."
        )
    return algorithm


def chosen_method(method: str, features: int, has_ridge: bool, wants_local_steps: bool) -> str:
    """The method that is named, or the one that `auto` stands for."""
    if method == AUTO and has_ridge and features > MOST_NARROW_FEATURES:
        return WIDE
    if method == AUTO:
        return IN_ROUNDS if wants_local_steps else LSTD.name
    if method != WIDE:
        remedy = f"That is the limit of --method {method}. Use --method {AUTO}."
        limits.check("features", features, limits.SOLVED_FEATURES, remedy)
    return method


def most_exact(method: str) -> str:
    """For a model of the width that this method is for."""
    return method if is_wide(method) else LSTD.name


def solves_at_once(method: str) -> bool:
    return algorithm_of_rounds(method).solves
