"""The paper's 4×4 gridworld. State 4x + y; the goal (3, 3) leads back to the start (0, 0)."""

from dataclasses import replace

import numpy as np

from hftd import limits
from hftd.environments.chains import Edges, chain_federation, unvisited_warnings
from hftd.errors import InputError
from hftd.td.features import Features
from hftd.td.federation import Federation, ValueMap
from hftd.types import Floats

SIDE = 4
MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


def random_winds(agents: int, heterogeneity: float, seed: int) -> Floats:
    """Winds of total strength 0.9 × heterogeneity, which mostly favour one or two directions."""
    return 0.9 * heterogeneity * np.random.default_rng(seed).dirichlet([0.5] * 4, agents)


def gridworld(winds: Floats) -> Federation:
    """`winds[i]` holds agent i's probabilities of being pushed right, left, up and down."""
    if (winds < 0).any() or (winds.sum(axis=1) > 1 + 1e-12).any():
        raise InputError("Each wind must be four probabilities that sum to at most 1.")
    states = SIDE * SIDE
    limits.check_transitions(len(winds) * states * len(MOVES), "Use fewer agents.")
    cell = np.stack(np.divmod(np.arange(states), SIDE), axis=1)
    successor = np.clip(cell[:, None] + MOVES, 0, SIDE - 1) @ [SIDE, 1]
    successor[-1] = 0
    reward = -0.5 * ((cell - (SIDE - 1)) ** 2).sum(axis=1)
    chance = np.maximum(1 - winds.sum(axis=1, keepdims=True), 0) / 4 + winds
    agent, state, move = np.indices((len(winds), states, 4)).reshape(3, -1)
    discount = np.ones(len(agent))
    next_state = successor[state, move]
    edges = Edges(agent, state, next_state, chance[agent, move], reward[state], discount)
    features = Features.tabular(states)
    extent = (-0.5, SIDE - 0.5, -0.5, SIDE - 0.5)
    federation = chain_federation(edges, features)
    warnings = unvisited_warnings(federation, "Use winds that sum to less than 1.")
    return replace(
        federation.warned(*warnings),
        start=np.eye(states)[0],
        value_map=ValueMap(features, (SIDE, SIDE), ("x", "y"), extent),
    )
