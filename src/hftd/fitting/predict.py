"""`predict`: the value of each row of a table, under a fitted model."""

import typing
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field, InstanceOf

from hftd.errors import InputError
from hftd.fitting.model import Model
from hftd.fitting.off_policy import stored as stored_evaluation
from hftd.fitting.off_policy.results import PolicyFindings
from hftd.fitting.results import Findings
from hftd.fitting.stored import KIND
from hftd.fitting.valuation import Unseen, Valuation, require_personalized, time_column, valuation
from hftd.logs.columns import Labels
from hftd.logs.options import ReadingOptions
from hftd.logs.sheets import Sheet
from hftd.logs.sources import Source
from hftd.logs.states import StateFormat, read_states
from hftd.logs.writing import csv_with_columns
from hftd.results import Array, Result, if_recorded
from hftd.storage.folders import Folder
from hftd.types import Floats, PathLike

VALUE_COLUMN = "value"


class PolicyValues(Result):
    """The values of a table's rows under one candidate policy.

    Attributes:
        values: The expected discounted reward from each row's state; NaN if it is left empty.
        standard_errors: Those of the values.
        low: The lower ends of the 95% intervals.
        high: Their upper ends.

    Examples:
        >>> folder = hftd.example()
        >>> result = hftd.evaluate(config=folder / "repairs.toml")
        >>> early = hftd.predict(result, folder / "repairs.csv.gz").policies["early"]
        >>> bool(early.low[0] < early.values[0] < early.high[0])
        True
    """

    values: Array
    standard_errors: Array | None = None
    low: Array | None = None
    high: Array | None = None


class Prediction(Result):
    """What `predict` returns: one entry per row, in the order of the rows.

    Attributes:
        values: The expected discounted reward from each row's state; NaN if it is left empty.
        standard_errors: Those of the values. Personalised values have none.
        low: The lower ends of the 95% intervals.
        high: Their upper ends.
        policies: For an evaluation, each candidate's values. Those above are the logged policy's.
        warnings: What may make these figures mislead.
        sheet: The table as it was read, for `to_csv`. It is not part of `to_dict()`.

    Examples:
        >>> folder = hftd.example()
        >>> result = hftd.fit(config=folder / "flights.toml")
        >>> predicted = hftd.predict(result, folder / "flights.csv.gz")
        >>> bool(predicted.low[0] < predicted.values[0] < predicted.high[0])
        True
    """

    values: Array
    standard_errors: Array | None = None
    low: Array | None = None
    high: Array | None = None
    policies: dict[str, PolicyValues] | None = if_recorded()
    warnings: list[str]
    sheet: InstanceOf[Sheet] = Field(exclude=True, repr=False)

    def to_csv(self, intervals: bool = False) -> bytes:
        """The table with a column of values added, and one for each candidate policy.

        Args:
            intervals: Whether to add the standard errors and the intervals too.

        Returns:
            CSV in UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe.

        Examples:
            >>> folder = hftd.example()
            >>> result = hftd.fit(config=folder / "flights.toml")
            >>> table = hftd.predict(result, folder / "flights.csv.gz").to_csv(intervals=True)
            >>> table.decode().splitlines()[0].split(",")[-4:]
            ['value', 'value_se', 'value_low', 'value_high']
        """
        name = self.sheet.unused_name(VALUE_COLUMN)
        added: dict[str, Floats] = {}
        by_policy: dict[str, Prediction | PolicyValues] = {"": self, **(self.policies or {})}
        for policy, own in by_policy.items():
            columns = _columns(own, intervals)
            title = f"{name}_{policy}" if policy else name
            while policy and any(self._is_taken(title + ending, added) for ending in columns):
                title += "_"
            added |= {title + ending: values for ending, values in columns.items()}
        return csv_with_columns(self.sheet, added)

    def _is_taken(self, title: str, added: Collection[str]) -> bool:
        return title in added or self.sheet.has_column(title)


def _columns(predicted: Prediction | PolicyValues, intervals: bool) -> dict[str, Floats]:
    """By the endings of their titles."""
    columns: dict[str, Floats | None] = {"": predicted.values}
    if intervals:
        columns["_se"] = predicted.standard_errors
        columns["_low"] = predicted.low
        columns["_high"] = predicted.high
    return {ending: values for ending, values in columns.items() if values is not None}


def predict(
    model: PathLike | Findings | PolicyFindings,
    data: Source,
    *,
    unseen: Unseen = "error",
    time: str | None = None,
    personalized: bool = False,
    site: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing_values: Sequence[str] | None = None,
    time_unit: str | None = None,
) -> Prediction:
    """Give each row of a table its value under a fitted model.

    Args:
        model: The result of a fit or an evaluation, or its folder.
        data: A path, or a Polars or pandas frame. It needs the feature columns only.
        unseen: What a row gets that has a level which the fit never saw: an "error", an "empty"
            value, or the "average" over the known levels, weighted by how common they were.
            Under a ridge such a level has no effect, unless this is "empty".
        time: With a horizon, the column with the time since the episode's start. Without it, the
            fit's `start` or `order` column if that held such a time; or else the start.
        personalized: Whether each row gets its own site's model. The fit must have had
            `personalize` or a `holdout`.
        site: The site whose personalised model all rows get.
        decimal: The decimal mark, "." or ",", if neither the file nor the fit's files tell.
        sheet: The Excel sheet, if several fit.
        encoding: The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
        missing_values: The cells that mean "missing", if they are not the fit's.
        time_unit: What durations are counted in, if the fit did not say.

    Returns:
        The values, with standard errors and intervals unless they are personalised. An evaluation
        adds those under each candidate.

    Raises:
        InputError: A column or a value is missing, or a level was not seen in training.

    Examples:
        >>> import polars as pl
        >>> log = pl.DataFrame({"visit": [1, 2], "dose": [100, 300], "gain": [1, 5]})
        >>> result = hftd.fit(
        ...     log, episode="visit", reward="gain", features=["dose"], gamma=1, ends="terminal"
        ... )
        >>> hftd.predict(result, pl.DataFrame({"dose": [200]})).values.round(2)
        array([3.])
    """
    fitted, candidates = _models(model)
    reading = ReadingOptions.checked(
        {
            "decimal": decimal,
            "sheet": sheet,
            "encoding": encoding,
            "missing_values": fitted.missing_values if missing_values is None else missing_values,
            "time_unit": time_unit or fitted.time_unit,
        }
    )
    if unseen not in typing.get_args(Unseen):
        raise InputError(f"'unseen' is {unseen!r}, but it must be 'error', 'empty' or 'average'.")
    personalized = personalized or site is not None
    if personalized and not fitted.personalized_sites:
        raise InputError("This model is not personalised. Fit it with --personalize or --holdout.")
    site_column = fitted.site_column if personalized and site is None else None
    if personalized and not (site_column or site):
        raise InputError("Say whose personalised model to use, with --site NAME.")
    if site is not None:
        require_personalized(site, fitted)

    wanted = StateFormat(
        numbers=list(fitted.design.means),
        levels=fitted.design.levels,
        gaps_allowed=fitted.imputes,
        unseen_allowed=unseen != "error" or fitted.design.has_ridge,
        site=site_column,
        time=time_column(fitted, time),
        time_required=time is not None,
        site_names=fitted.personalized_sites,
        decimal_marks=fitted.decimal_marks,
    )
    states = read_states(data, reading, wanted)
    if site is not None:
        states = replace(states, sites=Labels(np.zeros(states.rows, np.int32), [site]))
    valued = valuation(fitted, states, wanted, unseen)
    if (name := states.sheet.unused_name(VALUE_COLUMN)) != VALUE_COLUMN:
        valued.warnings.append(
            f"The data already has a column 'value', so the new one is '{name}'."
        )
    warnings = [*(doubt.text for doubt in states.sheet.account.doubts), *valued.warnings]
    policies = {}
    for name, candidate in candidates.items():
        own = valuation(candidate, states, wanted, unseen, lacking="rows with its action")
        policies[name] = _with_intervals(own, candidate)
        warnings += [f"Policy '{name}': {text}" for text in own.warnings if text not in warnings]
    return Prediction(
        **dict(_with_intervals(valued, fitted)),
        policies=policies or None,
        warnings=warnings,
        sheet=states.sheet,
    )


def _with_intervals(valued: Valuation, model: Model) -> PolicyValues:
    errors = valued.standard_errors
    return PolicyValues(
        values=valued.values,
        standard_errors=errors,
        low=None if errors is None else valued.values - model.interval_factor * errors,
        high=None if errors is None else valued.values + model.interval_factor * errors,
    )


def _models(source: PathLike | Findings | PolicyFindings) -> tuple[Model, dict[str, Model]]:
    """The logged policy's, and each candidate's."""
    if isinstance(source, Findings):
        return source.model, {}
    if isinstance(source, PolicyFindings):
        return source.model, source.candidate_models
    folder = Folder.open(Path(source))
    if folder.kind not in (KIND, stored_evaluation.KIND):
        raise InputError(f"{source} holds the results of `hftd {folder.kind}`, not a fitted model.")
    logged = Model.stored_in(folder)
    return logged, {} if folder.kind == KIND else stored_evaluation.candidate_models(folder, logged)
