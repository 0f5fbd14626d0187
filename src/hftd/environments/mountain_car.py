"""Mountain Car (Moore, 1990) as a `Simulator`. It moves as Gymnasium's `MountainCar-v0` does."""

import math
from functools import cache
from typing import Any

import numpy as np

from hftd.environments.encoders import TileCode
from hftd.environments.simulator import Simulator
from hftd.td.features import tile_shifts

LEFT_WALL = -1.2
RIGHT_WALL = 0.6
GOAL = 0.5
TOP_SPEED = 0.07
RANDOM_PUSHES = 0.2
TIME_LIMIT = 200
PARAMETERS = {"gravity": 0.0025, "force": 0.001}
LABELS = ("position", "velocity")


def push_along_velocity(state: Any, random: Any) -> int:
    """Push the way the car moves, but act at random one time in five."""
    if random.random() < RANDOM_PUSHES:
        return int(random.integers(3))
    return 2 if state[1] >= 0 else 0


def reset(parameters: Any, random: Any) -> tuple[float, float]:
    return random.uniform(-0.6, -0.4), 0.0


def step(state: Any, parameters: Any, random: Any) -> tuple[tuple[float, float], float, bool]:
    position, velocity = state
    push = (push_along_velocity(state, random) - 1) * parameters.force
    velocity += push - parameters.gravity * math.cos(3 * position)
    velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
    position = min(max(position + velocity, LEFT_WALL), RIGHT_WALL)
    if position == LEFT_WALL:
        velocity = max(velocity, 0.0)
    return (position, velocity), -1.0, position >= GOAL and velocity >= 0


def tile_code(tiles: int, tilings: int) -> TileCode:
    low = np.array([LEFT_WALL, -TOP_SPEED])
    return TileCode(low, np.array([RIGHT_WALL, TOP_SPEED]), tiles, tilings)


def _tile(state: Any, tiles: int, shifts: Any) -> int:
    """Return the tile as `tile_code` finds it, in the tiling that is displaced by `shifts`."""
    column = int((state[0] - LEFT_WALL) / (RIGHT_WALL - LEFT_WALL) * tiles + shifts[0])
    row = int((state[1] + TOP_SPEED) / (2 * TOP_SPEED) * tiles + shifts[1])
    return min(max(column, 0), tiles - 1) * tiles + min(max(row, 0), tiles - 1)


@cache
def mountain_car(tiles: int, tilings: int) -> Simulator:
    shifts = tile_shifts(tilings, axes=2)

    def one_tile(state: Any) -> int:
        """A number, since making an array takes as long as the rest of a step."""
        return _tile(state, tiles, (0.0, 0.0))

    def all_tiles(state: Any) -> Any:
        active = np.empty(tilings)
        for tiling in range(tilings):
            active[tiling] = tiling * tiles * tiles + _tile(state, tiles, shifts[tiling])
        return active

    return Simulator(
        "mountain-car",
        reset,
        step,
        one_tile if tilings == 1 else all_tiles,
        size=tiles * tiles * tilings,
        parameters=PARAMETERS,
        time_limit=TIME_LIMIT,
    )
