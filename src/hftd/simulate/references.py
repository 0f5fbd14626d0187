"""How far a live federation's reference is itself from the solution that it stands for."""

from dataclasses import replace

import numpy as np

from hftd.td.federation import Federation
from hftd.td.sums import dense_system

# Errors below this many times the reference's own say more about it than about the run.
TRUSTED_MULTIPLE = 3.0


def reference_error(federation: Federation) -> float:
    """Its parameter error is about a quarter of that between the solutions of its two halves."""
    pooled = federation.pooled
    lengths = np.diff(federation.offsets)
    middles = np.repeat(federation.offsets[:-1] + lengths // 2, lengths)
    is_early = np.arange(len(pooled)) < middles
    early, late = (
        dense_system(federation.features, replace(pooled, weight=pooled.weight * half)).solution
        for half in (is_early, ~is_early)
    )
    return float(np.square(early - late).sum() / 4)


def doubts(error: float, own_error: float) -> list[str]:
    """Of a run's parameter error, given the reference's."""
    if error >= TRUSTED_MULTIPLE * own_error:
        return []
    return [
        f"The reference is itself about {own_error:.2g} from the exact solution, so it cannot "
        "resolve this parameter error. Raise 'environment.reference_steps', or go by the value "
        "error, in which rarely visited states count little."
    ]
