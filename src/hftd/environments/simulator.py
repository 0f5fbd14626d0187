"""`Simulator`: an environment of the user's own, as three functions that are compiled."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

from hftd import limits
from hftd.errors import InputError, suggestion
from hftd.user_files import defined_at, file_of

FUNCTIONS = ("reset", "step", "features")


@dataclass(frozen=True, eq=False)
class Simulator:
    """An environment with its policy, which Numba compiles into the training loop.

    A `state` is an array of floats. The functions may return a number, a tuple or an array for
    one. `random` has `random()`, `uniform(low, high)`, `normal(loc, scale)` and `integers(high)`.

    Attributes:
        name: What configurations call it, once it is registered.
        reset: `reset(parameters, random)` returns an episode's first state.
        step: `step(state, parameters, random)` acts by the policy, and returns the next state,
            the reward, and whether that state is terminal.
        features: `features(state)` returns φ, always equally many numbers.
        size: For sparse features, their number. `features` then returns the indices, from 0, of
            those that are 1.
        parameters: Numbers by name, which agents may differ in. The functions read them as
            attributes of their `parameters`.
        time_limit: After so many steps, an episode is cut off, and its last step keeps γ.

    Examples:
        >>> def reset(parameters, random):
        ...     return 2
        >>> def step(state, parameters, random):
        ...     place = state[0] + (1 if random.random() < parameters.right else -1)
        ...     return place, 1.0 if place == 5 else 0.0, place < 0 or place == 5
        >>> def features(state):
        ...     return state[0]
        >>> walk = hftd.Simulator("walk", reset, step, features, size=5, parameters={"right": 0.5})
        >>> hftd.register_simulator(walk)
        >>> environment = {"kind": "simulator", "simulator": "walk", "gamma": 1.0}
        >>> round(hftd.run({"environment": environment}).start_value, 1)
        0.5
    """

    name: str
    reset: Callable[..., Any]
    step: Callable[..., Any]
    features: Callable[..., Any]
    _: KW_ONLY
    size: int | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    time_limit: int = limits.EPISODE_STEPS

    def __post_init__(self) -> None:
        for name in FUNCTIONS:
            if not callable(function := getattr(self, name)):
                raise InputError(f"{name} must be a function, not {function!r}.")
        for name, count in (("size", self.size), ("time_limit", self.time_limit)):
            is_count = isinstance(count, Real) and count >= 1 and count % 1 == 0
            if not is_count and (name, count) != ("size", None):
                raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")
        limits.check("features", self.size or 0, limits.FEATURES, "Use fewer.")
        for name, value in self.parameters.items():
            if not (str(name).isidentifier() and isinstance(value, Real)):
                raise InputError(f"parameters must be numbers by name, unlike {name!r}: {value!r}.")


_registered: dict[str, Simulator] = {}


def register_simulator(simulator: Simulator) -> None:
    """Make a simulator available by its name in this process, as `environment.simulator`.

    Args:
        simulator: The simulator. It replaces an earlier one of that name.

    Examples:
        >>> def coin(state, parameters, random):
        ...     return state, random.integers(2), True
        >>> hftd.register_simulator(hftd.Simulator("coin", lambda p, r: 0, coin, lambda s: 1))
        >>> environment = {"kind": "simulator", "simulator": "coin"}
        >>> round(hftd.run({"environment": environment}).target_start_value, 2)
        0.5
    """
    if not isinstance(simulator, Simulator):
        raise InputError(f"register_simulator takes an hftd.Simulator, not {simulator!r}.")
    _registered[simulator.name] = simulator


def simulator_named(reference: str) -> Simulator:
    """A registered one, or the one that `file.py:name` defines."""
    if file_of(reference) is not None:
        if not isinstance(defined := defined_at(reference), Simulator):
            raise InputError(f"{reference} is a {type(defined).__name__}, not an hftd.Simulator.")
        return defined
    if reference not in _registered:
        nearest = f" {suggestion(reference, _registered)}" if _registered else ""
        raise InputError(
            f"Unknown simulator '{reference[:60]}'. Give 'file.py:name', or a name after "
            f"hftd.register_simulator(simulator).{nearest}"
        )
    return _registered[reference]
