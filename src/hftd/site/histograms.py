"""The query from which quantiles are found: how many values lie below each of some edges."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.logs.periods import end_times, state_changes
from hftd.protocol.fields import Shape
from hftd.protocol.query import Content
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.types import Floats

# Stands for the times at which episodes of periods end. No column has this name.
END_TIMES = ""

PerEdge = Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Histogram(SumOverRows[dict[str, PerEdge]]):
    """Asks for those counts, by column."""

    content = Content.COUNTS

    edges: dict[str, PerEdge]

    def part(self, rows: Rows) -> dict[str, Floats]:
        counts: dict[str, Floats] = {}
        for column, edges in self.edges.items():
            below = np.searchsorted(np.sort(_values(rows, column)), edges)
            counts[column] = below.astype(float)
        return counts

    def fault_in(self, part: dict[str, Floats]) -> str | None:
        lengths = [
            {name: len(array) for name, array in each.items()} for each in (part, self.edges)
        ]
        return None if lengths[0] == lengths[1] else "it counts at other edges"


def _values(rows: Rows, column: str) -> Floats:
    log = rows.recorded
    if column == END_TIMES:
        return end_times(rows.followed)
    values = log.columns[column]
    assert isinstance(values, np.ndarray)
    return values[state_changes(log)]
