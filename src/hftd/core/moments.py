"""The sums that define TD's solution.

    A = E φ(φ − γφ')ᵀ      b = E φr      C = E φφᵀ      θ = A⁻¹b

With traces, the first φ of A and b is the eligibility trace. If features are redundant or never
active, everything is solved on the range of C, which gives the solution of least norm.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hftd.core import limits
from hftd.core.chains import transition_matrix
from hftd.core.errors import TooCostlyError
from hftd.core.features import Features, to_array
from hftd.core.federation import Federation, Transitions
from hftd.core.types import Floats

RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Moments:
    A: Floats
    b: Floats
    C: Floats

    def solution(self) -> Floats:
        basis = whitening(self.C)
        reduced = np.linalg.lstsq(basis.T @ self.A @ basis, basis.T @ self.b, rcond=1e-12)[0]
        return np.asarray(basis @ reduced)


def whitening(C: Floats, least_norm: bool = True) -> Floats:
    """A basis W of the directions with data, with WᵀCW = I.

    The rank is judged after scaling each feature, so that units do not decide it. W spans the
    range of C, or without `least_norm` the range in those scaled units.
    """
    used = np.flatnonzero(np.diag(C) > 0)
    scale = np.sqrt(np.diag(C)[used])
    values, vectors = np.linalg.eigh(C[np.ix_(used, used)] / np.outer(scale, scale))
    kept = values > RANK_TOLERANCE * values.max(initial=0.0)
    reduced = vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]
    if least_norm and not kept.all():
        null = np.linalg.qr(vectors[:, ~kept] / scale[:, None])[0]
        reduced -= null @ (null.T @ reduced)
    basis = np.zeros((len(C), reduced.shape[1]))
    basis[used] = reduced
    return basis


def sums(features: Features, transitions: Transitions) -> tuple[Any, Floats, Any]:
    """A, b and C of weighted transitions. A and C are sparse if the features are."""
    phi, states = features.matrix(), features.states
    state, weight = transitions.state, transitions.weight
    C = phi.T @ (sparse.diags_array(np.bincount(state, weight, states), dtype=float) @ phi)
    where = (state, transitions.next_state)
    flow = sparse.csr_array((weight * transitions.discount, where), shape=(states, states))
    b = phi.T @ np.bincount(state, weight * transitions.reward, states)
    return C - phi.T @ (flow @ phi), b, C


def moments(
    features: Features,
    transitions: Transitions,
    trace: float = 0.0,
    most_features: int = limits.EXACT_FEATURES,
) -> Moments:
    """The sums as dense arrays. With `trace`, the transitions must be one agent's."""
    if features.size > most_features:
        raise TooCostlyError(
            f"The exact solution is too costly with {features.size:,} features "
            f"(the limit is {most_features:,})."
        )
    A, b, C = sums(features, transitions)
    if trace > 0:
        weighted = transitions.weight[:, None] * _expected_traces(features, transitions, trace)
        A = (td_differences(features.matrix(), transitions).T @ weighted).T
        b = weighted.T @ transitions.reward
    return Moments(to_array(A), b, to_array(C))


def td_differences(phi: Any, transitions: Transitions) -> Any:
    """φ − γφ', one row per transition."""
    discounts = sparse.diags_array(transitions.discount)
    return phi[transitions.state] - discounts @ phi[transitions.next_state]


def _expected_traces(features: Features, transitions: Transitions, trace: float) -> Floats:
    """The mean eligibility trace at each transition, in the steady state."""
    from scipy.sparse.linalg import splu

    phi, count = features.to_array(), len(transitions)
    if transitions.ends is not None:
        carried = (trace * transitions.discount * ~transitions.ends)[:-1]
        system = sparse.eye_array(count) - sparse.diags_array(carried, offsets=-1)
        return np.asarray(splu(system.tocsc()).solve(phi[transitions.state]))
    visits = np.bincount(transitions.state, transitions.weight, features.states)
    carry = transition_matrix(transitions, features.states, trace * transitions.discount)
    system = sparse.eye_array(features.states) - carry.T
    mass = splu(system.tocsc()).solve(visits[:, None] * phi)
    return np.asarray(mass[transitions.state] / visits[transitions.state, None])


def pooled_moments(federation: Federation, trace: float = 0.0) -> Moments:
    """Σ pᵢAᵢ, Σ pᵢbᵢ and Σ pᵢCᵢ, whose solution is the target θ*."""
    if trace == 0:
        return moments(federation.features, federation.pooled)
    A, b, C = (np.zeros(()) for _ in range(3))
    for index, share in enumerate(federation.weights):
        own = moments(federation.features, federation.agent(index), trace)
        A, b, C = A + share * own.A, b + share * own.b, C + share * own.C
    return Moments(A, b, C)
