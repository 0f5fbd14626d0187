"""The agents' weights, and the sums of their messages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hftd.errors import InputError, listing, suggestion
from hftd.methods.algorithm import Algorithm
from hftd.methods.records import Rows
from hftd.methods.robustness import Aggregation
from hftd.methods.stages import TOTAL_WEIGHT, AgentStages
from hftd.online.messages import Row

Weights = dict[str, float]


def checked_weights(names: Sequence[str], weights: Any) -> Weights:
    """Return checked weights, from one for each of these names, in order or by name."""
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
    """Return all agents' weights, with the `given` ones on the scale of the `known`.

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


def total_of(
    exchange: AgentStages, arrivals: Sequence[tuple[Row, Rows]], aggregation: Aggregation | None
) -> Row:
    """Each message comes with the rows `turn`, `seen` and `server` of its arrival."""
    nothing = {name: np.zeros_like(value) for name, value in arrivals[0][0].items()}
    sums = {TOTAL_WEIGHT: np.float64(0), **nothing}
    each = []
    for message, rows in arrivals:
        summed = dict(sums) if aggregation else sums
        exchange.admit({**rows, "sums": summed}, message)
        each.append(summed)
    return sums if aggregation is None else _robust_total(each, aggregation)


def _robust_total(each: Sequence[Mapping[str, np.ndarray]], aggregation: Aggregation) -> Row:
    from hftd.engine.robust import compiled_robust_total

    cells = np.array([np.hstack(list(sums.values())) for sums in (each[0], *each)])
    rule = (aggregation.agents_per_group, aggregation.trimmed_share)
    compiled_robust_total(rule, cells, len(each), np.zeros(2 * len(each)))
    ends = np.cumsum([np.size(value) for value in each[0].values()])
    parts = zip(each[0].items(), np.split(cells[0].copy(), ends[:-1]), strict=True)
    return {name: part.reshape(np.shape(like))[()] for (name, like), part in parts}
