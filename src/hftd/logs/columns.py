"""Typed columns: what leaves this package in place of cells."""

from dataclasses import dataclass
from typing import Literal

from hftd.errors import InputError
from hftd.types import Floats, Ints

MISSING_LEVEL = "(missing)"

# How a column that describes a state is to be read. With "either", its cells decide.
Kind = Literal["numbers", "labels", "either"]


@dataclass(frozen=True)
class Labels:
    """A text column: row r holds `levels[codes[r]]`."""

    codes: Ints
    levels: list[str]


# By name. A missing number is NaN.
Columns = dict[str, Floats | Labels]


def mixed_kinds(column: str, numbers_at: str, text_at: str) -> InputError:
    return InputError(
        f"'{column}' holds numbers at {numbers_at} but text at {text_at}. Correct it, or list the "
        "column in --categorical."
    )
