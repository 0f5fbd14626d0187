"""How agents differ: each has its place in an even spread, which scales what is varied."""

from collections.abc import Callable, Sequence

import numpy as np

from hftd.errors import InputError
from hftd.types import Floats

WIDEST_VARIATION = 0.3
# An effect is looked for at no less than this heterogeneity, where rounding cannot hide it.
LEAST_TRIED = 0.1
TRIAL_STEPS = 10_000


def even_spread(agents: int) -> Floats:
    """Each agent's place, from −1 to 1."""
    return np.linspace(-1, 1, agents) if agents > 1 else np.zeros(1)


def factors(agents: int, heterogeneity: float) -> list[float]:
    """What each agent's varied numbers are multiplied by."""
    return [1 + WIDEST_VARIATION * heterogeneity * float(place) for place in even_spread(agents)]


def require_effects(
    vary: Sequence[str], heterogeneity: float, behave_alike: Callable[[str, float, float], bool]
) -> None:
    """`behave_alike` tries one name at two factors."""
    low, high = factors(2, max(heterogeneity, LEAST_TRIED))
    for name in vary:
        if behave_alike(name, low, high):
            raise InputError(
                f"Varying '{name}' has no effect: at {low:.3g} and at {high:.3g} times its value, "
                "this policy gets the same states and rewards. Vary something else, or give each "
                "agent its own 'options'."
            )
