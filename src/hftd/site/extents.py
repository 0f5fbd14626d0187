"""In a secure study: how far sites must fill up their sums by step and by cluster to be alike."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.logs.periods import Grid
from hftd.protocol.fields import Names, Shape
from hftd.protocol.outlines import Extent
from hftd.protocol.parts import Part
from hftd.site.mean_return import MOST_STEPS
from hftd.site.rows import Rows
from hftd.types import Floats

POWERS_OF_TWO = 2.0 ** np.arange(-32, 64)
# One for a closing row on a cell's edge, and one for the step that a check puts before the first.
SPARE_STEPS = 2


@dataclass(frozen=True)
class ExtentSums(Part):
    """A maximum is no sum, so each site counts itself under a power of two.

    Attributes:
        longest: The sites, by the length that their reported steps stay below.
        clusters: The names of the clusters, if a column has them.
    """

    longest: Annotated[Floats, Shape(len(POWERS_OF_TWO))]
    clusters: Names

    @classmethod
    def of(cls, rows: Rows) -> "ExtentSums":
        log = rows.recorded.respelled({})
        lengths = log.lasts + 1.0 - log.starts
        if log.periods and log.duration is not None:
            lengths = (log.elapsed + log.duration)[log.lasts]
        reached = np.sort(lengths)[-rows.smallest_cell]
        power = np.searchsorted(POWERS_OF_TWO[:-1], reached)
        clusters = frozenset(log.clusters.levels if log.clusters else ())
        return cls(np.eye(len(POWERS_OF_TWO))[power], clusters)

    def extent(self, grid: Grid | None, by_step: bool) -> Extent:
        length = POWERS_OF_TWO[np.flatnonzero(self.longest).max(initial=0)]
        steps = min(MOST_STEPS, math.ceil(length / (grid.width if grid else 1.0))) if by_step else 0
        return Extent(steps + SPARE_STEPS, sorted(self.clusters))
