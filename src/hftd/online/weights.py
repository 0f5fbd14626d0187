"""The agents that a server knows, and their weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hftd.errors import InputError, listing, suggestion
from hftd.methods.algorithm import Algorithm

Weights = dict[str, float]


def checked_weights(names: Sequence[str], weights: Any) -> Weights:
    """From one weight for each of these names, in their order or by name."""
    if isinstance(weights, Mapping):
        if missing := [name for name in names if name not in weights]:
            raise InputError(f"weights has none for {listing(missing)}.")
        weights = [weights[name] for name in names]
    try:
        numbers = np.array(weights, float)
    except (TypeError, ValueError):
        numbers = np.zeros(())
    if numbers.shape != (len(names),) or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(
            f"weights must be {len(names)} positive numbers: one per message, or by agent's name."
        )
    return dict(zip(names, numbers.tolist(), strict=True))


def places(roster: Weights) -> dict[str, tuple[int, float]]:
    """Each agent's index, and its share of the weight."""
    total = sum(roster.values())
    return {name: (index, roster[name] / total) for index, name in enumerate(roster)}


def require_listed(names: Sequence[str], roster: Weights) -> None:
    for name in names:
        if name not in roster:
            raise InputError(f"The server's weights have no '{name}'. {suggestion(name, roster)}")


def merged(known: Weights, given: Weights, method: Algorithm) -> Weights:
    """All agents' weights, with those that are `given` for a round on the scale of the `known`.

    Corrections sum to zero under one set of weights. Under another, they would be a lasting bias.
    """
    again = [name for name in given if name in known]
    scale = sum(known[name] for name in again) / sum(given[name] for name in again) if again else 1
    weights = known | {name: scale * weight for name, weight in given.items()}
    if method.receive is None:
        return weights
    if not np.allclose([weights[name] for name in again], [known[name] for name in again], 1e-9, 0):
        raise InputError(
            f"With {method.name}, each agent must keep its weight from round to round. Give the "
            "weights once, as Server(…, weights={name: weight}), or use hftd."
        )
    if method.server_state and known and len(weights) > len(known):
        raise InputError(
            f"{method.name} keeps a mean over all agents, so it must know them from the start, and "
            f"{listing(sorted(weights.keys() - known.keys()))} came later. List them all, as "
            "Server(…, weights={name: weight})."
        )
    return weights
