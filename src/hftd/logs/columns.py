"""Typed columns: what leaves this package in place of cells."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hftd.errors import InputError
from hftd.types import Floats, Ints

MISSING_LEVEL = "(missing)"
# Stands for the levels that too few episodes or sites have, in a study.
RARE_LEVEL = "(rare)"
# Stands for every level that a fit never saw. Cells are stripped, so none can hold it.
UNSEEN_LEVEL = " unseen "
# In place of a cause, for an episode that has not ended.
NO_CAUSE = -1

# How a column that describes a state is to be read. With "either", its cells decide.
Kind = Literal["numbers", "labels", "either"]


@dataclass(frozen=True)
class Labels:
    """A text column: row r holds `levels[codes[r]]`."""

    codes: Ints
    levels: list[str]

    def taking(self, rows: Ints) -> "Labels":
        """These rows, with only the levels that occur in them."""
        codes = self.codes[rows]
        occurs = np.bincount(codes, minlength=len(self.levels)) > 0
        renumbered = np.cumsum(occurs, dtype=np.int32) - 1
        return Labels(renumbered[codes], list(itertools.compress(self.levels, occurs)))

    def renamed(self, names: Mapping[str, str]) -> "Labels":
        """Return the labels with some levels under other `names`.

        Those that then share one become one.
        """
        if not names or names.keys().isdisjoint(self.levels):
            return self
        new_names = [names.get(level, level) for level in self.levels]
        levels = sorted(set(new_names))
        code_of = {level: code for code, level in enumerate(levels)}
        return Labels(np.array([code_of[name] for name in new_names], np.int32)[self.codes], levels)


# By name. A missing number is NaN.
Columns = dict[str, Floats | Labels]


def rows_of(columns: Columns, rows: Ints) -> Columns:
    return {
        name: values.taking(rows) if isinstance(values, Labels) else values[rows]
        for name, values in columns.items()
    }


class Past(NamedTuple):
    """What some episodes of events had been through, each at one moment.

    Attributes:
        age: The time since the start.
        quiet: The time since the last event, or else since the start.
        events: The times at which there were events.
        later_events: Those that came after the start.
        total: The events' rewards.
    """

    age: Floats
    quiet: Floats
    events: Floats
    later_events: Floats
    total: Floats


def distinct_rows(columns: Iterable[Floats | Labels], rows: int) -> tuple[Ints, Ints]:
    """Return the first row of each distinct combination, and each row's place among those."""
    places = np.zeros(rows, np.int64)
    firsts = places[:1]
    for column in columns:
        if len(firsts) == rows:
            break
        values = column.codes if isinstance(column, Labels) else column
        codes = np.unique(values, return_inverse=True)[1]
        _, firsts, places = np.unique(places * rows + codes, return_index=True, return_inverse=True)
    return firsts, places


def mixed_kinds(column: str, numbers_at: str, text_at: str) -> InputError:
    return InputError(
        f"'{column}' holds numbers at {numbers_at} but text at {text_at}. Correct it. If they are "
        f"codes and their labels, give --recode {column}=CODE:LABEL,CODE:LABEL. If they are "
        "different levels, list the column in --categorical."
    )
