"""Candidate policies that are Python functions. What one returns becomes a column."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from hftd.errors import InputError, suggestion
from hftd.logs import spellings
from hftd.logs.cells import labels, numbers
from hftd.logs.cells.value_labels import Variable
from hftd.logs.policies import PolicyFunction
from hftd.logs.sheets import Sheet, comparable

SUM_TOLERANCE = 1e-3
WHAT_TO_RETURN = "It must return an action for each row, or a dict from actions to probabilities."


def as_frame(sheet: Sheet, named: Collection[str]) -> pl.DataFrame:
    """Return all of a file's columns, spelled as the options have `named` them, if they have.

    One of text holds numbers if every cell is one. A labelled variable means its labels.
    """
    spelled = {comparable(name): name for name in named}
    columns = {}
    for header, cells in zip(sheet.header, sheet.frame.iter_columns(), strict=True):
        name = spelled.get(comparable(header), header.strip())
        # A column that cannot be read may not be needed.
        with suppress(InputError):
            cells = _meant(sheet, header)
        columns[name] = cells.str.strip_chars() if cells.dtype == pl.String else cells
    return pl.DataFrame(columns)


def _meant(sheet: Sheet, name: str) -> pl.Series:
    cells = sheet.column(name)
    if variable := Variable.of(sheet, name):
        cells = variable.as_names()
    if cells.dtype == pl.String or cells.dtype.is_float():
        with suppress(InputError):
            return numbers.numbers(sheet.meaning(name, cells), name)
        if variable and not variable.is_category():
            return numbers.numbers(sheet, name)
    return cells


def its_rows(frame: Any, sheet: Sheet) -> Any:
    """Return a user's data frame without the rows that its sheet has skipped."""
    if not sheet.account.skipped:
        return frame
    kept = sheet.rows.to_numpy() - 1
    return frame.iloc[kept] if hasattr(frame, "iloc") else frame.lazy().collect()[kept]


def applied(name: str, function: PolicyFunction, frame: Any, logged: pl.Series) -> pl.Series:
    """The candidate's action in each row, or else its probability of the `logged` action."""
    answer = function(frame.collect() if isinstance(frame, pl.LazyFrame) else frame)
    if not isinstance(answer, Mapping):
        return _as_actions(name, _per_row(name, answer, len(logged)))
    actions = _as_actions(name, np.array(list(answer), object)).to_list()
    try:
        table = np.array([_per_row(name, cells, len(logged)) for cells in answer.values()], float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The policy '{name}' gives a probability that is no number.") from error
    totals = np.atleast_1d(table.sum(axis=0))
    if (wrong := abs(totals - 1) > SUM_TOLERANCE).any() or (table < 0).any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"The probabilities of the policy '{name}' must be 0 or more, and add up to 1. In row "
            f"{row + 1:,} they add up to {totals[row]:g}."
        )
    # An action that this file lacks may occur in another, so it is no error here.
    respelled = spellings.known_spellings(logged.drop_nulls().unique(), actions)
    taken = logged.replace(respelled).fill_null(actions[0]).to_numpy()
    if not np.isin(taken, actions).any():
        known = logged.drop_nulls().unique().sort().to_list()
        raise InputError(
            f"The policy '{name}' takes the action '{actions[0]}', which never occurs. "
            f"{suggestion(actions[0], known)}"
        )
    return pl.Series((table * (taken == np.array(actions, object)[:, None])).sum(axis=0))


def _per_row(name: str, answer: Any, rows: int) -> Any:
    """A single value stands for all rows."""
    values = np.asarray(answer)
    if answer is None or isinstance(answer, pl.Expr) or values.shape not in ((), (rows,)):
        returned = f"the shape {values.shape}" if values.ndim else type(answer).__name__
        raise InputError(
            f"The policy '{name}' returns {returned} for {rows:,} rows. {WHAT_TO_RETURN}"
        )
    return np.broadcast_to(values, rows)


def _as_actions(name: str, values: Any) -> pl.Series:
    """Spelled as a column with these values is read."""
    if values.dtype == object:
        values = [None if column is None else str(column) for column in values]
    sheet = Sheet.of(f"The policy '{name}'", "Python", [name], pl.DataFrame({"0": values}))
    return labels.labels(sheet, name)
