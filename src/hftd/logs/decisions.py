"""The columns of an evaluation: actions as labels, and probabilities as checked numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs import policy_functions, spellings
from hftd.logs.allowed import AROUND_NAMES, SEPARATOR, SEPARATORS
from hftd.logs.cells import labels, numbers
from hftd.logs.columns import Columns, Labels
from hftd.logs.policies import (
    ACTION,
    ALLOWED,
    COLUMN,
    FUNCTION,
    NO_ACTION,
    PROBABILITY,
    PROPENSITY,
    PolicyFunction,
    PolicyOptions,
    candidate_role,
)
from hftd.logs.rows import RowTable
from hftd.logs.sheets import Sheet
from hftd.types import Bools, Floats

# Probabilities that were added up in single precision may exceed 1 by this.
ROUNDING = 1e-6


def typed_decisions(
    sheet: Sheet, options: PolicyOptions, functions: Mapping[str, PolicyFunction], frame: Any
) -> dict[str, pl.Series]:
    """Return the typed columns of decisions, by role.

    `frame` has the sheet's rows as the functions are to get them.
    """
    columns = {ACTION: labels.labels(sheet, options.action)}
    if options.propensity:
        columns[PROPENSITY] = numbers.measurements(sheet, options.propensity)
    if allowed := options.decision_columns.get(ALLOWED):
        columns[ALLOWED] = action_lists(sheet, allowed)
    for position, (name, rule) in enumerate(options.rules.items()):
        role = candidate_role(position)
        if rule.kind == COLUMN:
            columns[role] = labels.labels(sheet, rule.argument)
        elif rule.kind == PROBABILITY:
            columns[role] = numbers.measurements(sheet, rule.argument)
        elif rule.kind == FUNCTION:
            columns[role] = policy_functions.applied(name, functions[name], frame, columns[ACTION])
    return columns


def action_lists(sheet: Sheet, column: str) -> pl.Series:
    """Return cells that each list some actions, with `SEPARATOR` between them."""
    cells = sheet.column(column)
    if isinstance(cells.dtype, pl.List):
        return cells.cast(pl.List(pl.String)).list.join(SEPARATOR)
    text = labels.written(sheet, column).str.normalize("NFC").str.strip_chars().replace("", None)
    return text.str.replace_many(list(AROUND_NAMES), [""]).str.replace_many(
        list(SEPARATORS), [SEPARATOR]
    )


def costs_of(actions: Labels, costs: Mapping[str, float]) -> Floats:
    """Return what each row's action costs."""
    spelled = spellings.known_spellings(actions.levels, costs)
    by_level = [costs.get(spelled.get(level, level), 0.0) for level in actions.levels]
    return np.array(by_level, float)[actions.codes]


def checked_decisions(rows: RowTable, decides: Bools, options: PolicyOptions) -> Columns:
    """Return the checked columns of decisions, by role.

    Only the rows in which something is decided are looked at.
    """
    sources = {
        candidate_role(position): f"the policy '{name}'"
        for position, name in enumerate(options.candidates)
    }
    sources |= {role: f"column '{column}'" for role, column in options.decision_columns.items()}
    columns: Columns = {}
    for role in filter(rows.table.columns.__contains__, sources):
        values = rows.table[role]
        if (gaps := values.is_null().to_numpy() & decides).any():
            raise InputError(f"{rows.place(gaps)}: {sources[role]} has no value for this row.")
        if values.dtype == pl.String:
            if role != ALLOWED:
                limits.check_actions(options.decision_columns.get(role, role), values.n_unique())
            columns[role] = labels.as_labels(values.set(pl.Series(~decides), NO_ACTION))
            continue
        probabilities = np.where(decides, values.to_numpy(), 1.0)
        too_low = probabilities <= 0 if role == PROPENSITY else probabilities < 0
        if (outside := too_low | (probabilities > 1 + ROUNDING)).any():
            fault = _impossible(float(probabilities[np.argmax(outside)]), role)
            raise InputError(f"{rows.place(outside)}, {sources[role]}: {fault}")
        columns[role] = probabilities
    return columns


def _impossible(value: float, role: str) -> str:
    remedy = "Write percentages as shares." if 1 < value <= 100 else "Correct it."
    if role == PROPENSITY:
        return (
            f"the propensity is {value:g}, but an action that was taken has a probability above 0 "
            f"and at most 1. {remedy}"
        )
    return f"the probability is {value:g}, but it must be from 0 to 1. {remedy}"
