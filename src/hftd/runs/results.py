"""The results of simulations. Errors are squared distances from the target θ*."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from hftd.core.results import Array, Result
from hftd.core.types import Json

if TYPE_CHECKING:
    import polars


class Curve(Result):
    """The mean parameter error over the repeats, and its standard error."""

    round: list[int]
    error: list[float]
    error_se: list[float] | None = None


class RunResult(Result):
    """`theta`, `errors` and `value_errors` have one entry per repeat."""

    theta: Array
    target: Array | None = None
    error: float | None = None
    value_error: float | None = None
    errors: Array | None = None
    value_errors: Array | None = None
    curve: Curve
    updates: int
    seconds: float
    bytes_sent: int
    step_size: float | None
    agents: int
    start_value: float | None = None
    target_start_value: float | None = None
    value_map: Json | None = Field(default=None, repr=False)
    warnings: list[str]
    config: Json


class MethodResult(Result):
    """One method of a comparison. If it diverged, its figures are None."""

    method: str
    diverged: bool = False
    step_size: float | None = None
    error: float | None = None
    error_se: float | None = None
    value_error: float | None = None
    times_limit: float | None = None
    transitions: float | None = None
    bytes_sent: int | None = None
    curve: Curve | None = None


class Comparison(Result):
    methods: list[MethodResult]
    statistical_limit: float | None
    warnings: list[str]
    config: Json


class SweepPoint(Result):
    """`settings` holds the swept keys. Curves are kept for small sweeps only."""

    settings: Json
    diverged: bool
    error: float | None = None
    errors: list[float] | None = None
    value_errors: list[float] | None = None
    curve: Curve | None = None


class Sweep(Result):
    keys: list[str]
    points: list[SweepPoint]
    warnings: list[str]
    config: Json

    def table(self) -> "polars.DataFrame":
        """One row per point and repeat. A key whose values differ in kind becomes JSON text."""
        import json

        import polars

        columns: dict[str, Any] = {}
        for key in self.keys:
            values = [point.settings[key] for point in self.points]
            kinds = {type(value) for value in values}
            if not (kinds <= {int, float} or kinds in ({str}, {bool})):
                values = [
                    value if isinstance(value, str) else json.dumps(value) for value in values
                ]
            columns[key] = polars.Series(values, strict=False)
        counts = [(self.config | point.settings)["repeats"] for point in self.points]
        columns["repeat"] = [list(range(count)) for count in counts]
        for name in ("error", "value_error"):
            values = [
                getattr(point, name + "s") or [None] * count
                for point, count in zip(self.points, counts, strict=True)
            ]
            columns[name] = polars.Series(values, dtype=polars.List(polars.Float64))
        columns["diverged"] = [point.diverged for point in self.points]
        return polars.DataFrame(columns).explode("repeat", "error", "value_error")


class Verdict(Result):
    claim: str
    holds: bool
    evidence: list[str]


class Reproduction(Result):
    """`figures` holds the curves of each panel, as the report draws them."""

    verdicts: list[Verdict]
    figures: list[Json] = Field(repr=False)
    speed_up: list[Json]
    tasks: list[Json] = Field(repr=False)
    warnings: list[str]
    config: Json
