"""Federations from recorded rollouts. Termination has discount 0; truncation keeps its γ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from hftd import limits
from hftd.environments.policies import Policy, choose_action
from hftd.errors import InputError
from hftd.td.features import Features, tile_columns
from hftd.td.federation import Federation, ValueMap, agent_weights
from hftd.td.transitions import Transitions
from hftd.types import Floats

MAP_SIDE = 60


@dataclass(frozen=True)
class Tiling:
    """Without `tiles`, up to ten along each axis: as many as leave the exact target cheap."""

    tiles: int | None
    tilings: int
    labels: tuple[str, str] = ("observation 0", "observation 1")


def check_recording(agents: int, steps: int) -> None:
    limits.check_transitions(agents * steps, "Use fewer agents, or record fewer steps.")


def recorded_federation(
    environments: list[Any], policy: Policy, gamma: float, seed: int, steps: int, tiling: Tiling
) -> Federation:
    agents = len(environments)
    space = environments[0].observation_space
    check_recording(agents, steps)
    sizes = _discrete_sizes(space)
    if sizes is None and not isinstance(space, spaces.Box):
        raise InputError(f"Observations of the kind {space} are neither discrete nor a Box.")
    if sizes is None:
        tiles = _tiles_per_axis(tiling, int(np.prod(space.shape)))
    streams = np.random.default_rng(seed).spawn(agents)
    recordings = [_record(e, policy, steps, s) for e, s in zip(environments, streams, strict=True)]
    here, there, reward, terminated, ends = map(np.concatenate, zip(*recordings, strict=True))
    points = np.concatenate([here, there])
    if not (np.isfinite(points).all() and np.isfinite(reward).all()):
        raise InputError("The environment returned NaN or infinity as an observation or reward.")

    value_map = None
    if sizes is not None:
        size = int(np.prod(sizes, dtype=float))
        limits.check("states", size, limits.STATES, "This space is too large for a table.")
        cells = (points - _discrete_starts(space)).astype(np.int64)
        columns = np.ravel_multi_index(tuple(cells.T), sizes)[:, None]
    else:
        low, high = _bounds(space, points)
        size = tiles ** points.shape[1] * tiling.tilings
        columns = tile_columns(points, low, high, tiles, tiling.tilings)
        value_map = _value_map(low, high, tiles, tiling) if points.shape[1] == 2 else None
    distinct, inverse = np.unique(columns, axis=0, return_inverse=True)
    state, next_state = inverse.astype(np.int32).reshape(2, -1)
    weight = np.full(len(state), 1 / steps)
    discount = np.where(terminated, 0.0, gamma)
    transitions = Transitions(state, next_state, reward, discount, weight, ends)
    first_states = state[np.roll(ends, 1)]
    return Federation(
        Features.binary(distinct, size),
        transitions,
        np.arange(agents + 1) * steps,
        agent_weights(None, agents),
        np.bincount(first_states, minlength=len(distinct)) / len(first_states),
        value_map,
    )


def _record(environment: Any, policy: Policy, steps: int, generator: np.random.Generator) -> Any:
    space = environment.action_space
    space.seed(int(generator.integers(2**31)))
    observation, _ = environment.reset(seed=int(generator.integers(2**31)))
    here, there = np.empty((2, steps, np.size(observation)))
    reward = np.empty(steps)
    terminated, ends = np.zeros((2, steps), bool)
    for step in range(steps):
        here[step] = np.ravel(observation)
        action = choose_action(policy, observation, space, generator)
        observation, reward[step], terminated[step], truncated, _ = environment.step(action)
        there[step] = np.ravel(observation)
        if terminated[step] or truncated:
            ends[step] = True
            observation, _ = environment.reset()
    environment.close()
    ends[-1] = True
    return here, there, reward, terminated, ends


def _discrete_sizes(space: Any) -> list[int] | None:
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.ravel()]
    parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    sizes = [int(part.n) for part in parts if isinstance(part, spaces.Discrete)]
    return sizes if len(sizes) == len(parts) else None


def _discrete_starts(space: Any) -> Floats:
    return np.ravel([part.start for part in getattr(space, "spaces", [space])])


def _tiles_per_axis(tiling: Tiling, axes: int) -> int:
    affordable = int((limits.EXACT_FEATURES / tiling.tilings) ** (1 / axes))
    tiles = tiling.tiles or min(10, max(2, affordable))
    count = float(tiles) ** min(axes, 100) * tiling.tilings
    limits.check("tiles", count, limits.FEATURES, "Use fewer tiles, or fewer observed numbers.")
    return tiles


def _bounds(space: Any, points: Floats) -> tuple[Floats, Floats]:
    """The space's own bounds, or the recording's where those are infinite or nearly so."""
    low = space.low.ravel().astype(float)
    high = space.high.ravel().astype(float)
    return (
        np.where(low > -1e30, low, points.min(axis=0)),
        np.where(high < 1e30, high, points.max(axis=0)),
    )


def _value_map(low: Floats, high: Floats, tiles: int, tiling: Tiling) -> ValueMap:
    shares = (np.indices((MAP_SIDE, MAP_SIDE)).reshape(2, -1).T + 0.5) / MAP_SIDE
    columns = tile_columns(low + shares * (high - low), low, high, tiles, tiling.tilings)
    features = Features.binary(columns, tiles**2 * tiling.tilings)
    extent = (float(low[0]), float(high[0]), float(low[1]), float(high[1]))
    return ValueMap(features, (MAP_SIDE, MAP_SIDE), tiling.labels, extent)
