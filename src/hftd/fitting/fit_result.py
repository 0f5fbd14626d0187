"""`FitResult`: a fit's findings, and what can be done with them in a script or a notebook."""

from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field, InstanceOf

from hftd.fitting.predict import Prediction, predict
from hftd.fitting.results import Findings, GroupResult, SiteResult
from hftd.fitting.stored import COEFFICIENT_COLUMNS, KIND, coefficient_rows, files
from hftd.fitting.valuation import Unseen
from hftd.logs.sources import Source
from hftd.reports import fit_summary
from hftd.reports.blocks import with_error
from hftd.reports.summary import Summarised, Summary
from hftd.results import Result
from hftd.storage.folders import Origin, new_folder
from hftd.types import PathLike

COLUMN_TYPES: dict[object, type[pl.DataType]] = {str: pl.String, int: pl.Int64}


class FitResult(Summarised, Findings):
    """What `fit` and a study return.

    Attributes:
        start_value: The model's mean value of the episodes' first rows.
        start_value_se: Its standard error, clustered by episode or by `cluster`. It is None with
            fewer than two clusters.
        mean_return: What happened: the mean return of all episodes, which uses no features. It
            is None if censoring hides more than 1% of it.
        mean_return_se: Its standard error.
        interval_factor: Times a standard error, it is half the width of a 95% interval.
        coefficients: By feature, in the columns' own units. With a horizon, at the start.
        coefficient_se: Their standard errors.
        base_levels: By column, the level that its coefficients are differences from.
        terms: In a wide fit, each term's importance and largest effects, the most important first.
        episodes: The episodes of all sites.
        transitions: The transitions of all sites.
        censored_rows: The number of censored episodes, whose last rows are only next states.
        features: How many the model has.
        ridge: The ridge that was used; 0 for none.
        method: The method that was used.
        rounds: The rounds of training; 1 for `lstd`. In a wide fit, each is one exchange.
        exchanges: All exchanges with the sites, from the first to the last.
        converged: Whether training stopped by itself.
        gaps: The relative distance from the pooled solution, at the start and after each round.
            A wide fit can only estimate it, and errs on the high side.
        bytes_sent: The content of all queries and answers.
        lstd_bytes: That less the rounds of training. In a narrow fit, `lstd` would send as much.
        sites: One row per site, in the order of their names. A secure study has only those of
            the sites that share them.
        groups: One row per level of each `by` column, with the reference level first.
        holdout: Whether sharing helps, if episodes were held out.
        calibration: Predicted values against realised returns.
        warnings: What may make these figures mislead, and what to do about it.
        notes: What to keep in mind when reading them.
        reading: How the data were read.
        options: The options, with their defaults filled in.
        deployment: For a study: whether it was `secure`, its number of `sites`, and the seconds and
            bytes of a typical round. A site's own copy names the `site`.
        model: What `predict` uses. It is not part of `to_dict()`.
        origin: The files, date and version that it comes from. It is not part of `to_dict()`.

    Examples:
        >>> result = hftd.fit(config=hftd.example() / "flights.toml")
        >>> half_width = result.interval_factor * result.start_value_se
        >>> print(f"{result.start_value:.2f} ± {half_width:.2f}")
        -16.76 ± 0.49
    """

    origin: InstanceOf[Origin] = Field(exclude=True, repr=False)

    def __repr__(self) -> str:
        return (
            f"FitResult(mean_return={with_error(self.mean_return, self.mean_return_se)}, "
            f"start_value={with_error(self.start_value, self.start_value_se)}, "
            f"episodes={self.episodes}, sites={len(self.sites)}, warnings={len(self.warnings)})"
        )

    def summary(self) -> str:
        """The tables that the command prints, and the warnings.

        Returns:
            Text, which a notebook shows as tables.

        Examples:
            >>> summary = hftd.fit(config=hftd.example() / "flights.toml").summary()
            >>> "what happened" in summary
            True
        """
        return self._summary()

    def _summary(self) -> Summary:
        return Summary.of(fit_summary.fit(self.to_dict()), self.warnings)

    def coefficient_frame(self) -> pl.DataFrame:
        """The coefficients as a table.

        Returns:
            A Polars frame with `feature`, `coefficient`, `standard_error`, and the 95% interval
            from `low` to `high`.

        Examples:
            >>> result = hftd.fit(config=hftd.example() / "flights.toml")
            >>> result.coefficient_frame()["feature"][0]
            'intercept'
        """
        schema = dict(zip(COEFFICIENT_COLUMNS, [pl.String, pl.Float64, pl.Float64], strict=True))
        half_width = self.interval_factor * pl.col("standard_error")
        return pl.DataFrame(coefficient_rows(self), schema, orient="row").with_columns(
            low=pl.col("coefficient") - half_width, high=pl.col("coefficient") + half_width
        )

    def site_frame(self) -> pl.DataFrame:
        """The sites as a table.

        Returns:
            A Polars frame with a column for each field of a `SiteResult`.

        Examples:
            >>> sites = hftd.fit(config=hftd.example() / "flights.toml").site_frame()
            >>> sites.sort("shrunk_excess")["name"][0]
            'EV'
        """
        return _frame(self.sites, SiteResult)

    def group_frame(self) -> pl.DataFrame:
        """The groups as a table.

        Returns:
            A Polars frame with a column for each field of a `GroupResult`.

        Examples:
            >>> result = hftd.fit(config=hftd.example() / "flights.toml", by="airport")
            >>> result.group_frame()["level"].to_list()
            ['EWR', 'JFK', 'LGA']
        """
        return _frame(self.groups, GroupResult)

    def predict(
        self,
        data: Source,
        *,
        unseen: Unseen = "error",
        time: str | None = None,
        personalized: bool = False,
        site: str | None = None,
        **reading: Any,
    ) -> Prediction:
        """Give each row of a table its value, as `hftd.predict` does.

        Args:
            data: A path, or a Polars or pandas frame. It needs the feature columns only.
            unseen: What a row gets that has a level which the fit never saw.
            time: With a horizon, the column with the time since the episode's start.
            personalized: Whether each row gets its own site's model.
            site: The site whose personalised model all rows get.
            **reading: `decimal`, `sheet`, `encoding`, `missing_values` or `time_unit`.

        Returns:
            The values, with standard errors and intervals unless they are personalised.

        Examples:
            >>> folder = hftd.example()
            >>> result = hftd.fit(config=folder / "flights.toml")
            >>> len(result.predict(folder / "flights.csv.gz").values)
            71123
        """
        return predict(
            self, data, unseen=unseen, time=time, personalized=personalized, site=site, **reading
        )

    def save(self, folder: PathLike) -> Path:
        """Store the result, as `out` would have.

        Args:
            folder: A new folder, for `hftd.load`, `hftd predict` and `hftd report`.

        Returns:
            The folder.

        Examples:
            >>> result = hftd.fit(config=hftd.example() / "flights.toml")
            >>> hftd.load(result.save("delays")).mean_return == result.mean_return
            True
        """
        with new_folder(Path(folder), KIND, self.origin.job) as stored:
            stored.finish(self.to_dict(), files(self), self.origin)
        return Path(folder)


def _frame(rows: list[SiteResult] | list[GroupResult], kind: type[Result]) -> pl.DataFrame:
    fields = kind.model_fields
    schema = {name: COLUMN_TYPES.get(own.annotation, pl.Float64) for name, own in fields.items()}
    return pl.DataFrame([dict(row) for row in rows], schema)
