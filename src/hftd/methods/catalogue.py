"""Methods as data: a choice of divisor and correction for the rules in `rules`."""

from dataclasses import dataclass
from typing import Literal

from hftd.core.errors import InputError, suggestion
from hftd.methods import rules

DIVISORS = {"one": rules.BY_ONE, "steps": rules.BY_STEPS, "mean-steps": rules.BY_MEAN_STEPS}
CORRECTIONS = {
    "none": rules.UNCORRECTED,
    "tracking": rules.TRACKING,
    "tracking-per-step": rules.TRACKING_PER_STEP,
    "first-sample": rules.FIRST_SAMPLE,
}


@dataclass(frozen=True)
class Method:
    """A federated TD method.

    `divisor` is what an agent divides its update by, and `correction` how it counters the drift
    towards its own solution. The server's move is multiplied by `server_rate`.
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


# The last three are baselines: they differ in who learns from what, not in the rules.
_METHODS = {
    method.name: method
    for method in (
        Method("hftd", "steps"),
        Method("hftd-cv", "mean-steps", "tracking"),
        Method("fedtd"),
        Method("scafflsa", "one", "tracking-per-step"),
        Method("fedhsa", "one", "first-sample"),
        Method("lstd"),
        Method("local"),
        Method("central"),
    )
}


def register_method(method: Method) -> None:
    """Make a method available by its name in this process."""
    if _METHODS.setdefault(method.name, method) != method:
        raise InputError(f"Another method is already called '{method.name}'.")


def method_named(name: str) -> Method:
    if name not in _METHODS:
        raise InputError(f"Unknown method '{name}'. {suggestion(name, _METHODS)}")
    return _METHODS[name]


def numbers_sent(method: Method, features: int, rounds: int) -> int:
    """How many numbers one agent sends and receives in so many rounds."""
    if method.name in ("local", "central"):
        return 0
    if method.name == "lstd":
        return features**2 + 2 * features
    exchanges = 2 if method.correction == "first-sample" else 1
    step_count = method.divisor != "one"
    return rounds * (2 * features * exchanges + step_count)
