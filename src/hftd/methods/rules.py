"""The mathematics that all methods share, as pure functions.

They use arithmetic alone, so the compiled engine applies them to SIMD vectors and a fit applies
them to NumPy arrays. In one round, agent i starts from θ, takes Kᵢ steps and moves by Δᵢ:

    local step     θᵢ += α (δφ + ξᵢ)          δ = r + (γφ′ − φ)ᵀθᵢ
    direction      dᵢ = Δᵢ / (α nᵢ)
    server         θ  += α n̄ d̄                n̄ = Σ pᵢnᵢ,  d̄ = Σ pᵢdᵢ
    correction     ξᵢ += gainᵢ (d̄ − dᵢ)

Methods differ in the divisor nᵢ and in the correction.
"""

from typing import Any

# A float, a NumPy array or a SIMD vector.
Vector = Any


def value_gap(discount: float, following: Vector, current: Vector) -> Vector:
    """γV(s′) − V(s). It is linear, so it holds for features as it does for values."""
    return discount * following - current


def local_step(model: Vector, step_size: float, td_error: float, trace: Vector) -> Vector:
    """One TD step along the trace, which is φ(s) for TD(0) (Sutton, 1988)."""
    return model + (step_size * td_error) * trace


def direction(change: Vector, step_size: float, divisor: float) -> Vector:
    """dᵢ, what an agent reports."""
    return change * (1.0 / (step_size * divisor))


def server_move(mean_direction: Vector, step_size: float, mean_divisor: float) -> Vector:
    """What the server adds to θ."""
    return (step_size * mean_divisor) * mean_direction


def corrected(correction: Vector, gain: float, direction_gap: Vector) -> Vector:
    """ξᵢ after a round, given d̄ − dᵢ. The gap may be applied in two parts."""
    return correction + gain * direction_gap


def step_size_at(first: float, hold: float, round_index: int) -> float:
    """α in a round: constant for `hold` rounds, then falling as 1/t."""
    return first * min(1.0, hold / (round_index + 1))


def projection_factor(squared_norm: float, radius: float) -> float:
    """What θ is multiplied by to bring it into the ball."""
    return float(radius / squared_norm**0.5) if squared_norm > radius * radius else 1.0
