"""The sums of a check: the errors of what `predict` gives, and which levels the rows have."""

import math
from dataclasses import dataclass

import numpy as np

from hftd.inference.small_samples import interval_factor
from hftd.logs.columns import Labels
from hftd.protocol.fields import Count
from hftd.protocol.parts import ByName, Part
from hftd.results.model import Model
from hftd.results.prediction.predicting import needing_data, rows_using
from hftd.site.accuracy import ErrorSums
from hftd.site.calibration import CalibrationSums, is_scored, outcomes
from hftd.site.rows import Rows
from hftd.types import Bools, Floats


@dataclass(frozen=True)
class ClusterSums(Part):
    """What a bias's standard error needs. A cluster has n rows, whose errors add up to s.

    Attributes:
        products: The sums of the products of 1, n and s, over the episodes.
        named: Or else n and s of each cluster that a column names, since those may span sites.
    """

    products: Floats
    named: ByName

    @classmethod
    def of(cls, rows: Rows, scored: Bools, errors: Floats) -> "ClusterSums":
        clusters = rows.log.clusters
        codes = rows.log.cluster[scored]
        count = len(clusters.levels) if clusters else 0
        sums = np.column_stack([np.bincount(codes, each, count) for each in (None, errors)]).astype(
            float
        )
        if clusters:
            return cls(np.zeros((3, 3)), ByName(clusters.levels, sums))
        return cls(_products(sums), ByName([], np.zeros((0, 2))))

    def error_of_bias(self, bias: float) -> tuple[float | None, float]:
        """Return the standard error, and what to multiply it by for a 95% interval."""
        products = self.products + _products(self.named.sums)
        clusters, rows, _ = products[0]
        if clusters < 2:
            return None, interval_factor(1)
        centring = np.array([0.0, -bias, 1.0])
        squares = max(0.0, float(centring @ products @ centring)) * clusters / (clusters - 1)
        return math.sqrt(squares) / rows, interval_factor(clusters - 1)


def _products(sums: Floats) -> Floats:
    filled = sums[sums[:, 0] > 0]
    table = np.column_stack([np.ones(len(filled)), filled])
    return np.asarray(table.T @ table)


@dataclass(frozen=True)
class CheckSums(Part):
    """Sums over some rows.

    Attributes:
        levels: By column, the transitions that have each level.
        without_value: The rows that are not scored, since `predict` leaves them empty.
    """

    errors: ErrorSums
    clusters: ClusterSums
    calibration: CalibrationSums
    levels: dict[str, ByName]
    without_value: Count

    @classmethod
    def of(cls, rows: Rows, model: Model, edges: Floats) -> "CheckSums":
        """The `edges` are those of the calibration's bins."""
        values = values_of(rows, model)
        returns = outcomes(rows, model.theta, values)
        lacks_value = is_scored(rows) & rows_using(rows.phi, needing_data(model), model)[0]
        scored = is_scored(rows) & ~lacks_value
        errors = (values - returns)[scored]
        bins = np.searchsorted(edges, values[scored])
        state = rows.transitions.state
        levels = {
            column: ByName(
                labels.levels, 1.0 * np.bincount(labels.codes[state], None, len(labels.levels))
            )
            for column, labels in rows.log.columns.items()
            if isinstance(labels, Labels)
        }
        return cls(
            errors=ErrorSums.of(errors),
            clusters=ClusterSums.of(rows, scored, errors),
            calibration=CalibrationSums.of(bins, values[scored], returns[scored]),
            levels=levels,
            without_value=int(lacks_value.sum()),
        )


def values_of(rows: Rows, model: Model) -> Floats:
    """Return what `predict` would give the rows."""
    design = model.design
    time = rows.log.elapsed if design.clock else np.zeros(rows.log.rows)
    values = rows.phi @ model.theta
    if design.clock:
        values += (time == 0) * model.start_shift
    time_left = design.timing.horizon - time if design.timing else None
    return model.return_range.nearest(values, time_left)
