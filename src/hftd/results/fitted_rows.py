"""What a model keeps of the rows that it was fitted on, to compare other rows with."""

import math

from hftd.site.accuracy import ErrorSums
from hftd.types.result import Result


class NumberSummary(Result):
    """A numeric column's standard deviation, and with `--auto` where most of its values lay."""

    deviation: float
    span: tuple[float, float] | None = None


class ErrorFigures(Result):
    """How far a model's values are from the returns.

    Attributes:
        rows: The rows that were scored.
        rmse: The root mean squared error.
        bias: The mean value less the mean return.
    """

    rows: int
    rmse: float
    bias: float


def error_figures(sums: ErrorSums) -> ErrorFigures | None:
    if not sums.rows:
        return None
    rmse = math.sqrt(sums.squares / sums.rows)
    return ErrorFigures(rows=sums.rows, rmse=rmse, bias=sums.total / sums.rows)


class FitErrors(Result):
    """Those of the linear values in the fit: overall, and at each site that shared them."""

    held_out: bool
    overall: ErrorFigures | None
    sites: dict[str, ErrorFigures | None]
