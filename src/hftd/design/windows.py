"""`Windows`: a model of the reward in the next so many units of time, from any moment.

Every feature has a coefficient for each of some even lengths of that window, with straight lines
between them and down to 0. The first features are those of the longest, which is the horizon.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hftd.td.features import Features
from hftd.types import Floats
from hftd.types.result import Result


class Windows(Result):
    """It stands where a `Clock` would. `static` is always the number of features of one window.

    Attributes:
        horizon: The length of the longest window.
        count: How many lengths there are.
    """

    horizon: float
    count: int

    @property
    def spacing(self) -> float:
        return self.horizon / self.count

    @property
    def lengths(self) -> Floats:
        return self.spacing * np.arange(self.count, 0, -1)

    def size(self, static: int) -> int:
        return self.count * static

    def non_zeros(self, static_non_zeros: int) -> int:
        return 2 * static_non_zeros

    def spread(self, static: NDArray[Any]) -> NDArray[Any]:
        """A property of each static feature, for all features."""
        return np.tile(static, self.count)

    def names(self, static_names: list[str]) -> list[str]:
        shorter = (f"{name}:horizon={h:g}" for h in self.lengths[1:] for name in static_names)
        return [*static_names, *shorter]

    def applied(self, static: Features, time: Floats) -> Features:
        """`static` is sparse. Each row's window is shorter than the horizon by its `time`."""
        assert static.columns is not None
        if not time.any():
            return Features(static.values, static.columns, self.size(static.size))
        position = time[:, None] / self.spacing
        values = []
        places = []
        for window in (np.floor(position), np.floor(position) + 1):
            values.append(static.values * (1 - abs(position - window)) * (window < self.count))
            places.append(static.columns + np.minimum(window, self.count - 1) * static.size)
        return Features(
            np.hstack(values), np.hstack(places).astype(np.int32), self.size(static.size)
        )
