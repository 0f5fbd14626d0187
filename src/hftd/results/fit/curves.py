"""What happened over time: a fit's curves, and the causes by which episodes end."""

import polars as pl

from hftd.types.result import Result


class Curve(Result):
    """What happened up to each of some times. A figure is None where no episode was seen so far.

    Attributes:
        time: Since the start or the origin, in the result's `time_unit`, or in steps.
        mean_return: The mean return up to that time, which includes it.
        mean_return_se: Its standard error.
        survival: The share of the episodes that have not terminated by then.
        survival_se: Its standard error.
        at_risk: How many episodes are under observation just before then.
        incidence: By cause, the share of the episodes that have ended by it.
        incidence_se: Their standard errors.
    """

    time: list[float]
    mean_return: list[float | None]
    mean_return_se: list[float | None]
    survival: list[float | None]
    survival_se: list[float | None]
    at_risk: list[int]
    incidence: dict[str, list[float | None]]
    incidence_se: dict[str, list[float | None]]


class CauseResult(Result):
    """One of the `causes`, at the end of the curve: at the horizon, if there is one.

    Attributes:
        name: The cause.
        incidence: The share of the episodes that end by it, where the others can come first.
            It is None if no episode was seen so far.
        incidence_se: Its standard error.
    """

    name: str
    incidence: float | None
    incidence_se: float | None


def curve_table(curve: Curve | None, column: str | None, level: str | None) -> pl.DataFrame:
    """Return a row for each point, under the group's column and level if it is a group's."""
    series = [name for name in Curve.model_fields if not name.startswith("incidence")]
    numbers = {name: getattr(curve, name, []) for name in series}
    for name, values in curve.incidence.items() if curve else ():
        assert curve is not None
        numbers |= {f"incidence[{name}]": values, f"incidence_se[{name}]": curve.incidence_se[name]}
    table = pl.DataFrame(numbers, dict.fromkeys(numbers, pl.Float64) | {"at_risk": pl.Int64})
    group = {"column": pl.lit(column, pl.String), "level": pl.lit(level, pl.String)}
    return table.with_columns(**group).select(*group, pl.exclude(*group))
