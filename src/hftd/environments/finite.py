"""Federations from dense arrays: a user's own, or a small simulator's."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hftd.environments.chains import Edges, chain_federation
from hftd.errors import InputError, suggestion
from hftd.td.features import Features
from hftd.td.federation import Federation
from hftd.types import Floats

ROW_SUM_TOLERANCE = 1e-6


def from_arrays(
    transitions: ArrayLike,
    rewards: ArrayLike,
    features: ArrayLike,
    gamma: float,
    weights: ArrayLike | None = None,
    heterogeneity: float = 1.0,
) -> Federation:
    """Transitions (N, S, S), rewards (N, S), features (S, d) and weights (N,) of N agents.

    A `heterogeneity` below 1 blends each agent with the mean of all.
    """
    P = _numbers("transitions", transitions)
    R = _numbers("rewards", rewards)
    phi = _numbers("features", features)
    if P.ndim != 3 or P.shape[1] != P.shape[2] or P.size == 0:
        raise InputError(f"transitions has shape {P.shape}; it must be (agents, states, states).")
    if R.shape != P.shape[:2]:
        raise InputError(f"rewards has shape {R.shape}; it must be {P.shape[:2]}: agents, states.")
    if phi.ndim != 2 or len(phi) != P.shape[1] or phi.size == 0:
        raise InputError(f"features has shape {phi.shape}; it must be ({P.shape[1]}, features).")
    if not phi.any():
        raise InputError("features holds only zeros, so there is nothing to learn.")
    require_discounting(gamma)
    if (P < 0).any():
        raise InputError(f"transitions has a negative probability at {_first(P < 0)}.")
    sums = P.sum(axis=2)
    if (off := np.abs(sums - 1) > ROW_SUM_TOLERANCE).any():
        agent, state = _first(off)
        raise InputError(
            f"Row {state} of agent {agent}'s transitions sums to {sums[agent, state]:.8g}. "
            "Each row must sum to 1."
        )
    P = heterogeneity * P + (1 - heterogeneity) * P.mean(axis=0)
    R = heterogeneity * R + (1 - heterogeneity) * R.mean(axis=0)
    who, here, there = np.nonzero(P)
    probability = P[who, here, there] / P.sum(axis=2)[who, here]
    edges = Edges(who, here, there, probability, R[who, here], np.full(len(who), float(gamma)))
    shares = None if weights is None else _numbers("weights", weights)
    return chain_federation(edges, Features.from_matrix(phi), shares)


def require_discounting(gamma: float) -> None:
    if not 0 <= gamma < 1:
        raise InputError(f"gamma is {gamma}, but a task that never ends needs 0 ≤ gamma < 1.")


def load_arrays(path: Path, gamma: float, heterogeneity: float) -> Federation:
    """The arrays of `from_arrays`, from an .npz file."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not an .npz file of plain number arrays. Write it with numpy.savez."
        ) from error
    required = ("transitions", "rewards", "features")
    for name in required:
        if name not in arrays:
            raise InputError(f"{path} has no array '{name}'. It holds: {', '.join(arrays)}.")
    for name in sorted(arrays.keys() - {*required, "weights"}):
        if "'weights'" in (hint := suggestion(name, ["weights"])):
            raise InputError(f"{path} has an unknown array '{name}'. {hint}")
    known = {name: arrays[name] for name in (*required, "weights") if name in arrays}
    return from_arrays(**known, gamma=gamma, heterogeneity=heterogeneity)


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers.") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity at {_first(~np.isfinite(array))}.")
    return array


def _first(flags: ArrayLike) -> tuple[int, ...]:
    return tuple(int(index) for index in np.argwhere(flags)[0])
