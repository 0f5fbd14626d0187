"""`FitResult`: what a fit has found, and what can be done with it in a script or a notebook."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl
from pydantic import Field

from hftd.display.blocks import Block, Points, with_error
from hftd.logs.sources import Source
from hftd.results import captions
from hftd.results.fit import answer, tables
from hftd.results.fit.curves import CauseResult, Curve, curve_table
from hftd.results.fit.rows import CalibrationBin, GroupResult, HoldoutResult, SiteResult, TermResult
from hftd.results.log_result import LogResult, options_of
from hftd.results.prediction.predicting import Predictor, RowOptions, Unseen, Until
from hftd.results.prediction.result import Prediction
from hftd.results.prediction.tables import predicted
from hftd.text.escaping import csv_bytes
from hftd.types.result import Result

COEFFICIENT_COLUMNS = ["feature", "coefficient", "standard_error"]
COLUMN_TYPES: dict[object, type[pl.DataType]] = {str: pl.String, int: pl.Int64}


class FitResult(LogResult):
    """What `fit` and a study return.

    Attributes:
        start_value: The model's mean value of the episodes' first rows.
        start_value_se: Its standard error, clustered by episode or by `cluster`. It is None with
            fewer than two clusters.
        mean_return: What happened: the mean return of all episodes, which uses no features. It
            is None if censoring hides more than 1% of it, or half its standard error.
        mean_return_se: Its standard error.
        interval_factor: Times a standard error, it is half the width of a 95% interval.
        coefficients: By feature, in the columns' own units. With a horizon, at the start.
        coefficient_se: Their standard errors. A level with under 10 rows has none.
        base_levels: By column, the level that its coefficients are differences from.
        terms: In a wide fit or with `auto`, each term's importance and largest effects, the most
            important first.
        episodes: The episodes of all sites.
        transitions: The transitions of all sites.
        censored_rows: The number of censored episodes, whose last rows are only next states.
        features: How many the model has.
        ridge: The ridge that was used; 0 for none. With `auto`, a factor on each term's own.
        trace: The λ that was used.
        method: The method that was used.
        rounds: The rounds of training; 1 for `lstd`. In a wide fit, each is one exchange.
        exchanges: All exchanges with the sites, from the first to the last.
        converged: Whether training stopped by itself. If not, the model's figures are those of the
            last round, and no answer.
        gaps: The relative distance from the pooled solution, at the start and after each round.
            A wide fit can only estimate it, and errs on the high side.
        bytes_sent: The content of all queries and answers.
        lstd_bytes: That less the rounds of training. In a narrow fit, `lstd` would send as much.
        sites: One row per site, in the order of their names. A secure study has only those of
            the sites that share them.
        groups: One row per level of each `by` column, with the reference level first.
        curve: The mean return and survival over time. Periods and events have one, and so have
            steps with a horizon or with causes.
        causes: The incidence of each of the `causes` that were listed.
        time_unit: What the horizon, the discount, a rate and the curve count, if that is known.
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

    KIND: ClassVar[str] = "fit"

    start_value: float
    start_value_se: float | None
    coefficients: dict[str, float]
    coefficient_se: dict[str, float]
    base_levels: dict[str, str]
    terms: list[TermResult]
    rounds: int
    converged: bool
    gaps: list[float] = Field(repr=False)
    lstd_bytes: int
    sites: list[SiteResult]
    groups: list[GroupResult]
    curve: Curve | None = Field(repr=False)
    causes: list[CauseResult]
    time_unit: str | None
    holdout: HoldoutResult | None
    calibration: list[CalibrationBin] = Field(repr=False)

    def __repr__(self) -> str:
        return (
            f"FitResult(mean_return={with_error(self.mean_return, self.mean_return_se)}, "
            f"start_value={with_error(self.start_value, self.start_value_se)}, "
            f"episodes={self.episodes}, sites={len(self.sites)}, warnings={len(self.warnings)})"
        )

    def coefficient_frame(self) -> pl.DataFrame:
        """Return the coefficients as a table.

        Returns:
            A Polars frame with `feature`, `coefficient`, `standard_error`, and the 95% interval
            from `low` to `high`.
        """
        schema = dict(zip(COEFFICIENT_COLUMNS, [pl.String, pl.Float64, pl.Float64], strict=True))
        half_width = self.interval_factor * pl.col("standard_error")
        return pl.DataFrame(self._coefficient_rows(), schema, orient="row").with_columns(
            low=pl.col("coefficient") - half_width, high=pl.col("coefficient") + half_width
        )

    def site_frame(self) -> pl.DataFrame:
        """Return the sites as a table.

        Returns:
            A Polars frame with a column for each field of a `SiteResult`.
        """
        return _frame(self.sites, SiteResult)

    def group_frame(self) -> pl.DataFrame:
        """Return the groups as a table.

        Returns:
            A Polars frame with a column for each field of a `GroupResult` that is one value.
        """
        return _frame(self.groups, GroupResult)

    def curve_frame(self) -> pl.DataFrame:
        """Return the curves as a table.

        Returns:
            A Polars frame with a row for each point and a column for each field of a `Curve`.
            All episodes come first. The groups follow, with their `column` and `level`.
        """
        curves = [(group.curve, group.column, group.level) for group in self.groups if group.curve]
        return pl.concat(itertools.starmap(curve_table, [(self.curve, None, None), *curves]))

    def predict(
        self,
        data: Source,
        *,
        unseen: Unseen = "error",
        time: str | None = None,
        until: Until = None,
        horizon: float | None = None,
        at_start: bool = False,
        raw: bool = False,
        explain: bool = False,
        personalized: bool = False,
        site: str | None = None,
        **reading: Any,
    ) -> Prediction:
        """Give each row of a table its value, as `hftd.predict` does.

        Args:
            data: A path, or a Polars or pandas frame. It needs the feature columns only.
            unseen: What a row gets that has a level which the fit never saw.
            time: With a horizon, the column with the time since the episode's start.
            until: For a model with a history, the date as of which an event table is valued.
            horizon: The time after that date whose rewards count, if it is not the fit's.
            at_start: Whether each row is its episode's first.
            raw: Whether to give the linear values, even where they are impossible.
            explain: Whether to split each value into a base and a contribution of each term.
            personalized: Whether each row gets its own site's model.
            site: The site whose personalised model all rows get.
            **reading: `decimal`, `sheet`, `encoding`, `missing_values` and the like.

        Returns:
            The values, with standard errors and intervals unless they are personalised.

        Examples:
            >>> folder = hftd.example()
            >>> result = hftd.fit(config=folder / "flights.toml")
            >>> len(result.predict(folder / "flights.csv.gz").values)
            71123
        """
        options = RowOptions(
            unseen, time, personalized, site, at_start, raw, until, horizon, explain
        )
        return predicted(Predictor.of(self.model, {}, None, options, reading), data)

    def _coefficient_rows(self) -> list[tuple[str, float, float | None]]:
        errors = self.coefficient_se
        return [(name, value, errors.get(name)) for name, value in self.coefficients.items()]

    def _coefficients(self) -> tables.Coefficients:
        return {name: (value, error) for name, value, error in self._coefficient_rows()}

    def _answer(self) -> Points:
        sentences = [answer.headline(self, self.start_value, self.start_value_se)]
        sentences += answer.about_history(self)
        sentences += answer.about_causes(self, self.curve, self.causes)
        sentences += answer.about_groups(self.groups)
        if not self.model.flaw:
            sentences += answer.about_sites(self, self.sites)
            sentences += answer.about_effects(self, self._coefficients(), self.terms)
        if self.holdout:
            sentences += answer.about_sharing(self.holdout)
        return Points("What we found", [*sentences, captions.rests_on(self, len(self.sites))])

    def _tables(self) -> list[Block]:
        caption = captions.basis(self, len(self.sites), [_about_training(self)])
        has_model = not self.model.flaw
        start_value = self.start_value if has_model else None
        blocks: list[Block] = [tables.headline(self, start_value, self.start_value_se, caption)]
        if self.curve and self.causes:
            blocks.append(tables.cause_table(self, self.curve, self.causes, self.groups))
        for _, groups in itertools.groupby(self.groups, lambda group: group.column):
            blocks.append(tables.group_table(list(groups), has_model))
        if not has_model:
            return [*blocks, *captions.closing(self)]
        if self.sites:
            blocks.append(tables.site_table(self, self.sites))
        coefficients = self._coefficients()
        if self.terms:
            blocks.append(tables.term_table(self.terms))
        if self.terms and not options_of(self).auto:
            blocks.append(tables.largest_effects(self, self.terms, coefficients))
        if not (self.terms or options_of(self).auto):
            blocks.append(tables.coefficient_table(self, coefficients, self.base_levels))
        if self.holdout:
            blocks.append(tables.holdout_table(self, self.holdout))
        return [*blocks, *captions.closing(self)]

    def _files(self) -> dict[str, bytes]:
        files = {
            "coefficients.csv": csv_bytes(COEFFICIENT_COLUMNS, self._coefficient_rows()),
            "sites.csv": _csv(self.sites, SiteResult),
        }
        if self.curve:
            curves = self.curve_frame()
            files["curves.csv"] = csv_bytes(curves.columns, curves.rows())
        return files | ({"groups.csv": _csv(self.groups, GroupResult)} if self.groups else {})


def took_rounds(result: FitResult) -> bool:
    """Tell whether the model was trained, and not solved at once."""
    return result.bytes_sent > result.lstd_bytes


def _about_training(result: FitResult) -> str:
    method = result.method
    if method != options_of(result).method:
        method += " (chosen automatically)"
    status = "converged" if result.converged else "NOT converged"
    status += f" in round {result.rounds:,}"
    if not took_rounds(result):
        status = "solved at once"
    in_all = f"; {result.exchanges:,} exchanges in all" if result.exchanges else ""
    return f"Training: {method}, {status}{in_all}."


def _csv(rows: Sequence[Result], kind: type[Result]) -> bytes:
    columns = _plain_fields(kind)
    return csv_bytes(columns, [[getattr(row, column) for column in columns] for row in rows])


def _plain_fields(kind: type[Result]) -> list[str]:
    return [name for name in kind.model_fields if name not in ("curve", "causes")]


def _frame(rows: list[SiteResult] | list[GroupResult], kind: type[Result]) -> pl.DataFrame:
    schema = {
        name: COLUMN_TYPES.get(kind.model_fields[name].annotation, pl.Float64)
        for name in _plain_fields(kind)
    }
    return pl.DataFrame({name: [getattr(row, name) for row in rows] for name in schema}, schema)
