"""The methods by name, and users' own combinations of their parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hftd.errors import InputError, suggestion
from hftd.methods.algorithm import Algorithm, Correction, Divisor, one
from hftd.methods.baselines import CENTRAL, LOCAL, LSTD
from hftd.methods.fedhsa import FEDHSA, FIRST_SAMPLE
from hftd.methods.fedtd import FEDTD
from hftd.methods.hftd import HFTD, steps_this_round
from hftd.methods.hftd_cv import HFTD_CV, TRACKING, running_mean_steps
from hftd.methods.scafflsa import SCAFFLSA, TRACKING_PER_STEP

BUILT_IN = (HFTD_CV, HFTD, FEDTD, SCAFFLSA, FEDHSA, LSTD, LOCAL, CENTRAL)
DIVISORS: dict[str, Divisor] = {
    "one": one,
    "steps": steps_this_round,
    "mean-steps": running_mean_steps,
}
CORRECTIONS: dict[str, Correction | None] = {
    "none": None,
    "tracking": TRACKING,
    "tracking-per-step": TRACKING_PER_STEP,
    "first-sample": FIRST_SAMPLE,
}

_algorithms = {algorithm.name: algorithm for algorithm in BUILT_IN}


@dataclass(frozen=True)
class Method:
    """A federated TD method, put together from the parts of the built-in ones.

    Attributes:
        name: What configurations and fits call it, once it is registered.
        divisor: What an agent divides its update by: `one`, this round's `steps`, or its
            `mean-steps` over the rounds so far.
        correction: How an agent counters the drift towards its own solution: `none`, `tracking`
            as in hftd-cv, `tracking-per-step` as in scafflsa, or `first-sample` as in fedhsa.
        server_rate: A positive factor on the server's move.

    Examples:
        >>> hftd.Method("hftd-half", divisor="steps", server_rate=0.5).correction
        'none'
    """

    name: str
    divisor: Literal["one", "steps", "mean-steps"] = "one"
    correction: Literal["none", "tracking", "tracking-per-step", "first-sample"] = "none"
    server_rate: float = 1.0

    def __post_init__(self) -> None:
        for value, known in ((self.divisor, DIVISORS), (self.correction, CORRECTIONS)):
            if value not in known:
                raise InputError(f"'{value}' is not a rule. {suggestion(value, known)}")
        if not self.server_rate > 0:
            raise InputError("server_rate must be positive.")


def register_method(method: Method) -> None:
    """Make a method available by its name in this process.

    Args:
        method: The method. Registering the same one again does nothing.

    Examples:
        >>> hftd.register_method(hftd.Method("hftd-half", divisor="steps", server_rate=0.5))
        >>> hftd.run(overrides={"training.method": "hftd-half"}).updates
        100000
    """
    divisor = DIVISORS[method.divisor]
    correction = CORRECTIONS[method.correction]
    register_algorithm(Algorithm(method.name, divisor, correction, method.server_rate))


def register_algorithm(algorithm: Algorithm) -> None:
    if _algorithms.setdefault(algorithm.name, algorithm) != algorithm:
        raise InputError(f"Another method is already called '{algorithm.name}'.")


def algorithm_named(name: str, also_valid: Sequence[str] = ()) -> Algorithm:
    """`also_valid` are the caller's own names, which an error may suggest."""
    if name not in _algorithms:
        known = [*also_valid, *_algorithms]
        raise InputError(f"Unknown method '{name}'. {suggestion(name, known)}")
    return _algorithms[name]
