"""Which rows a rule like `day>7` holds out."""

import operator

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import labels, numbers, times
from hftd.logs.options import HoldoutRule
from hftd.logs.sheets import Sheet

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def held_out(sheet: Sheet, rule: HoldoutRule) -> pl.Series:
    if not rule.comparison:
        return numbers.flags(sheet, rule.column)
    if rule.comparison not in COMPARISONS:
        listed = [part.strip() for part in rule.value.split(",")]
        among = labels.among(labels.labels(sheet, rule.column), listed)
        return ~among if rule.comparison == "!=" else among
    values, bound = _values_and_bound(sheet, rule)
    held: pl.Series = COMPARISONS[rule.comparison](values, bound)
    return held


def _values_and_bound(sheet: Sheet, rule: HoldoutRule) -> tuple[pl.Series, float]:
    """On one scale."""
    bounds = times.possible_positions(rule.value, sheet.reading.date_format)
    if not bounds:
        raise InputError(
            f"In --holdout, '{rule.value}' is neither a number nor a date like 2024-03-31."
        )
    positions = times.positions(sheet, rule.column)
    if positions.scale == "durations" and "numbers" in bounds:
        return numbers.lengths_of_time(sheet, rule.column), bounds["numbers"]
    if positions.scale not in bounds:
        raise InputError(
            f"In --holdout, '{rule.value}' cannot be compared with '{rule.column}', which holds "
            f"{positions.scale} in {sheet.name}. Write it like them, or give --date-format."
        )
    if not positions.certain:
        sheet.account.doubt(
            rule.column,
            f"for --holdout it is read as {positions.description}, but another reading fits too. "
            "Give --date-format, to be sure.",
        )
    return positions.values, bounds[positions.scale]
