"""Calibration: predicted values against realised returns, summed by bin of the prediction."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.pooling import Pooled
from hftd.fitting.results import CalibrationBin
from hftd.fitting.site import Site
from hftd.protocol.fields import Shape
from hftd.protocol.parts import Part
from hftd.types import Floats

EDGES_IN_DEVIATIONS = np.arange(-3, 3.1, 0.5) + 0.25
BINS = len(EDGES_IN_DEVIATIONS) + 1

Edges = Annotated[Floats, Shape(BINS - 1)]
PerBin = Annotated[Floats, Shape(BINS)]


@dataclass(frozen=True)
class CalibrationSums(Part):
    rows: PerBin
    predicted: PerBin
    realised: PerBin

    @classmethod
    def of(cls, site: Site, theta: Floats, edges: Floats) -> "CalibrationSums":
        """Over the rows that have returns; with a holdout, over the held-out ones."""
        scored = ~np.isnan(site.returns)
        if site.options.holdout is not None:
            scored &= site.held_rows
        predicted = (site.features.matrix() @ theta)[scored]
        bins = np.searchsorted(edges, predicted)
        rows = np.bincount(bins, minlength=BINS)
        shown = (rows >= site.smallest_cell).astype(float)
        return cls(
            rows=shown * rows,
            predicted=shown * np.bincount(bins, predicted, BINS),
            realised=shown * np.bincount(bins, site.returns[scored], BINS),
        )

    def bins(self) -> list[CalibrationBin]:
        sums = zip(self.rows, self.predicted, self.realised, strict=True)
        return [
            CalibrationBin(rows=int(rows), predicted=predicted / rows, realised=realised / rows)
            for rows, predicted, realised in sums
            if rows
        ]


def bin_edges(pooled: Pooled, theta: Floats) -> Floats:
    mean = float(pooled.mean_row @ theta)
    deviation = math.sqrt(max(0.0, pooled.system.value_norm(theta) ** 2 - mean**2))
    return mean + deviation * EDGES_IN_DEVIATIONS
