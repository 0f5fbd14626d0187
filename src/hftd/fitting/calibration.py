"""Calibration: predicted values against realised returns, summed by bin of the prediction."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.pooling import Pooled, standard_deviation
from hftd.fitting.results import CalibrationBin
from hftd.fitting.setup import PerFeature
from hftd.fitting.site import Site
from hftd.fitting.small_cells.sizes import cell_sizes, episodes_with, rounded_up
from hftd.fitting.solution import Solution
from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part
from hftd.types import Bools, Floats, Ints

EDGES_IN_DEVIATIONS = np.arange(-3, 3.1, 0.5) + 0.25
BINS = len(EDGES_IN_DEVIATIONS) + 1

PerBin = Annotated[Floats, Shape(BINS)]


@dataclass(frozen=True)
class Calibrating:
    """The model to calibrate, its bins, and whether it `completes` censored episodes' returns."""

    theta: PerFeature
    edges: Annotated[Floats, Shape(BINS - 1)]
    completes: bool

    @classmethod
    def of(cls, pooled: Pooled, solution: Solution) -> "Calibrating":
        theta = solution.theta
        mean = float(pooled.mean_row @ theta)
        deviation = standard_deviation(mean, solution.value_norm**2)
        if solution.start_norm is not None:
            mean = float(pooled.everyone.mean_start @ theta)
            deviation = standard_deviation(mean, solution.start_norm**2)
        calibrated = theta if solution.training is None else solution.training
        return cls(calibrated, mean + deviation * EDGES_IN_DEVIATIONS, pooled.completes_returns)


@dataclass(frozen=True)
class CalibrationSums(Part):
    """At most so many rows are `withheld` for a site's `min_cell`."""

    rows: PerBin
    predicted: PerBin
    realised: PerBin
    withheld: Count

    @classmethod
    def of(cls, site: Site, calibrating: Calibrating) -> "CalibrationSums":
        """Over the rows that have returns; with a holdout, over the held-out ones."""
        values = site.phi @ calibrating.theta
        returns = site.completed_returns(values) if calibrating.completes else site.returns
        scored = ~np.isnan(returns)
        if site.options.holdout is not None:
            scored &= site.held_rows
        if site.options.horizon:
            # Among later rows, the time left alone would make any model look well calibrated.
            scored &= site.log.step == 0
        bins = np.searchsorted(calibrating.edges, values[scored])
        rows = np.bincount(bins, minlength=BINS)
        shown = rows >= site.smallest_cell
        withheld = 0
        if site.min_cell > 1:
            shown = _without_small_bins(shown, bins, site.log.episode[scored], site.min_cell)
            withheld = rounded_up(int(rows[~shown].sum()), site.min_cell)
        kept = shown.astype(float)
        return cls(
            rows=kept * rows,
            predicted=kept * np.bincount(bins, values[scored], BINS),
            realised=kept * np.bincount(bins, returns[scored], BINS),
            withheld=withheld,
        )

    def bins(self) -> list[CalibrationBin]:
        sums = zip(self.rows, self.predicted, self.realised, strict=True)
        return [
            CalibrationBin(rows=int(rows), predicted=predicted / rows, realised=realised / rows)
            for rows, predicted, realised in sums
            if rows
        ]


def _without_small_bins(shown: Bools, bins: Ints, episode: Ints, min_cell: int) -> Bools:
    """The withheld bins are the total less the others, so together they must not be small."""
    sizes = cell_sizes(bins, episode)
    sizes = np.pad(sizes, (0, BINS - len(sizes)))
    shown = shown & (sizes >= min_cell)
    if 0 < episodes_with(~shown[bins], episode) < min_cell:
        shown[np.where(shown, sizes, np.inf).argmin()] = False
    return shown
