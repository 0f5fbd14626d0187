"""A term: a product of numbers, times one indicator per combination of its groups' levels.

So a row has one non-zero feature per term.
"""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from hftd.logs.columns import Columns, Labels
from hftd.results import Result
from hftd.types import Floats, Ints


class Group(Result):
    """A category, or a number cut at `edges`. `base` is the position of its base level."""

    column: str
    levels: list[str]
    edges: list[float] | None = None
    base: int = 0

    def codes(self, values: Floats | Labels) -> Ints:
        if not isinstance(values, Labels):
            return np.searchsorted(self.edges or [], values, "right")
        place = {level: index for index, level in enumerate(self.levels)}
        return np.array([place[level] for level in values.levels], np.int64)[values.codes]


class Term(Result):
    """The product of `numbers` enters as (product − centre) / scale."""

    numbers: list[str] = []
    groups: list[Group] = []
    centre: float = 0.0
    scale: float = 1.0

    @property
    def shape(self) -> list[int]:
        return [len(group.levels) for group in self.groups]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def factors(self) -> int:
        return len(self.numbers) + len(self.groups)

    def bases(self) -> list[int]:
        """How many base levels each of the term's features involves."""
        flags = [[index == own.base for index in range(len(own.levels))] for own in self.groups]
        return [sum(combination) for combination in itertools.product(*flags)]

    def names(self) -> Iterator[str]:
        choices = [[f"{group.column}={level}" for level in group.levels] for group in self.groups]
        for levels in itertools.product(*choices):
            yield ":".join([*self.numbers, *levels]) or "intercept"

    def values(self, numbers: Mapping[str, Floats]) -> Floats | float:
        """Each row's non-zero."""
        if not self.numbers:
            return 1.0
        return (math.prod(numbers[name] for name in self.numbers) - self.centre) / self.scale

    def codes(self, columns: Columns) -> Ints | int:
        """Which of the term's features that non-zero is."""
        codes: Ints | int = 0
        for group in self.groups:
            codes = codes * len(group.levels) + group.codes(columns[group.column])
        return codes
