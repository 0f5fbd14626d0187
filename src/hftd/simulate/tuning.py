"""The basis in which a simulation trains fastest, and its automatic step there."""

import numpy as np

from hftd.methods.auto_step import SHORTEST_HOLD, Conditioning
from hftd.methods.schedule import Schedule
from hftd.td.federation import Federation
from hftd.td.linear_system import LinearSystem
from hftd.types import Floats


def tuned(
    federation: Federation, schedule: Schedule, pooled: LinearSystem | None
) -> tuple[Schedule, Floats]:
    """The schedule with its step filled in, and the basis in which that step applies."""
    mean_steps = float(federation.weights @ schedule.local_steps.mean)
    candidates = [
        (_conditioning(federation, basis, mean_steps, schedule.trace, pooled), basis)
        for basis in _bases(federation, schedule, mean_steps, pooled)
    ]
    conditioning, basis = max(candidates, key=lambda candidate: candidate[0].rate_per_round)
    # Directions with hardly any data would hold the step, and so the noise, for ever.
    step_sizes = conditioning.step_sizes(most_hold=max(schedule.rounds / 5, SHORTEST_HOLD))
    return schedule.with_step_sizes(step_sizes), basis


def _bases(
    federation: Federation, schedule: Schedule, mean_steps: float, pooled: LinearSystem | None
) -> list[Floats]:
    features = federation.features
    plain: Floats = np.ones(features.size)
    if pooled is None or np.isfinite(schedule.radius):
        return [plain]
    if features.columns is None:
        return [plain, pooled.basis]
    if features.values.shape[1] > 1:
        return [plain]
    # One active feature: C is diagonal. A rare feature is scaled only as far as a full step.
    largest = np.zeros(features.size)
    np.maximum.at(largest, features.columns[:, 0], features.squared_norms)
    scale = np.maximum(pooled.mean_squares, largest / mean_steps)
    return [plain, 1 / np.sqrt(np.where(scale > 0, scale, 1.0))]


def _conditioning(
    federation: Federation,
    basis: Floats,
    mean_steps: float,
    trace: float,
    pooled: LinearSystem | None,
) -> Conditioning:
    norms = federation.features.transformed(basis).squared_norms
    longest_row = float(norms[federation.occupancy > 0].max()) or 1.0
    longest_row /= 1 - trace * min(float(federation.transitions.discount.max()), 0.99)
    if pooled is None:
        trace_of_C = float(norms @ federation.occupancy)
        return Conditioning(longest_row, mean_steps, curvature=trace_of_C, slowest_rate=0.0)
    trained = pooled.transformed(basis)
    variances, directions = np.linalg.eigh(trained.C)
    with_data = directions[:, -max(1, pooled.basis.shape[1]) :]
    slowest_rate = float(np.linalg.eigvals(with_data.T @ trained.A @ with_data).real.min())
    return Conditioning(longest_row, mean_steps, float(variances[-1]), slowest_rate)
