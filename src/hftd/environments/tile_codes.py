"""A tile code over a box, and the grid on which its values are drawn."""

from dataclasses import dataclass

import numpy as np

from hftd.td.features import Features, tile_columns
from hftd.td.federation import ValueMap
from hftd.types import Floats

MAP_SIDE = 60


@dataclass(frozen=True)
class TileCode:
    low: Floats
    high: Floats
    tiles: int
    tilings: int

    @property
    def size(self) -> int:
        return int(self.tiles ** len(self.low) * self.tilings)

    def features(self, points: Floats) -> Features:
        columns = tile_columns(points, self.low, self.high, self.tiles, self.tilings)
        return Features.binary(columns, self.size)

    def value_map(self, labels: tuple[str, str]) -> ValueMap | None:
        """None unless the box is a plane."""
        low = self.low
        high = self.high
        if len(low) != 2:
            return None
        shares = (np.indices((MAP_SIDE, MAP_SIDE)).reshape(2, -1).T + 0.5) / MAP_SIDE
        features = self.features(low + shares * (high - low))
        extent = (float(low[0]), float(high[0]), float(low[1]), float(high[1]))
        return ValueMap(features, (MAP_SIDE, MAP_SIDE), labels, extent)
