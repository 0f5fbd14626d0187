"""Parts: what a site contributes to a total. Parts of one kind add."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import numpy as np

from hftd.types import Floats

Summand = TypeVar("Summand")


@dataclass(frozen=True)
class Part:
    """A dataclass whose fields add one by one. `fields` has the types that they may have."""

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        sums = {name: added(getattr(self, name), getattr(other, name)) for name in names}
        return type(self)(**sums)


@dataclass(frozen=True)
class ByName:
    """Sums under names that sites need not share, such as levels. `sums` has a row per name."""

    names: Sequence[str]
    sums: Floats

    def __add__(self, other: "ByName") -> "ByName":
        names = list(dict.fromkeys([*self.names, *other.names]))
        return ByName(names, self.aligned(names) + other.aligned(names))

    def aligned(self, names: Sequence[str]) -> Floats:
        """The rows of these names, which are zero where a name is not among ours."""
        place = {name: index for index, name in enumerate(self.names)}
        rows = np.array([place.get(name, -1) for name in names], np.int64)
        sums = np.zeros((len(names), *self.sums.shape[1:]))
        sums[rows >= 0] = self.sums[rows[rows >= 0]]
        return sums


def added(one: Any, other: Any) -> Any:
    """Sets add by union and mappings by key. None counts as nothing."""
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, frozenset):
        return one | other
    if isinstance(one, dict):
        return {key: added(one.get(key), other.get(key)) for key in one | other}
    return one + other


def sum_of(parts: Iterable[Summand]) -> Summand:
    """Added pairwise in a fixed order, so that few are held and long lists are seldom copied."""
    subtotals: list[Summand] = []
    for count, part in enumerate(parts, start=1):
        subtotals.append(part)
        # As in counting in binary, each trailing zero carries once.
        for _ in range((count & -count).bit_length() - 1):
            later = subtotals.pop()
            subtotals[-1] = added(subtotals[-1], later)
    total = subtotals.pop()
    while subtotals:
        total = added(subtotals.pop(), total)
    return total
