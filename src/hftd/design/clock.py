"""`Clock`: how values depend on the time since the start, when there is a horizon.

The intercept gives way to a level at each knot, with straight lines between the knots. Every
other feature also enters times u, u² and u³, where u is the share of the horizon that has passed.
The first features stay those without a clock, so that they describe an episode's start.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hftd.td.features import Features
from hftd.types import Floats, Ints
from hftd.types.result import Result

HIGHEST_POWER = 3


class Clock(Result):
    """`static` is always the number of features without the clock, the intercept among them.

    Attributes:
        horizon: From this time on, every value is 0.
        knots: The times that have a level of their own, from 0.
        fades: Whether the level falls to 0 at the horizon. Otherwise it stays at the last knot's.
        column: The column that held the time in the logs, if there may be one.
        origin: What that column held at an episode's start; None if it held no such time.
    """

    horizon: float
    knots: list[float]
    fades: bool
    column: str | None = None
    origin: float | None = None

    @property
    def degree(self) -> int:
        return min(HIGHEST_POWER, len(self.knots) - 1)

    def size(self, static: int) -> int:
        return len(self.knots) + (self.degree + 1) * (static - 1)

    def non_zeros(self, static_non_zeros: int) -> int:
        return 2 + (self.degree + 1) * (static_non_zeros - 1)

    def levels(self, static: int) -> Ints:
        """The feature of each knot."""
        return np.append(0, static + np.arange(len(self.knots) - 1))

    def times_power(self, power: int, static: int) -> Ints:
        """The features that are the static ones, apart from the intercept, times this power."""
        first = len(self.knots) + power * (static - 1) if power else 1
        return first + np.arange(static - 1)

    def spread(self, static: NDArray[Any]) -> NDArray[Any]:
        """A property of each static feature, for all features. Levels get the intercept's."""
        levels = np.repeat(static[:1], len(self.knots) - 1)
        return np.concatenate([static, levels, *[static[1:]] * self.degree])

    def names(self, static_names: list[str]) -> list[str]:
        names = [*static_names, *(f"time={knot:g}" for knot in self.knots[1:])]
        for power in range(1, self.degree + 1):
            names += [f"{name}:time^{power}" for name in static_names[1:]]
        return names

    def applied(self, static: Features, time: Floats) -> Features:
        """`static` is sparse, with the intercept in its first slot."""
        assert static.columns is not None
        knots = [*self.knots, self.horizon] if self.fades else self.knots
        position = np.interp(time, knots, np.arange(len(knots)))
        last = len(self.knots) - 1
        left = np.minimum(position.astype(np.int64), last)
        levels = self.levels(static.size)
        values = [1 - (position - left), np.where(left < last, position - left, 0.0)]
        places = [levels[left], levels[np.minimum(left + 1, last)]]
        passed = time[:, None] / self.horizon
        for power in range(self.degree + 1):
            values.append(static.values[:, 1:] * passed**power)
            places.append(self.times_power(power, static.size)[static.columns[:, 1:] - 1])
        table = np.column_stack(values)
        table[time >= self.horizon] = 0.0
        return Features(table, np.column_stack(places).astype(np.int32), self.size(static.size))
