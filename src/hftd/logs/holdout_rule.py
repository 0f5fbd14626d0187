"""The rows that a rule like `day>7` holds out."""

import operator

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import labels, numbers, times, value_labels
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
    return _compared(value_labels.for_numbers(sheet, rule.column), rule)


def _compared(sheet: Sheet, rule: HoldoutRule) -> pl.Series:
    def compare(values: pl.Series, bound: float) -> pl.Series:
        held: pl.Series = COMPARISONS[rule.comparison](values, bound)
        return held

    bounds = times.possible_positions(rule.value, sheet.reading)
    if not bounds:
        raise InputError(
            f"In --holdout, '{rule.value}' is neither a number nor a date like 2024-03-31."
        )
    positions = times.positions(sheet, rule.column)
    if positions.scale == "durations" and "numbers" in bounds:
        return compare(numbers.lengths_of_time(sheet, rule.column), bounds["numbers"])
    if positions.scale not in bounds:
        raise InputError(
            f"In --holdout, '{rule.value}' cannot be compared with '{rule.column}', which holds "
            f"{positions.scale} in {sheet.name}. Write it like them, or give --date-format."
        )
    held = compare(positions.values, bounds[positions.scale])
    for rival in positions.rivals.values():
        if rival.scale == positions.scale:
            is_alike = compare(rival.values, bounds[rival.scale]).equals(held)
        else:
            is_alike = rival.values.rank("dense").equals(positions.values.rank("dense"))
        if not is_alike:
            raise InputError(
                f"{sheet.name}, column '{rule.column}': the --holdout is unclear, since "
                f"{rival.doubt}"
            )
    return held
