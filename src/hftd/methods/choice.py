"""The names of methods that only fits have, and the algorithm of a fit's rounds."""

from hftd.errors import InputError
from hftd.methods.algorithm import Algorithm
from hftd.methods.catalogue import algorithm_named
from hftd.methods.hftd_cv import HFTD_CV

AUTO = "auto"
WIDE = "hftd-wide"
IN_ROUNDS = HFTD_CV.name


def algorithm_of_rounds(method: str) -> Algorithm:
    for_fits = (AUTO, WIDE)
    algorithm = algorithm_named(IN_ROUNDS if method in for_fits else method, also_valid=for_fits)
    if not algorithm.standard:
        raise InputError(
            f"{method} has functions of its own, and runs in simulations only. For a fit, use "
            f"{AUTO}, {IN_ROUNDS}, or a Method of a divisor and a correction."
        )
    return algorithm


def needs_a_ridge(method: str) -> bool:
    return method == WIDE
