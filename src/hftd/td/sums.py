"""From weighted transitions to the sums A, b and C of a `LinearSystem`.

With traces, the first φ of A and b is the eligibility trace.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hftd import limits
from hftd.errors import TooCostlyError
from hftd.td.features import Features, to_array
from hftd.td.federation import Federation
from hftd.td.linear_system import LinearSystem
from hftd.td.transitions import Transitions, transition_matrix
from hftd.types import Floats


def td_sums(features: Features, transitions: Transitions) -> tuple[Any, Floats, Any]:
    """A, b and C. A and C are sparse if the features are."""
    phi = features.matrix()
    states = features.states
    state = transitions.state
    weight = transitions.weight
    visits = np.bincount(state, weight, states).astype(float)
    C = phi.T @ _rows_times(phi, visits)
    b = phi.T @ np.bincount(state, weight * transitions.reward, states)
    if not transitions.discount.any():
        return C.copy(), b, C
    moves = (state, transitions.next_state)
    flow = sparse.csr_array((weight * transitions.discount, moves), shape=(states, states))
    return C - phi.T @ (flow @ phi), b, C


def _rows_times(phi: Any, factors: Floats) -> Any:
    if sparse.issparse(phi):
        return sparse.diags_array(factors) @ phi
    # A matrix times itself takes half the work.
    return phi if (factors == 1).all() else factors[:, None] * phi


def dense_system(features: Features, transitions: Transitions, trace: float = 0.0) -> LinearSystem:
    """Return the system as matrices. With `trace`, the transitions must be one agent's."""
    A, b, C = td_sums(features, transitions)
    if trace > 0:
        phi = features.matrix()
        discounts = sparse.diags_array(transitions.discount)
        differences = phi[transitions.state] - discounts @ phi[transitions.next_state]
        weighted = transitions.weight[:, None] * _expected_traces(features, transitions, trace)
        A = (differences.T @ weighted).T
        b = weighted.T @ transitions.reward
    return LinearSystem(to_array(A), b, to_array(C))


def pooled_system(federation: Federation, trace: float = 0.0) -> LinearSystem:
    """Σ pᵢAᵢ, Σ pᵢbᵢ and Σ pᵢCᵢ, whose solution is the target θ*."""
    size = federation.features.size
    if size > limits.EXACT_FEATURES:
        raise TooCostlyError(
            f"The exact solution is too costly with {size:,} features "
            f"(the limit is {limits.EXACT_FEATURES:,})."
        )
    if trace == 0:
        return dense_system(federation.features, federation.pooled)
    A = np.zeros((size, size))
    b = np.zeros(size)
    C = np.zeros((size, size))
    for index, share in enumerate(federation.weights):
        of_agent = dense_system(federation.features, federation.agent(index), trace)
        A += share * of_agent.A
        b += share * of_agent.b
        C += share * of_agent.C
    return LinearSystem(A, b, C)


def _expected_traces(features: Features, transitions: Transitions, trace: float) -> Floats:
    """The mean eligibility trace at each transition, in the steady state."""
    from scipy.sparse.linalg import splu

    phi = features.to_array()
    if transitions.ends is not None:
        carried = (trace * transitions.discount * ~transitions.ends)[:-1]
        system = sparse.eye_array(len(transitions)) - sparse.diags_array(carried, offsets=-1)
        return np.asarray(splu(system.tocsc()).solve(phi[transitions.state]))
    visits = np.bincount(transitions.state, transitions.weight, features.states)
    carry = transition_matrix(transitions, features.states, trace * transitions.discount)
    system = sparse.eye_array(features.states) - carry.T
    mass = splu(system.tocsc()).solve(visits[:, None] * phi)
    return np.asarray(mass[transitions.state] / visits[transitions.state, None])
