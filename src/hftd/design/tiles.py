"""`TileCode`: a tile code that has been fitted to the pooled columns."""

from collections.abc import Mapping

import numpy as np

from hftd.design.options import Tiles
from hftd.td.features import tile_columns
from hftd.types import Floats, Ints

MOST_QUANTILES = 1000


def quantiles_for(tiles: Tiles) -> int:
    """Return into how many parts an axis is cut, so that each tiling has edges of its own."""
    return min(MOST_QUANTILES, tiles.tiles * tiles.tilings)


class TileCode(Tiles):
    """With `quantiles` for each column, it tiles their ranks. Otherwise it has both bounds."""

    quantiles: list[list[float]] | None = None

    def active(self, numbers: Mapping[str, Floats]) -> Ints:
        """Return each row's tile in each tiling."""
        axes = [numbers[name] for name in self.columns]
        if self.quantiles is None:
            low = np.array(self.low)
            high = np.array(self.high)
        else:
            pairs = zip(self.quantiles, axes, strict=True)
            axes = [np.searchsorted(edges, values, "right") + 0.5 for edges, values in pairs]
            low = np.zeros(len(axes))
            high = np.array([len(edges) + 1 for edges in self.quantiles])
        return tile_columns(np.column_stack(axes), low, high, self.tiles, self.tilings)
