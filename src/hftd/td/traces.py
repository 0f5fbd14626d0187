"""Eligibility traces on a recording, as ordinary transitions.

TD(λ) aims at the λ-return, Gₜ = rₜ + γₜ((1 − λ)V(sₜ₊₁) + λGₜ₊₁). That is linear in the model: a
reward r̃ₜ plus the value of a blend φ̃ₜ of the later states. So a transition to that blend, with
that reward, gives any one-step method the solution of LSTD(λ). For another policy than the logged
one, each transition has a λ of its own: λ times the next action's ratio of probabilities.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hftd import limits
from hftd.td.features import Features, to_array
from hftd.td.sums import td_sums
from hftd.td.transitions import Transitions
from hftd.types import Floats

NUMBERS_AT_ONCE = 2_000_000


def discounted_sums(values: Floats, discounts: Floats) -> Floats:
    """Gₜ = valuesₜ + discountsₜ Gₜ₊₁, for a vector or for each column of a matrix."""
    from scipy.linalg.lapack import dtbtrs

    if len(values) < 2:
        return values
    bands = np.ones((2, len(values)), order="F")
    bands[0, 1:] = -discounts[:-1]
    sums, _ = dtbtrs(bands, values, diag="U")
    return np.asarray(sums)


def earlier_sums(values: Floats, discounts: Floats) -> Floats:
    """zₜ = valuesₜ + discountsₜ₋₁ zₜ₋₁."""
    return discounted_sums(values[::-1], np.roll(discounts, 1)[::-1])[::-1]


def traced_errors(transitions: Transitions, values: Floats, trace: float | Floats) -> Floats:
    """Each transition's λ-return less its state's value."""
    errors = transitions.td_errors(values)
    return discounted_sums(errors, carried_shares(transitions, trace)) if np.any(trace) else errors


def carried_shares(transitions: Transitions, trace: float | Floats) -> Floats:
    """Return how much of the next transition's error each one takes on."""
    goes_on = transitions.next_state == np.roll(transitions.state, -1)
    goes_on[-1:] = False
    return np.asarray(trace * transitions.discount * goes_on)


def traced_sums(
    features: Features, transitions: Transitions, trace: float | Floats
) -> tuple[Any, Floats, Any]:
    """Return A, b and C of TD(λ). The transitions are in the order of time."""
    if not np.any(trace):
        return td_sums(features, transitions)
    carried = carried_shares(transitions, trace)
    rewarded = replace(transitions, reward=discounted_sums(transitions.reward, carried))
    bootstrapping = np.flatnonzero(transitions.discount != carried)
    if not carried[bootstrapping].any():
        # Each return runs to its episode's end, and so leads to one state at most.
        last = np.flatnonzero(carried == 0)
        last = last[np.searchsorted(last, np.arange(len(carried)))]
        discounts = discounted_sums(transitions.discount - carried, carried)
        ends = replace(rewarded, next_state=transitions.next_state[last], discount=discounts)
        return td_sums(features, ends)

    C, b, _ = td_sums(features, replace(rewarded, discount=np.zeros(len(carried))))
    phi = features.matrix()
    weighted = (sparse.diags_array(transitions.weight) @ phi[transitions.state]).T
    following = phi[transitions.next_state]
    following = following.tocsc() if sparse.issparse(following) else following
    A = to_array(C).copy()
    stride = max(1, NUMBERS_AT_ONCE // len(carried))
    for first in range(0, features.size, stride):
        some = slice(first, first + stride)
        A[:, some] -= weighted @ _blends(to_array(following[:, some]), transitions, carried)
    return A, b, C


def _blends(following: Floats, transitions: Transitions, carried: Floats) -> Floats:
    """Return φ̃, given some features of each transition's next state."""
    return discounted_sums((transitions.discount - carried)[:, None] * following, carried)


def with_traces(
    features: Features, transitions: Transitions, trace: Floats | float
) -> tuple[Features, Transitions]:
    """Return one-step transitions that give TD(λ). The blends follow the states in the table."""
    if not np.any(trace):
        return features, transitions
    numbers = features.states * features.size
    remedy = "Use fewer features, --trace 0, or a method without rounds of local steps."
    limits.check("rows times features at one site", numbers, limits.TRACED_NUMBERS, remedy)
    phi = features.to_array()
    carried = carried_shares(transitions, trace)
    blends = _blends(phi[transitions.next_state], transitions, carried)
    traced = replace(
        transitions,
        next_state=features.states + np.arange(len(transitions), dtype=np.int32),
        reward=discounted_sums(transitions.reward, carried),
        discount=np.ones(len(transitions)),
    )
    return Features.dense(np.ascontiguousarray(np.vstack([phi, blends]))), traced
