"""What a fit reports."""

from pydantic import Field

from hftd.core.results import Result
from hftd.core.types import Json
from hftd.fitting.holdout import CalibrationBin, HoldoutResult
from hftd.fitting.model import Model


class SiteResult(Result):
    """`start_value` is the shared model's mean over this site's first rows."""

    name: str
    episodes: int
    transitions: int
    start_value: float | None
    start_value_se: float | None


class FitResult(Result):
    """`gaps` is each round's relative distance from the pooled LSTD solution.

    `interval_factor` times a standard error is half the width of a 95% interval.
    """

    start_value: float
    start_value_se: float | None
    interval_factor: float
    coefficients: dict[str, float]
    coefficient_se: dict[str, float]
    episodes: int
    transitions: int
    censored_rows: int
    rounds: int
    converged: bool
    gaps: list[float] = Field(repr=False)
    bytes_sent: int
    lstd_bytes: int
    sites: list[SiteResult]
    holdout: HoldoutResult | None
    calibration: list[CalibrationBin] = Field(repr=False)
    warnings: list[str]
    notes: list[str]
    options: Json
    deployment: Json | None = None
    model: Model = Field(exclude=True, repr=False)
