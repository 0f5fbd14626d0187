"""Parts: what a site contributes to a total. Parts of one kind add."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any, Self, TypeVar, cast

import numpy as np

from hftd.types import Floats, Ints

Summand = TypeVar("Summand")
ROWS_IN_CACHE = 1024
# A shorter array is always held whole, so that its size says nothing about its zeros.
SHORTEST_SCATTERED = 1024
# Subtotals of a matrix with more numbers would take too much memory and time.
LARGE_MATRIX = 2**20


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
        if not other.names:
            return self
        names = list(dict.fromkeys([*self.names, *other.names]))
        return ByName(names, self.aligned(names) + other.aligned(names))

    def aligned(self, names: Sequence[str]) -> Floats:
        """The rows of these names, which are zero where a name is not among ours."""
        place = {name: index for index, name in enumerate(self.names)}
        rows = np.array([place.get(name, -1) for name in names], np.int64)
        sums = np.zeros((len(names), *self.sums.shape[1:]))
        sums[rows >= 0] = self.sums[rows[rows >= 0]]
        return sums


@dataclass(frozen=True)
class Scattered:
    """A long array of which only some rows may be other than zero.

    It is held as pieces: increasing row numbers, or a slice of all rows, each with those rows'
    values. Adding only collects them, until they are longer than the array itself.
    """

    length: int
    pieces: tuple[tuple[Ints | slice, Floats], ...]

    @classmethod
    def at(cls, length: int, rows: Ints, values: Floats) -> "Scattered":
        return cls(length, ((rows, values),))

    @classmethod
    def whole(cls, values: Floats) -> "Scattered":
        return cls(len(values), ((slice(None), values),))

    @classmethod
    def of(cls, values: Floats) -> "Scattered":
        """Hold only the rows that are not zero, if that takes much less room."""
        rows = np.flatnonzero(values.reshape(len(values), -1).any(axis=1))
        if len(values) < SHORTEST_SCATTERED or 2 * len(rows) > len(values):
            return cls.whole(values)
        return cls.at(len(values), rows, values[rows])

    def __add__(self, other: "Scattered") -> "Scattered":
        total = Scattered(self.length, self.pieces + other.pieces)
        return Scattered.whole(total.to_array()) if total.rows_held >= 2 * self.length else total

    @property
    def rows_held(self) -> int:
        return sum(len(values) for _, values in self.pieces)

    def __truediv__(self, divisor: float) -> "Scattered":
        return Scattered(self.length, tuple((rows, piece / divisor) for rows, piece in self.pieces))

    def __matmul__(self, other: Floats) -> Any:
        """Return this vector's product with a vector or a matrix."""
        return sum(values @ other[rows] for rows, values in self.pieces)

    def to_array(self) -> Floats:
        (rows, first), *others = self.pieces
        if isinstance(rows, slice) and not others:
            return first
        return self.added_to(np.zeros((self.length, *first.shape[1:])))

    def added_to(self, total: Floats) -> Floats:
        """Add it to this array, in place."""
        for rows, values in self.pieces:
            if isinstance(rows, slice):
                total += values
                continue
            for start in range(0, len(rows), ROWS_IN_CACHE):
                some = slice(start, start + ROWS_IN_CACHE)
                total[rows[some]] = total.take(rows[some], axis=0) + values[some]
        return total


@dataclass(frozen=True)
class _RunningSum:
    """Stands in for a large `Scattered` while parts are added.

    Once they have half of its rows, it gets an array of its own, and takes each part in place.
    """

    total: Scattered
    has_own_array: bool = False

    def __add__(self, other: Scattered) -> "_RunningSum":
        if self.has_own_array:
            other.added_to(self.total.to_array())
            return self
        both = Scattered(other.length, self.total.pieces + other.pieces)
        if 2 * both.rows_held < both.length:
            return _RunningSum(both)
        return _RunningSum(Scattered.whole(both.to_array()), has_own_array=True)


@dataclass(frozen=True)
class Tally:
    """Counts at some of very many positions, which are in increasing order."""

    positions: Ints
    counts: Floats

    def __add__(self, other: "Tally") -> "Tally":
        both = np.concatenate([self.positions, other.positions])
        positions, places = np.unique(both, return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts]))
        return Tally(positions, counts.astype(float))


@dataclass(frozen=True)
class Ragged:
    """A table whose number of columns differs between sites. The missing ones count as zeros."""

    table: Floats

    def __add__(self, other: Self) -> Self:
        columns = max(self.table.shape[1], other.table.shape[1])
        return type(self)(self.padded(columns) + other.padded(columns))

    def padded(self, columns: int) -> Floats:
        """Return the table with at least so many columns."""
        missing = columns - self.table.shape[1]
        return np.pad(self.table, [(0, 0), (0, missing)]) if missing > 0 else self.table

    @staticmethod
    def unpadded(table: Floats) -> Floats:
        return table[:, : np.flatnonzero(table.any(axis=0)).max(initial=-1) + 1]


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
    parts = iter(parts)
    subtotals: list[Summand] = []
    for count, part in enumerate(parts, start=1):
        if count == 2 and (running := _changed(subtotals[0], _running)) is not subtotals[0]:
            subtotals.clear()
            part = added(running, part)
            return cast(Summand, _changed(reduce(added, parts, part), _finished))
        subtotals.append(part)
        # As in counting in binary, each trailing zero carries once.
        for _ in range((count & -count).bit_length() - 1):
            later = subtotals.pop()
            subtotals[-1] = added(subtotals[-1], later)
    total = subtotals.pop()
    while subtotals:
        total = added(subtotals.pop(), total)
    return total


def _running(value: Any) -> Any:
    """Return a running sum in place of a large matrix."""
    if not isinstance(value, Scattered):
        return value
    shape = (value.length, *value.pieces[0][1].shape[1:])
    is_large = len(shape) == 2 and shape[0] * shape[1] > LARGE_MATRIX
    return _RunningSum(value) if is_large else value


def _finished(value: Any) -> Any:
    return value.total if isinstance(value, _RunningSum) else value


def _changed(part: Any, change: Callable[[Any], Any]) -> Any:
    """Change each value within a part. If none is changed, it is the same object."""
    if not isinstance(part, dict | Part):
        return change(part)
    values = part if isinstance(part, dict) else vars(part)
    changes = {key: new for key, old in values.items() if (new := _changed(old, change)) is not old}
    if not changes:
        return part
    return part | changes if isinstance(part, dict) else replace(part, **changes)
