"""A federation as a linear system, in orthonormal coordinates on the range of its features.

Iterates never leave that range, so a singular A needs no further care.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from hftd.errors import TooCostlyError
from hftd.td.features import Features, to_array
from hftd.td.federation import Federation
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import dense_system, pooled_system
from hftd.td.transitions import Transitions, transition_matrix
from hftd.types import Floats

# Costs count floating-point operations. A call into NumPy is worth about this many of them.
CALL = 2e5
AFFORDABLE = 6e11


def require_affordable(what: str, cost: float, remedy: str) -> None:
    if cost > AFFORDABLE:
        raise TooCostlyError(f"{what} would take about {cost:.0e} operations. {remedy}")


@dataclass(frozen=True)
class AgentSystem:
    """One agent's system. Repeated transitions are merged, unless their order matters."""

    phi: Floats
    transitions: Transitions
    markov: bool
    sums: LinearSystem

    @property
    def A(self) -> Floats:
        return self.sums.A

    @property
    def here(self) -> Floats:
        return self.phi[self.transitions.state]

    @property
    def differences(self) -> Floats:
        """φ − γφ' of each transition."""
        following = self.phi[self.transitions.next_state]
        return self.here - self.transitions.discount[:, None] * following

    def mean_direction(self, theta: Floats) -> Floats:
        return self.sums.residual(theta)

    def noise(self, theta: Floats) -> Floats:
        """Each transition's TD direction, less the mean."""
        td_errors = self.transitions.reward - self.differences @ theta
        return self.here * td_errors[:, None] - self.mean_direction(theta)

    def covariance(self, theta: Floats) -> Floats:
        """Σᵢ. Along a trajectory it is the long-run covariance."""
        noise = self.noise(theta)
        weight = self.transitions.weight[:, None]
        if self.markov and self.transitions.ends is not None:
            by_episode = np.add.reduceat(noise, np.flatnonzero(np.roll(self.transitions.ends, 1)))
            return np.asarray(by_episode.T @ by_episode / len(noise))
        covariance = noise.T @ (weight * noise)
        if not self.markov:
            return covariance
        earlier_noise = self._per_transition(self._all_lags(self._first_lag(noise)))
        autocovariance = noise.T @ earlier_noise
        return covariance + autocovariance + autocovariance.T

    def lag_biases(self, theta: Floats, lags: int) -> tuple[Floats, Floats]:
        """E[Âₜ · noiseₜ₋ₗ] for l = 1 … lags, and its sum over all l."""
        lagged_noise = self._first_lag(self.noise(theta))
        here = self.here
        differences = self.differences

        def bias(lagged_noise: Floats) -> Floats:
            td_changes = np.einsum("ej,ej->e", differences, self._per_transition(lagged_noise))
            return np.asarray(td_changes @ here)

        whole = bias(self._all_lags(lagged_noise))
        each = np.zeros((lags, len(theta)))
        for lag in range(lags):
            each[lag] = bias(lagged_noise)
            lagged_noise = self._backward @ lagged_noise
        return each, whole

    @cached_property
    def visits(self) -> Floats:
        visits = np.bincount(self.transitions.state, self.transitions.weight, len(self.phi))
        return visits.astype(float)

    @cached_property
    def _backward(self) -> Any:
        return transition_matrix(self.transitions, len(self.phi)).T.tocsr()

    def _first_lag(self, noise: Floats) -> Floats:
        """E[noise of the last step; the chain is now in s], for each s."""
        lagged_noise = np.zeros(self.phi.shape)
        weighted = self.transitions.weight[:, None] * noise
        np.add.at(lagged_noise, self.transitions.next_state, weighted)
        return lagged_noise

    def _all_lags(self, first: Floats) -> Floats:
        """The sum over all earlier steps: the adjoint Poisson equation, valid for any period."""
        inside = np.flatnonzero(self.visits)
        free = np.delete(inside, self.visits[inside].argmax())
        lagged_noise = np.zeros(first.shape)
        if len(free):
            system = sparse.eye_array(len(free)) - self._backward[free][:, free]
            lagged_noise[free] = splu(system.tocsc()).solve(first[free])
        return lagged_noise - np.outer(self.visits, lagged_noise.sum(axis=0))

    def _per_transition(self, lagged_noise: Floats) -> Floats:
        state = self.transitions.state
        return lagged_noise[state] * (self.transitions.weight / self.visits[state])[:, None]


@dataclass(frozen=True)
class System:
    """`to_features` turns coordinates into coefficients of the original features. θ₀ is `start`."""

    agents: list[AgentSystem]
    weights: Floats
    target: Floats
    to_features: Floats
    start: Floats

    @property
    def first_miss(self) -> Floats:
        return self.start - self.target

    @cached_property
    def A(self) -> Floats:
        return self.mean([agent.A for agent in self.agents])

    @property
    def size(self) -> int:
        return len(self.target)

    @property
    def recorded(self) -> bool:
        return self.agents[0].transitions.ends is not None

    @cached_property
    def metric(self) -> Floats:
        """The parameter error of a miss e is eᵀ·metric·e."""
        return self.to_features.T @ self.to_features

    @cached_property
    def covariances(self) -> list[Floats]:
        return [agent.covariance(self.target) for agent in self.agents]

    def mean(self, values: list[Floats]) -> Floats:
        return np.asarray(sum(p * value for p, value in zip(self.weights, values, strict=True)))

    def alone(self, index: int) -> "System":
        """Return one agent by itself, still measured against the common target."""
        return replace(self, agents=[self.agents[index]], weights=np.ones(1))


def federation_system(
    federation: Federation,
    sampling: str,
    trace: float = 0.0,
    basis: Floats | None = None,
    initial: Floats | None = None,
) -> System:
    """Return the system, or with `basis` the one that training in that basis follows.

    `initial` is θ₀ in that basis.
    """
    trained = federation if basis is None else federation.transformed(basis)
    pooled = pooled_system(trained)
    spanning = pooled.basis
    size = spanning.shape[1]
    orthonormal = np.eye(size) if size == len(spanning) else np.linalg.qr(spanning)[0]
    markov = sampling == "markov"
    cost = federation.agents * (200 * CALL + 40 * size**3 + 10 * trained.features.states * size**2)
    cost += 10 * len(federation.transitions) * size**2
    if markov and not federation.recorded:
        cost += federation.agents * trained.features.states**3 / 5
    require_affordable("The exact analysis", cost, "Use fewer agents, states or features.")
    features = Features.dense(to_array(trained.features.matrix() @ orthonormal))
    agents = []
    for index in range(federation.agents):
        transitions = federation.agent(index)
        transitions = _merged(transitions) if federation.recorded and not markov else transitions
        sums = dense_system(features, transitions, trace)
        agents.append(AgentSystem(features.values, transitions, markov, sums))
    to_features = orthonormal
    if basis is not None:
        to_features = basis @ orthonormal if basis.ndim == 2 else basis[:, None] * orthonormal
    target = (pooled_system(trained, trace) if trace else pooled).solution
    start = np.zeros(size) if initial is None else orthonormal.T @ initial
    return System(agents, federation.weights, orthonormal.T @ target, to_features, start)


def own_solutions(federation: Federation, trace: float = 0.0) -> Floats:
    """Each agent's θᵢ*, of least norm; shape (agents, features)."""
    features = federation.features
    per_agent = 200 * CALL + 40 * features.size**3 + 10 * features.values.size * features.size
    require_affordable("Every agent's solution", federation.agents * per_agent, "Use fewer agents.")
    transitions = map(federation.agent, range(federation.agents))
    return np.array([dense_system(features, chain, trace).solution for chain in transitions])


def _merged(transitions: Transitions) -> Transitions:
    fields = (transitions.state, transitions.next_state, transitions.reward, transitions.discount)
    columns = np.stack(fields, axis=1)
    _, first, group = np.unique(columns, axis=0, return_index=True, return_inverse=True)
    weight = np.bincount(group.ravel(), transitions.weight).astype(float)
    return replace(transitions[first], weight=weight)
