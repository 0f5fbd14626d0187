"""Checks on a model's predictions: against realised returns, their range, and other models'."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part
from hftd.site.bounds import BoundCounts, PerCandidate
from hftd.site.rows import Rows
from hftd.site.setup import PerFeature
from hftd.site.site import SumOverRows
from hftd.site.small_cells.account import cell_sizes, episodes_with, rounded_up
from hftd.types import Bools, Floats, Ints

EDGES_IN_DEVIATIONS = np.arange(-3, 3.1, 0.5) + 0.25
BINS = len(EDGES_IN_DEVIATIONS) + 1

PerBin = Annotated[Floats, Shape(BINS)]


@dataclass(frozen=True)
class CalibrationModel:
    """The model to calibrate, and its bins. Its values complete censored episodes' returns."""

    theta: PerFeature
    edges: Annotated[Floats, Shape(BINS - 1)]


@dataclass(frozen=True)
class CalibrationSums(Part):
    """Sums by bin. At most so many rows are `withheld` for a site's `min_cell`."""

    rows: PerBin
    predicted: PerBin
    realised: PerBin
    withheld: Count

    @classmethod
    def of(cls, rows: Rows, model: CalibrationModel) -> "CalibrationSums":
        """Sum over the rows that have returns; with a holdout, over the held-out ones."""
        values = rows.phi @ model.theta
        returns = rows.completed_returns(values)
        scored = ~np.isnan(returns)
        if rows.options.holdout is not None:
            scored &= rows.is_held_out
        if rows.options.horizon:
            # Among later rows, the time left alone would make any model look well calibrated.
            scored &= rows.log.step == 0
        bins = np.searchsorted(model.edges, values[scored])
        counts = np.bincount(bins, minlength=BINS)
        shown = counts >= rows.smallest_cell
        withheld = 0
        if rows.min_cell > 1:
            shown = _without_small_bins(shown, bins, rows.log.episode[scored], rows.min_cell)
            withheld = rounded_up(int(counts[~shown].sum()), rows.min_cell)
        kept = shown.astype(float)
        return cls(
            rows=kept * counts,
            predicted=kept * np.bincount(bins, values[scored], BINS),
            realised=kept * np.bincount(bins, returns[scored], BINS),
            withheld=withheld,
        )


def _without_small_bins(shown: Bools, bins: Ints, episode: Ints, min_cell: int) -> Bools:
    """The withheld bins are the total less the others, so together they must not be small."""
    sizes = cell_sizes(bins, episode)
    sizes = np.pad(sizes, (0, BINS - len(sizes)))
    shown = shown & (sizes >= min_cell)
    if 0 < episodes_with(~shown[bins], episode) < min_cell:
        shown[np.where(shown, sizes, np.inf).argmin()] = False
    return shown


@dataclass(frozen=True)
class ModelChecks(Part):
    calibration: CalibrationSums
    bounds: BoundCounts


@dataclass(frozen=True)
class Calibrate(SumOverRows[ModelChecks]):
    """Asks for the calibration of a model, and for counts beyond some candidate `bounds`.

    A `typical` value tells how near 0 a return counts as 0.
    """

    calibrated: CalibrationModel
    bounds: PerCandidate
    typical: float

    def part(self, rows: Rows) -> ModelChecks:
        calibration = CalibrationSums.of(rows, self.calibrated)
        return ModelChecks(calibration, BoundCounts.of(rows, self.bounds, self.typical))


@dataclass(frozen=True)
class ValidationErrors(Part):
    """The rows that were scored, and each model's sum of squared errors."""

    rows: Count
    squares: Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Validate(SumOverRows[ValidationErrors]):
    """Asks for the errors of trial models. Their median completes censored returns."""

    models: Annotated[Floats, Shape("features", None)]

    def part(self, rows: Rows) -> ValidationErrors:
        values = rows.phi @ self.models
        returns = rows.returns
        if not rows.log.complete.all():
            returns = rows.completed_returns(np.median(values, axis=1))
        scored = rows.is_set_aside & ~np.isnan(returns)
        weight = rows.options.row_weight(len(rows.transitions), rows.log.episodes)
        errors = returns[scored, None] - values[scored]
        return ValidationErrors(int(scored.sum()), weight * np.square(errors).sum(axis=0))

    def fault_in(self, part: ValidationErrors) -> str | None:
        return None if len(part.squares) == self.models.shape[1] else "it scores other models"
