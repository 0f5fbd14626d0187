"""The range that returns can have, such as 0 to 1, found from counts and not from extremes.

Sites propose a bound at which episodes pile up. It holds if no return anywhere lies beyond it.
Zero needs no pile: returns that all have one sign are taken to keep it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Content
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.types import Floats

ALWAYS_TRIED = (0.0, 1.0)
CANDIDATES = len(ALWAYS_TRIED) + 2
SMALLEST_SHARE_IN_A_PILE = 0.05
SAME_RETURN = 1e-12

PerCandidate = Annotated[Floats, Shape(CANDIDATES)]


def proposals(rows: Rows) -> frozenset[float]:
    """The lowest and the highest return, if several episodes share it."""
    returns = rows.returns[rows.log.starts[rows.log.complete]]
    if not len(returns):
        return frozenset()
    fewest = max(2, rows.rule.min_cell, SMALLEST_SHARE_IN_A_PILE * len(returns))
    extremes = (float(f"{extreme:.13g}") for extreme in (returns.min(), returns.max()))
    return frozenset(extreme for extreme in extremes if _count_at(returns, extreme) >= fewest)


def candidates(proposed: Collection[float]) -> Floats:
    return np.array([*ALWAYS_TRIED, min(proposed, default=0.0), max(proposed, default=0.0)])


def _count_at(returns: Floats, bound: float) -> int:
    return int(np.isclose(returns, bound, rtol=SAME_RETURN, atol=0).sum())


@dataclass(frozen=True)
class BoundCounts(Part):
    """Counts for each candidate: the rows' returns beyond it, and the episodes' at it."""

    returns_below: PerCandidate
    returns_above: PerCandidate
    returns_at: PerCandidate

    @classmethod
    def of(cls, rows: Rows, bounds: Floats, typical: float) -> "BoundCounts":
        """Near 0, a return is judged on the scale of a `typical` value."""
        log = rows.log
        so_far = rows.completed_returns(np.zeros(log.rows))[rows.transitions.state]
        whole = rows.returns[log.starts[log.complete]]
        slack = SAME_RETURN * np.maximum(abs(bounds), typical)
        return cls(
            returns_below=np.array([(so_far < bound).sum() for bound in bounds - slack]),
            returns_above=np.array([(so_far > bound).sum() for bound in bounds + slack]),
            returns_at=np.array([_count_at(whole, bound) for bound in bounds]),
        )


@dataclass(frozen=True)
class CountBounds(SumOverRows[BoundCounts]):
    """Asks for the counts at some candidate `bounds`. A `typical` value tells what counts as 0."""

    content = Content.COUNTS

    bounds: PerCandidate
    typical: float

    def part(self, rows: Rows) -> BoundCounts:
        return BoundCounts.of(rows, self.bounds, self.typical)
