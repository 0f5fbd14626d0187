"""How fast a chain forgets its start: total variation after k steps is at most η·ρᵏ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from hftd.td.federation import Federation
from hftd.td.transitions import transition_matrix
from hftd.theory.system import CALL, require_affordable
from hftd.types import Floats

# A chain that mixes in finitely many steps has rate 0, for which no η exists.
SMALLEST_RATE = 0.05
NEGLIGIBLE = 1e-11


@dataclass(frozen=True)
class Mixing:
    """`time` is the number of steps to within ¼. A periodic chain has rate 1 and never mixes."""

    period: int
    rate: float
    factor: float | None
    time: int | None


def mixing(federation: Federation) -> list[Mixing]:
    """Each agent's chain, on the states that it keeps returning to."""
    states = int(np.count_nonzero(federation.occupancy))
    transitions = [federation.agent(index) for index in range(federation.agents)]
    keys = [chain.weight.tobytes() + chain.next_state.tobytes() for chain in transitions]
    distinct = dict(zip(keys, transitions, strict=True))
    cost = len(distinct) * (300.0 * states**3 + 500 * CALL)
    require_affordable("Mixing rates", cost, "Use fewer states or agents.")
    found = {}
    for key, moves in distinct.items():
        visits = np.bincount(moves.state, moves.weight, federation.features.states)
        inside = np.flatnonzero(visits)
        chain = transition_matrix(moves, federation.features.states)[inside][:, inside]
        found[key] = _mixing(chain, visits[inside] / visits.sum())
    return [found[key] for key in keys]


def _mixing(chain: Any, stationary: Floats) -> Mixing:
    depth = csgraph.shortest_path(chain, unweighted=True, indices=0).astype(int)
    rows, columns = chain.nonzero()
    period = int(np.gcd.reduce(depth[rows] + 1 - depth[columns]))
    if period > 1:
        return Mixing(period, 1.0, None, None)
    # (P − 1π)ᵏ = Pᵏ − 1π, and this form keeps its digits as it falls.
    gap = chain.toarray() - stationary
    rate = min(max(float(np.abs(np.linalg.eigvals(gap)).max()), SMALLEST_RATE), 1 - 1e-12)
    stride = math.ceil(0.25 / (1 - rate)) if rate > 0.9 else 1
    leap = np.linalg.matrix_power(gap, stride)
    power = np.eye(len(gap)) - stationary
    factor = 0.0
    steps = 0
    while (distance := _distance(power)) > NEGLIGIBLE:
        # The distance never grows, so this covers every step up to the next look.
        factor = max(factor, distance / max(rate ** (steps + stride - 1), 1e-100))
        power = power @ leap
        steps = steps + stride
    low = 0
    high = steps
    while high - low > 1:
        middle = (low + high) // 2
        if _distance(np.linalg.matrix_power(gap, middle)) <= 0.25:
            high = middle
        else:
            low = middle
    return Mixing(1, rate, factor, high)


def _distance(gap: Floats) -> float:
    return float(np.abs(gap).sum(axis=1).max() / 2)
