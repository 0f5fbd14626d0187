"""Eligibility traces on a recording, as ordinary transitions.

TD(λ) aims at the λ-return, Gₜ = rₜ + γₜ((1 − λ)V(sₜ₊₁) + λGₜ₊₁). That is linear in the model: a
reward r̃ₜ plus the value of a blend φ̃ₜ of the later states. So a transition to that blend, with
that reward, gives any one-step method the solution of LSTD(λ). For another policy than the logged
one, each transition has a λ of its own: λ times the next action's ratio of probabilities.
"""

from dataclasses import replace

import numpy as np

from hftd import limits
from hftd.td.features import Features
from hftd.td.transitions import Transitions
from hftd.types import Floats


def discounted_sums(values: Floats, discounts: Floats) -> Floats:
    """Gₜ = valuesₜ + discountsₜ Gₜ₊₁, for a vector or for each column of a matrix."""
    from scipy.linalg import solve_banded

    if len(values) < 2:
        return values
    bands = np.stack([-np.roll(discounts, 1), np.ones(len(values))])
    return np.asarray(solve_banded((0, 1), bands, values, check_finite=False))


def traced_errors(transitions: Transitions, values: Floats, trace: float | Floats) -> Floats:
    """Each transition's λ-return less its state's value."""
    errors = transitions.td_errors(values)
    return discounted_sums(errors, _carried(transitions, trace)) if np.any(trace) else errors


def _carried(transitions: Transitions, trace: float | Floats) -> Floats:
    goes_on = transitions.next_state == np.roll(transitions.state, -1)
    goes_on[-1:] = False
    return np.asarray(trace * transitions.discount * goes_on)


def with_traces(
    features: Features, transitions: Transitions, trace: float | Floats
) -> tuple[Features, Transitions]:
    """The transitions are in the order of time. The blends follow the states in the table."""
    numbers = features.states * features.size
    remedy = "Use fewer features, or --method hftd-wide with a --ridge, or leave --trace out."
    limits.check("rows times features at one site", numbers, limits.TRACED_NUMBERS, remedy)
    phi = features.to_array()
    carried = _carried(transitions, trace)
    bootstrapped = (transitions.discount - carried)[:, None] * phi[transitions.next_state]
    blends = discounted_sums(bootstrapped, carried)
    traced = replace(
        transitions,
        next_state=features.states + np.arange(len(transitions), dtype=np.int32),
        reward=discounted_sums(transitions.reward, carried),
        discount=np.ones(len(transitions)),
    )
    return Features.dense(np.ascontiguousarray(np.vstack([phi, blends]))), traced
