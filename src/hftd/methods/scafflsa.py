"""SCAFFLSA (Mangold et al., NeurIPS 2024): plain averaging, with control variates."""

from hftd.methods.algorithm import Algorithm, Correction, one


def gain_per_step(steps: int) -> float:
    """Spreads the gap d̄ − dᵢ over the agent's steps."""
    return 1.0 / steps


TRACKING_PER_STEP = Correction(gain_per_step)
SCAFFLSA = Algorithm("scafflsa", one, TRACKING_PER_STEP)
