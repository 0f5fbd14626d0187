"""A federation: agents that share a feature map, each a source of weighted transitions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hftd.errors import InputError
from hftd.td.features import Features
from hftd.td.transitions import Transitions
from hftd.types import Floats, Ints


@dataclass(frozen=True)
class ValueMap:
    """Features of a grid of points, row by row, for drawing the value as an image."""

    features: Features
    shape: tuple[int, int]
    labels: tuple[str, str]
    extent: tuple[float, float, float, float]


@dataclass(frozen=True)
class Federation:
    """Agent i has weight `weights[i]` and the transitions `offsets[i]:offsets[i + 1]`.

    `start` is the distribution of first states, where the task has one.
    """

    features: Features
    transitions: Transitions
    offsets: Ints
    weights: Floats
    start: Floats | None = None
    value_map: ValueMap | None = None

    @property
    def agents(self) -> int:
        return len(self.weights)

    @property
    def recorded(self) -> bool:
        return self.transitions.ends is not None

    def agent(self, index: int) -> Transitions:
        return self.transitions[self.offsets[index] : self.offsets[index + 1]]

    def reweighted(self, weights: Floats) -> "Federation":
        return replace(self, weights=agent_weights(weights, self.agents))

    def transformed(self, basis: Floats) -> "Federation":
        return replace(self, features=self.features.transformed(basis))

    @cached_property
    def pooled(self) -> Transitions:
        """Every transition, weighted by its agent too."""
        shares = np.repeat(self.weights, np.diff(self.offsets))
        return replace(self.transitions, weight=self.transitions.weight * shares)

    @cached_property
    def occupancy(self) -> Floats:
        """Σ pᵢDᵢ: how often each state is visited."""
        visits = np.bincount(self.pooled.state, self.pooled.weight, self.features.states)
        return visits.astype(float)

    def start_value(self, model: Floats | None) -> float | None:
        """A model's mean value of the first states, if there are both."""
        if self.start is None or model is None:
            return None
        return float(self.start @ self.features.matrix() @ model)

    def mixture(self) -> "Federation":
        """One agent that lives in the mixture environment."""
        pooled = self.pooled[self.pooled.weight > 0]
        if not self.recorded:
            pooled = pooled[np.argsort(pooled.state, kind="stable")]
        return replace(
            self, transitions=pooled, offsets=np.array([0, len(pooled)]), weights=np.ones(1)
        )


def agent_weights(weights: Floats | None, agents: int) -> Floats:
    """Check the weights and scale them to sum to 1. None means equal weights."""
    if weights is None:
        return np.full(agents, 1 / agents)
    if weights.shape != (agents,):
        raise InputError(f"weights has shape {weights.shape}, but there are {agents} agents.")
    if not (np.isfinite(weights).all() and (weights > 0).all()):
        raise InputError("Every agent's weight must be a positive number; leave out the others.")
    return np.asarray(weights / weights.sum())
