"""How far a live federation's reference is itself from the solution that it stands for."""

from dataclasses import replace

import numpy as np

from hftd.td.federation import Federation
from hftd.td.sums import dense_system
from hftd.types import Floats

# Errors below this many times the reference's own say more about it than about the run.
TRUSTED_MULTIPLE = 3.0
# The target says little of a feature that the reference has seen less often.
FEW_VISITS = 30


def reference_error(federation: Federation) -> float:
    """Estimate the reference's error, as a quarter of that between its halves' solutions."""
    pooled = federation.pooled
    lengths = np.diff(federation.offsets)
    middles = np.repeat(federation.offsets[:-1] + lengths // 2, lengths)
    is_early = np.arange(len(pooled)) < middles
    early, late = (
        dense_system(federation.features, replace(pooled, weight=pooled.weight * half)).solution
        for half in (is_early, ~is_early)
    )
    return float(np.square(early - late).sum() / 4)


def warnings(federation: Federation, squares: Floats, own_error: float) -> list[str]:
    """Warn if a run's error, given by feature, says little beside the reference's own."""
    remedy = "Go by the value error, in which rarely visited states count little"
    error = squares.sum()
    visits = np.bincount(federation.transitions.state, minlength=federation.features.states)
    is_rare = visits @ (federation.features.matrix() != 0) < FEW_VISITS
    if (in_rare := squares[is_rare].sum()) > error / 2:
        return [
            f"{in_rare / error:.0%} of the parameter error lies in features that the reference "
            f"has seen fewer than {FEW_VISITS} times. {remedy}."
        ]
    if error < TRUSTED_MULTIPLE * own_error:
        return [
            f"The reference is itself about {own_error:.2g} from the exact solution, so it cannot "
            f"resolve this parameter error. {remedy}, or raise 'environment.reference_steps'."
        ]
    return []
