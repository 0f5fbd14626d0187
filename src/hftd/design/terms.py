"""A term: a product of numbers, times one indicator per combination of its groups' levels.

So a row has one non-zero feature per term.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from hftd.logs.columns import Columns, Labels
from hftd.types import Floats, Ints
from hftd.types.result import Result

# The code of a level that a group does not have, and of any combination with it.
UNKNOWN = -1


class Group(Result):
    """A category, or a number cut at `edges`. `base` is the position of its base level."""

    column: str
    levels: list[str]
    edges: list[float] | None = None
    base: int = 0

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
    """

    numbers: list[str] = []
    groups: list[Group] = []
    origins: dict[str, float] = {}
    explained: dict[str, float] = {}
    centre: float = 0.0
    scale: float = 1.0

    @property
    def name(self) -> str:
        return ":".join([*self.numbers, *(group.column for group in self.groups)]) or "intercept"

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

    def codes(self, columns: Columns, rows: int) -> Ints:
        """Each row's combination."""
        if not self.groups:
            return np.zeros(rows, np.int64)
        first, *others = self.groups
        codes = first.codes(columns[first.column])
        for group in others:
            places = group.codes(columns[group.column])
            unknown = (codes == UNKNOWN) | (places == UNKNOWN)
            codes = codes * len(group.levels) + places
            codes[unknown] = UNKNOWN
        return codes
