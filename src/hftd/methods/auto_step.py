"""The automatic step size, from the pooled sums A and C and the longest feature vector.

Two bounds keep a round stable. α‖φ‖² ≤ 1 stops a single step from overshooting. αK̄‖C‖ ≤ 1 stops
the server from overshooting, however unequal the local steps are. The step is held until the
slowest direction has shrunk by e⁻⁴ and then falls as 1/t, which removes every bias of order α
faster than the noise falls.
"""

from dataclasses import dataclass, replace

import numpy as np

from hftd.core.federation import Federation
from hftd.core.moments import Moments, whitening
from hftd.core.types import Floats
from hftd.methods.schedule import Schedule

TIME_CONSTANTS_HELD = 4.0
MOST_BACK_OFFS = 12


@dataclass(frozen=True)
class Tuning:
    """Train on the features Φ·basis. A vector stands for a diagonal basis."""

    basis: Floats
    step_size: float
    rate: float


def tuned(
    federation: Federation, schedule: Schedule, pooled: Moments | None
) -> tuple[Schedule, Floats]:
    """The schedule with its step filled in, and the basis in which that step applies."""
    mean_steps = float(federation.weights @ schedule.local_steps.mean)
    candidates = [
        _tuning(federation, basis, mean_steps, schedule.trace, pooled)
        for basis in _bases(federation, schedule, mean_steps, pooled)
    ]
    best = max(candidates, key=lambda tuning: tuning.rate)
    # Directions with hardly any data would hold the step, and so the noise, for ever.
    longest = max(schedule.rounds / 5, 20.0)
    hold = min(TIME_CONSTANTS_HELD / best.rate, longest) if best.rate > 0 else longest
    return replace(schedule, step_size=best.step_size, hold=hold), best.basis


def _bases(
    federation: Federation, schedule: Schedule, mean_steps: float, pooled: Moments | None
) -> list[Floats]:
    features = federation.features
    plain: Floats = np.ones(features.size)
    if pooled is None or np.isfinite(schedule.radius):
        return [plain]
    if features.columns is None:
        return [plain, whitening(pooled.C)]
    if features.values.shape[1] > 1:
        return [plain]
    # One active feature: C is diagonal. A rare feature is scaled only as far as a full step.
    largest = np.zeros(features.size)
    np.maximum.at(largest, features.columns[:, 0], features.squared_norms)
    scale = np.maximum(np.diag(pooled.C), largest / mean_steps)
    return [plain, 1 / np.sqrt(np.where(scale > 0, scale, 1.0))]


def _tuning(
    federation: Federation, basis: Floats, mean_steps: float, trace: float, pooled: Moments | None
) -> Tuning:
    norms = federation.features.transformed(basis).squared_norms
    longest = float(norms[federation.occupancy > 0].max()) or 1.0
    longest /= 1 - trace * min(float(federation.transitions.discount.max()), 0.99)
    if pooled is None:
        mean_norm = float(norms @ federation.occupancy)
        return Tuning(basis, 1 / max(longest, mean_steps * mean_norm), 0.0)
    A, C = (_in_basis(matrix, basis) for matrix in (pooled.A, pooled.C))
    spread, directions = np.linalg.eigh(C)
    step_size = 1 / max(longest, mean_steps * float(spread[-1]))
    directions = directions[:, -max(1, whitening(pooled.C).shape[1]) :]
    slowest = float(np.linalg.eigvals(directions.T @ A @ directions).real.min())
    return Tuning(basis, step_size, step_size * mean_steps * slowest)


def _in_basis(matrix: Floats, basis: Floats) -> Floats:
    return basis.T @ matrix @ basis if basis.ndim == 2 else matrix * np.outer(basis, basis)


def from_basis(models: Floats, basis: Floats | None) -> Floats:
    """Models trained in a basis, as coefficients of the original features."""
    if basis is None:
        return models
    # einsum sums each model in one order, whatever else is in the batch; BLAS does not.
    return np.einsum("...j,ij->...i", models, basis) if basis.ndim == 2 else models * basis
