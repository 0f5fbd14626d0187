"""A term: a product of numbers, times one indicator per combination of its groups' levels.

So a row has one non-zero feature per term. But a number on knots shares each row between the two
knots around it, which makes a broken line, and doubles the row's non-zeros.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hftd.logs.columns import Columns, Labels
from hftd.types import Floats, Ints
from hftd.types.result import Result, if_recorded

# The code of a level that a group does not have, and of any combination with it.
UNKNOWN = -1


class Entry(NamedTuple):
    """One non-zero of each row: its level or combination, and the share of the row that it has."""

    codes: Ints
    shares: Floats | float = 1.0


# By column and knots, the entries of some rows.
OnKnots = dict[tuple[object, ...], list[Entry]]


class Group(Result):
    """A category, a number cut at `edges`, or a number with a level at each of its `knots`.

    `base` is the position of its base level.
    """

    column: str
    levels: list[str]
    edges: list[float] | None = None
    knots: list[float] | None = if_recorded()
    base: int = 0

    @property
    def is_category(self) -> bool:
        return self.edges is None and self.knots is None

    @property
    def slots(self) -> int:
        return 2 if self.knots else 1

    def entries(self, values: Floats | Labels) -> list[Entry]:
        """Of a row's two knots, that with an even position comes first.

        Beyond the outer knots, a line is flat.
        """
        if not self.knots:
            return [Entry(self.codes(values))]
        assert not isinstance(values, Labels)
        position = np.interp(values, self.knots, np.arange(len(self.knots)))
        left = np.minimum(position.astype(np.int64), len(self.knots) - 2)
        even = left + (left & 1)
        odd = left | 1
        pairs = ((even, abs(position - odd)), (odd, abs(position - even)))
        return [Entry(np.where(shares > 0, knot, UNKNOWN), shares) for knot, shares in pairs]

    def codes(self, values: Floats | Labels) -> Ints:
        if not isinstance(values, Labels):
            return np.searchsorted(self.edges or [], values, "right")
        codes = map(self._code_of_level.get, values.levels, itertools.repeat(UNKNOWN))
        return np.fromiter(codes, np.int64)[values.codes]

    @cached_property
    def _code_of_level(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}


class Term(Result):
    """The product of `numbers` enters as (product − centre) / scale.

    Attributes:
        origins: What each number is measured from before it is multiplied, if not from 0.
        explained: For a number that nearly repeats others, the multiple of each that is taken off
            it. What is left keeps its digits in sums of squares.
        found: Whether `--auto` added it.
    """

    numbers: list[str] = []
    groups: list[Group] = []
    origins: dict[str, float] = {}
    explained: dict[str, float] = {}
    centre: float = 0.0
    scale: float = 1.0
    found: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *(group.column for group in self.groups)]

    @property
    def name(self) -> str:
        return ":".join(self.columns) or "intercept"

    @property
    def shape(self) -> list[int]:
        return [len(group.levels) for group in self.groups]

    @property
    def size(self) -> int:
        """The number of possible combinations."""
        return math.prod(self.shape)

    @property
    def factors(self) -> int:
        return len(self.numbers) + len(self.groups)

    @property
    def slots(self) -> int:
        """The number of non-zeros in each row."""
        return math.prod(group.slots for group in self.groups)

    def bases(self) -> list[int]:
        """How many base levels each combination involves."""
        flags = [
            [index == group.base for index in range(len(group.levels))] for group in self.groups
        ]
        return [sum(combination) for combination in itertools.product(*flags)]

    def names(self, codes: Ints) -> Iterator[str]:
        """Return the names of the combinations with these codes."""
        if not self.groups:
            return iter([self.name] * len(codes))
        parts = [[name] * len(codes) for name in self.numbers]
        for group, places in zip(self.groups, np.unravel_index(codes, self.shape), strict=True):
            parts.append([f"{group.column}={group.levels[code]}" for code in places.tolist()])
        return map(":".join, zip(*parts, strict=True))

    def values(self, numbers: Mapping[str, Floats]) -> Floats | float:
        """Each row's non-zero."""
        if not self.numbers:
            return 1.0

        def measured(name: str) -> Floats:
            return numbers[name] - self.origins[name] if name in self.origins else numbers[name]

        product = math.prod(map(measured, self.numbers))
        for name, multiple in self.explained.items():
            product = product - multiple * measured(name)
        return (product - self.centre) / self.scale

    def entries(self, columns: Columns, rows: int, known: OnKnots | None = None) -> list[Entry]:
        """Each row's combination in each slot. No combination occurs in two slots.

        Many terms have a number on the same knots, and share that work through what is `known`.
        """
        if not self.groups:
            return [Entry(np.zeros(rows, np.int64))]

        def entries_of(group: Group) -> list[Entry]:
            if known is None or not group.knots:
                return group.entries(columns[group.column])
            if (key := (group.column, *group.knots)) not in known:
                known[key] = group.entries(columns[group.column])
            return known[key]

        first, *others = self.groups
        entries = entries_of(first)
        for group in others:
            pairs = itertools.product(entries, entries_of(group))
            entries = [_combined(one, other, len(group.levels)) for one, other in pairs]
        return entries

    def codes(self, columns: Columns, rows: int) -> Ints:
        """Each row's combination, in a term without knots."""
        (entry,) = self.entries(columns, rows)
        return entry.codes

    def slot_of_combinations(self) -> Ints:
        """Return the slot in which each possible combination occurs."""
        slots = np.zeros(1, np.int64)
        for group in self.groups:
            own = np.arange(len(group.levels)) % group.slots
            slots = (slots[:, None] * group.slots + own).ravel()
        return slots


def _combined(one: Entry, other: Entry, levels_of_other: int) -> Entry:
    codes = one.codes * levels_of_other + other.codes
    codes[(one.codes == UNKNOWN) | (other.codes == UNKNOWN)] = UNKNOWN
    return Entry(codes, one.shares * other.shares)
