"""From the points of a rollout to features: a table, a tile code, or the points themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from hftd import limits
from hftd.errors import InputError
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
        """Return the grid on which values are drawn, or None unless the box is a plane."""
        low = self.low
        high = self.high
        if len(low) != 2:
            return None
        shares = (np.indices((MAP_SIDE, MAP_SIDE)).reshape(2, -1).T + 0.5) / MAP_SIDE
        features = self.features(low + shares * (high - low))
        extent = (float(low[0]), float(high[0]), float(low[1]), float(high[1]))
        return ValueMap(features, (MAP_SIDE, MAP_SIDE), labels, extent)


@dataclass(frozen=True)
class Tiling:
    """A tiling, by default with up to ten tiles an axis: as many as leave the target cheap."""

    tiles: int | None
    tilings: int
    labels: tuple[str, str] = ("observation 0", "observation 1")


@dataclass(frozen=True)
class OneHot:
    """A feature for each combination of some discrete numbers."""

    starts: Floats
    sizes: list[int]

    def features(self, points: Floats) -> Features:
        cells = (points - self.starts).astype(np.int64)
        if (cells < 0).any() or (cells >= self.sizes).any():
            raise InputError("The environment returned an observation outside its own space.")
        columns = np.ravel_multi_index(tuple(cells.T), self.sizes)[:, None]
        return Features.binary(columns, int(np.prod(self.sizes)))


@dataclass(frozen=True)
class AsTheyAre:
    """The points are features already."""

    size: int

    def features(self, points: Floats) -> Features:
        if points.shape[1] != self.size:
            raise InputError("The features must be numbers, and always equally many.")
        return Features.dense(points)


Encoder = OneHot | TileCode | AsTheyAre


def check_space(space: Any, tiling: Tiling) -> None:
    """Refuse observations that have no built-in features, before any are collected."""
    if (sizes := _discrete_sizes(space)) is not None:
        states = np.prod(sizes, dtype=float)
        limits.check("states", states, limits.STATES, "This space is too large for a table.")
    elif isinstance(space, spaces.Box):
        _tiles_per_axis(tiling, int(np.prod(space.shape)))
    else:
        raise InputError(
            f"Observations of the kind {space} are neither discrete nor a Box. Give a function "
            "of your own as 'environment.features'."
        )


def built_in_encoder(space: Any, points: Floats, tiling: Tiling) -> Encoder:
    """Bounds that are infinite, or nearly so, are taken from the points."""
    if (sizes := _discrete_sizes(space)) is not None:
        return OneHot(np.ravel([part.start for part in getattr(space, "spaces", [space])]), sizes)
    low = space.low.ravel().astype(float)
    high = space.high.ravel().astype(float)
    return TileCode(
        np.where(low > -1e30, low, points.min(axis=0)),
        np.where(high < 1e30, high, points.max(axis=0)),
        _tiles_per_axis(tiling, points.shape[1]),
        tiling.tilings,
    )


def _discrete_sizes(space: Any) -> list[int] | None:
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.ravel()]
    parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    sizes = [int(part.n) for part in parts if isinstance(part, spaces.Discrete)]
    return sizes if len(sizes) == len(parts) else None


def _tiles_per_axis(tiling: Tiling, axes: int) -> int:
    affordable = int((limits.EXACT_FEATURES / tiling.tilings) ** (1 / axes))
    tiles = tiling.tiles or min(10, max(2, affordable))
    count = float(tiles) ** min(axes, 100) * tiling.tilings
    limits.check("tiles", count, limits.FEATURES, "Use fewer tiles, or fewer observed numbers.")
    return tiles
