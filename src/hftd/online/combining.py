"""The sums of some agents' messages."""

from collections.abc import Mapping, Sequence

import numpy as np

from hftd.methods.records import Rows
from hftd.methods.robustness import Aggregation
from hftd.methods.stages import TOTAL_WEIGHT, AgentStages
from hftd.online.messages import Row


def total_of(
    exchange: AgentStages, arrivals: Sequence[tuple[Row, Rows]], aggregation: Aggregation | None
) -> Row:
    """Each message comes with the rows `turn`, `seen` and `server` of its arrival."""
    nothing = {name: np.zeros_like(value) for name, value in arrivals[0][0].items()}
    sums = {TOTAL_WEIGHT: np.float64(0), **nothing}
    each = []
    for message, rows in arrivals:
        own = dict(sums) if aggregation else sums
        exchange.admit({**rows, "sums": own}, message)
        each.append(own)
    return sums if aggregation is None else _robust_total(each, aggregation)


def _robust_total(each: Sequence[Mapping[str, np.ndarray]], aggregation: Aggregation) -> Row:
    from hftd.engine.robust import compiled_robust_total

    cells = np.array([np.hstack(list(sums.values())) for sums in (each[0], *each)])
    rule = (aggregation.agents_per_group, aggregation.trimmed_share)
    compiled_robust_total(rule, cells, len(each), np.zeros(2 * len(each)))
    ends = np.cumsum([np.size(value) for value in each[0].values()])
    parts = zip(each[0].items(), np.split(cells[0].copy(), ends[:-1]), strict=True)
    return {name: part.reshape(np.shape(like))[()] for (name, like), part in parts}
