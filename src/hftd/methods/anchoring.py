"""Anchored local steps, which converge geometrically on a finite log.

A site adds its exact mean direction at the round's θ to every step, and a row corrects only for
the change since, as in SVRG (Johnson and Zhang, 2013). With no noise to fear, the best effective
step αK̄ is the one that converges fastest.

A site with x = αKᵢμ covers 1 − e⁻ˣ of the way along an eigenvalue μ, and its correction then
closes (1 − e⁻ˣ)/x of its gap in a round. The slower of the two sets the pace.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hftd.methods.records import Record, Sample
from hftd.types import Floats

EFFECTIVE_STEPS = np.geomspace(0.5, 64, 43)


def anchored_step(agent: Record, server: Record, sample: Sample) -> None:
    """`agent.theta` holds the change Δ alone, and the correction includes the exact direction.

    The row's part vanishes at the solution, so an outlying row may be damped without bias. In
    place of its reward, the sample has the largest step that its row can take.
    """
    row_step = np.minimum(server.step_size, sample.reward)
    row_part = row_step * sample.value_gap(agent.theta) * sample.features
    agent.theta += row_part + server.step_size * agent.correction


def effective_steps_to_try(mean_steps: float, directions: int) -> Floats:
    # Beyond this, single rows would overshoot and be damped.
    largest = max(1.0, mean_steps / (2 * directions))
    return EFFECTIVE_STEPS[largest >= EFFECTIVE_STEPS]


def gains_per_round(
    effective_steps: Floats, eigenvalues: NDArray[Any], relative_steps: float
) -> NDArray[Any]:
    """A site's part in the server's progress, by effective step and eigenvalue.

    `relative_steps` is Kᵢ/K̄.
    """
    covered = -np.expm1(-relative_steps * np.outer(effective_steps, eigenvalues))
    return np.asarray(covered / relative_steps)


def fastest_effective_step(
    effective_steps: Floats, eigenvalues: NDArray[Any], server_gains: NDArray[Any]
) -> float:
    """`server_gains` is the weighted mean of the sites' `gains_per_round`."""
    correction_gains = server_gains / np.outer(effective_steps, eigenvalues)
    contraction = np.abs(1 - np.hstack([server_gains, correction_gains])).max(axis=1)
    return float(effective_steps[contraction.argmin()])
