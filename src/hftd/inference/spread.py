"""How large a model's values are, from the pooled sums."""

from dataclasses import dataclass

import numpy as np

from hftd.site.calibration import EDGES_IN_DEVIATIONS, Bins
from hftd.site.moments import MomentSums
from hftd.solvers.equations import Equations
from hftd.solvers.solver import standard_deviation
from hftd.td.features import to_array
from hftd.types import Floats


@dataclass(frozen=True)
class ValueSpread:
    """How large a model's values are.

    Attributes:
        value_norm: The root mean square of the transitions' values.
        mean: Their mean. With a clock, it is that of the first rows' values.
        deviation: The standard deviation of the same values.
        contributions: Those of `ValueSums`, if the sites were asked for them.
    """

    value_norm: float
    mean: float
    deviation: float
    contributions: Floats | None = None

    def bins(self, theta: Floats) -> Bins:
        """Return those for a calibration, by the values of this model or one like it."""
        return Bins(theta, self.mean + self.deviation * EDGES_IN_DEVIATIONS)


def spread_from_matrices(equations: Equations, moments: MomentSums, theta: Floats) -> ValueSpread:
    if equations.design.windows:
        # The values are those over the whole horizon.
        theta = np.where(np.arange(len(theta)) < equations.design.static_size, theta, 0.0)
    centred = _without_intercept(equations, theta)
    products = moments.td.C if moments.start_products is None else moments.start_products
    squares = float(abs(centred @ to_array(products) @ centred))
    return spread_from_squares(
        equations, moments, theta, equations.system.value_norm(theta), squares
    )


def spread_from_squares(
    equations: Equations,
    moments: MomentSums,
    theta: Floats,
    value_norm: float,
    centred_squares: float,
) -> ValueSpread:
    """Values are measured from the intercept before they are squared, to keep their digits."""
    mean_row = moments.td.mean_row
    count = moments.td.weight
    if equations.design.clock:
        mean_row = moments.everyone.mean_start.to_array()
        count = moments.everyone.episodes
    centred_mean = float(mean_row @ _without_intercept(equations, theta))
    deviation = standard_deviation(centred_mean, centred_squares / count)
    return ValueSpread(value_norm, float(mean_row @ theta), deviation)


def _without_intercept(equations: Equations, theta: Floats) -> Floats:
    return np.append(0.0, theta[1:]) if equations.design.has_intercept else theta
