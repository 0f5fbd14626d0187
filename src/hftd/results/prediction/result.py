"""`Prediction`: the value of each row of a table."""

from collections.abc import Collection

import numpy as np
from pydantic import Field, InstanceOf

from hftd.logs.sheets import Sheet
from hftd.logs.writing import csv_with_columns
from hftd.types import Floats
from hftd.types.result import Array, Result, if_recorded

VALUE_COLUMN = "value"
ACTION_COLUMN = "action"
GAIN_COLUMN = "gain"


class PolicyValues(Result):
    """The values of a table's rows under one candidate policy.

    Attributes:
        values: The expected discounted reward from each row's state; NaN if it is left empty.
        standard_errors: Those of the values.
        low: The lower ends of the 95% intervals.
        high: Their upper ends.
    """

    values: Array
    standard_errors: Array | None = None
    low: Array | None = None
    high: Array | None = None


class Prediction(Result):
    """What `predict` returns: one entry per row, in the order of the rows.

    Of an event table, it has one per episode, in the order in which they first appear.

    Attributes:
        values: The expected discounted reward from each row's state; NaN if it is left empty.
        standard_errors: Those of the values. Personalised values have none, and it is NaN for a
            row with a new or a rare level.
        low: The lower ends of the 95% intervals.
        high: Their upper ends.
        base: With `explain`, the mean value of the rows that the model was fitted on.
        contributions: With `explain`, what each term adds to that in each row. A name in
            brackets, such as `(time)`, is for what no column of the table causes.
        policies: For an evaluation, each candidate's values. Those above are the logged policy's.
        actions: For a learned rule, what it picks in each row, or None where it keeps the logged
            behaviour.
        gains: What it expects that decision to gain over the logged behaviour, or else 0.
        episodes: For an event table, each entry's episode, as it is written.
        warnings: What may make these figures mislead.
        skipped: Sentences on the file's rows that do not count, such as totals or later events.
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
    base: float | None = if_recorded()
    contributions: dict[str, Array] | None = if_recorded(shown=False)
    policies: dict[str, PolicyValues] | None = if_recorded()
    actions: list[str | None] | None = if_recorded(shown=False)
    gains: Array | None = if_recorded()
    episodes: list[str] | None = if_recorded(shown=False)
    warnings: list[str]
    skipped: list[str] = []
    sheet: InstanceOf[Sheet] = Field(exclude=True, repr=False)

    def to_csv(self, intervals: bool = False, header: bool = True) -> bytes:
        """Return the table with a column of values added, and one for each candidate policy.

        An event table becomes one row per episode, with its `age`, `recency`, `count` and `total`.
        An explanation adds `base`, and `from_` and the name of each term. A learned rule adds
        `action` and `gain`.

        Args:
            intervals: Whether to add the standard errors and the intervals too.
            header: Whether to begin with the columns' names.

        Returns:
            CSV in UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe.
        """
        name = self.sheet.unused_name(VALUE_COLUMN)
        added: dict[str, Floats | list[str | None]] = {}
        if self.actions is not None and self.gains is not None:
            added[self.sheet.unused_name(ACTION_COLUMN)] = self.actions
            added[self.sheet.unused_name(GAIN_COLUMN)] = self.gains
        by_policy: dict[str, Prediction | PolicyValues] = {"": self, **(self.policies or {})}
        for policy, predicted in by_policy.items():
            columns = _columns(predicted, intervals)
            title = f"{name}_{policy}" if policy else name
            while policy and any(self._is_taken(title + ending, added) for ending in columns):
                title += "_"
            added |= {title + ending: values for ending, values in columns.items()}
        if self.base is not None and self.contributions is not None:
            parts = {f"from_{term}": part for term, part in self.contributions.items()}
            for title, values in {"base": np.full(len(self.values), self.base), **parts}.items():
                while self._is_taken(title, added):
                    title += "_"
                added[title] = values
        return csv_with_columns(self.sheet, added, header)

    def _is_taken(self, title: str, added: Collection[str]) -> bool:
        return title in added or self.sheet.has_column(title)


def _columns(predicted: Prediction | PolicyValues, intervals: bool) -> dict[str, Floats]:
    """Return one policy's columns, by the endings of their titles."""
    columns: dict[str, Floats | None] = {"": predicted.values}
    if intervals:
        columns["_se"] = predicted.standard_errors
        columns["_low"] = predicted.low
        columns["_high"] = predicted.high
    return {ending: values for ending, values in columns.items() if values is not None}
