"""The query for the counts from which a study learns which of its cells are small."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Count, Names, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Content
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.small_cells.coarsening import NOT_HELD, CellCounts
from hftd.types import Floats


@dataclass(frozen=True)
class Survey(Part):
    """The counts of each part of the episodes, and what the marks have changed.

    Attributes:
        blanked: The episodes whose numbers count as missing.
        smaller_holdouts: The sites that have marks which may keep an episode out of the holdout.
        clusters: Their names, once the small ones are bundled.
    """

    parts: dict[str, CellCounts]
    blanked: Count
    smaller_holdouts: Count
    clusters: Names


@dataclass(frozen=True)
class CountCells(SumOverRows[Survey]):
    """Asks for those counts, under the coarsening so far."""

    content = Content.COUNTS

    def part(self, rows: Rows) -> Survey:
        cells = rows.cells
        clusters = rows.log.clusters
        return Survey(
            parts=cells.counts,
            blanked=int(cells.blanked.sum()),
            smaller_holdouts=int(NOT_HELD in cells.marks.repaired),
            clusters=frozenset(clusters.levels if clusters else ()),
        )


@dataclass(frozen=True)
class CountObjections(SumOverRows[Annotated[Floats, Shape(None)]]):
    """Asks which cells would help to single out an episode, of the terms tried from `first` on.

    Each cell of each of their families gets a 1 if so.
    """

    content = Content.COUNTS

    first: Count

    def part(self, rows: Rows) -> Floats:
        return np.concatenate(list(rows.cells.cells_to_give_up(self.first).values())).astype(float)
