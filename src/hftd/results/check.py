"""`Check`: how a stored model does on new outcomes, beside how it did in its fit."""

from typing import Literal

from hftd.display.blocks import Block, Points, Table, interval, shown, with_interval
from hftd.display.summary import Summarised
from hftd.errors import listing
from hftd.results.fit.rows import CalibrationBin
from hftd.results.fitted_rows import ErrorFigures
from hftd.types.result import Result

MOST_SITES = 40
MOST_NAMED = 5


class SiteCheck(Result):
    """One site of the new data.

    Attributes:
        name: The site's name.
        rows: Its rows that were scored.
        rmse: Their root mean squared error.
        bias: Their mean value less their mean return.
        bias_se: Its standard error, if the site has several clusters.
        interval_factor: Times that, it is half the width of a 95% interval.
        fit: The site's figures in the fit, if it has any.
    """

    name: str
    rows: int
    rmse: float
    bias: float
    bias_se: float | None
    interval_factor: float
    fit: ErrorFigures | None


class Drift(Result):
    """How a feature's column differs from what it was in the fit.

    Attributes:
        column: The column.
        kind: "number" or "category".
        size: For a number, how far its mean and its deviation have moved together, in the fit's
            deviations. For a category, twice the share of the rows that would have to change
            their level. It is None if the model does not know what the column was like.
        drifted: Whether that is over 0.2 beyond what chance explains.
        change: What has changed, in words.
    """

    column: str
    kind: Literal["number", "category"]
    size: float | None
    drifted: bool
    change: str


class Check(Summarised):
    """What `check` returns.

    Attributes:
        rows: The rows that were scored. With a horizon, they are the episodes' first.
        rmse: The root mean squared error of the values that `predict` gives them.
        bias: Their mean value less their mean return. Above 0, the model expects too much.
        bias_se: Its standard error, clustered as in the fit.
        interval_factor: Times that, it is half the width of a 95% interval.
        fit: The error and bias of the linear values in the fit, if the model has kept them.
        fit_was_held_out: Whether those are of held-out episodes. If not, they flatter it.
        sites: One row per site.
        calibration: Predicted values against realised returns.
        fit_calibration: The same in the fit.
        drift: One row per feature column, the largest change first.
        failures: A sentence for each limit that is exceeded.
        passed: Whether there is none.
        warnings: What may make these figures mislead.

    Examples:
        >>> folder = hftd.example()
        >>> result = hftd.fit(config=folder / "flights.toml")
        >>> hftd.check(result, folder / "flights.csv.gz", max_rmse=20).failures
        ['The error is 44.11, which is over the limit of 20.']
    """

    rows: int
    rmse: float
    bias: float
    bias_se: float | None
    interval_factor: float
    fit: ErrorFigures | None
    fit_was_held_out: bool
    sites: list[SiteCheck]
    calibration: list[CalibrationBin]
    fit_calibration: list[CalibrationBin]
    drift: list[Drift]
    failures: list[str]
    passed: bool
    warnings: list[str]

    def summary(self) -> str:
        """Return what the command prints, and the warnings.

        Returns:
            Text, which a notebook shows as tables.
        """
        return self._summary()

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [self._answer(), self._site_table(), self._calibration_table()]
        if self.drift:
            rows = [(each.column, each.drifted, each.size, each.change) for each in self.drift]
            blocks.append(Table("Drift", ("column", "drifted", "size", "change"), rows, "", (0, 3)))
        return blocks + ([Points("Over a limit", self.failures)] if self.failures else [])

    def _answer(self) -> Points:
        error = f"On {self.rows:,} rows, the root mean squared error is {shown(self.rmse)}"
        if self.fit:
            rows = (
                "episodes held out from the fit" if self.fit_was_held_out else "the fit's own rows"
            )
            error += f", against {shown(self.fit.rmse)} on {rows}"
        bias = with_interval(self.bias, self.bias_se, self.interval_factor)
        drifted = [each.column for each in self.drift if each.drifted]
        drift = f"These have drifted: {listing(drifted, MOST_NAMED)}." if drifted else None
        points = [f"{error}.", f"On average, a value less what happened is {bias}."]
        return Points("What we found", [*points, drift or "No feature has drifted."])

    def _site_table(self) -> Table:
        def row(name: str, now: "Check | SiteCheck") -> tuple[object, ...]:
            ends = interval(now.bias, now.bias_se, now.interval_factor)
            before = (now.fit.rmse, round(now.fit.bias, 9) + 0.0) if now.fit else (None, None)
            return name, now.rows, now.rmse, before[0], now.bias, ends, before[1]

        sites = self.sites[:MOST_SITES] if len(self.sites) > 1 else []
        rows = [*(row(site.name, site) for site in sites), row("all sites", self)]
        more = len(self.sites) - MOST_SITES
        caption = "Bias is the mean value less the mean return."
        caption += f" --json has {more:,} more sites." * (more > 0)
        header = ("site", "rows", "error", "in the fit", "bias", "95% interval", "in the fit")
        return Table("Error and bias", header, rows, caption)

    def _calibration_table(self) -> Table:
        def in_the_fit(predicted: float) -> float | None:
            nearest = min(
                self.fit_calibration, key=lambda then: abs(then.predicted - predicted), default=None
            )
            return nearest.realised - nearest.predicted if nearest else None

        rows = [
            (
                each.predicted,
                each.realised,
                each.rows,
                each.realised - each.predicted,
                in_the_fit(each.predicted),
            )
            for each in self.calibration
        ]
        header = ("predicted", "observed", "rows", "difference", "in the fit")
        caption = "Each line gathers rows with a like value. The fit's is its nearest such line."
        return Table("Calibration", header, rows, caption, prose=())
