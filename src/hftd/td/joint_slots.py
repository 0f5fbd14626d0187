"""A shorter way to write sparse rows: levels that go together, as one combination.

Few combinations of an airport, an hour and their interaction occur. A model's value of each is
added up once, and a row then needs one look-up in place of three.
"""

from dataclasses import dataclass

import numpy as np

from hftd.types import Ints

# A slot joins others if their combinations then grow by fewer levels than this share of the rows.
LARGEST_GROWTH = 0.1
# Pairs of levels are counted in a table, with at most so many cells for each row.
CELLS_PER_ROW = 64


@dataclass(frozen=True)
class JointSlots:
    """Each combination is a further feature, numbered after the others.

    Attributes:
        columns: Each row's features and combinations.
        size: How many of both there are.
        combinations: Each one, once for each of its features.
        members: Those features.
    """

    columns: Ints
    size: int
    combinations: Ints
    members: Ints

    @classmethod
    def of(cls, columns: Ints, valued: int, size: int) -> "JointSlots":
        """The first so many slots are `valued`, and stay as they are. All other values are 1."""
        slots = np.ascontiguousarray(columns.T)
        shortened = list(slots[:valued])
        combinations = [np.zeros(0, np.int32)]
        members: list[Ints] = [np.zeros(0, np.int32)]
        for group in _groups([_Group.of(slot, size) for slot in slots[valued:]]):
            count, width = group.members.shape
            numbers = group.members[:, 0]
            if width > 1:
                numbers = np.arange(size, size + count, dtype=np.int32)
                combinations.append(np.repeat(numbers, width))
                members.append(group.members.ravel())
                size += count
            shortened.append(numbers.take(group.codes))
        joint = np.ascontiguousarray(np.transpose(shortened))
        return cls(joint, size, np.concatenate(combinations), np.concatenate(members))


@dataclass(frozen=True)
class _Group:
    """Row r has the features `members[codes[r]]` in some slots."""

    codes: Ints
    members: Ints

    @classmethod
    def of(cls, slot: Ints, size: int) -> "_Group":
        features, codes = renumbered(slot, size)
        return cls(codes, features[:, None].astype(np.int32))

    def joined(self, other: "_Group") -> "_Group | None":
        """Return the group of both, if that saves work."""
        rows = len(self.codes)
        cells = len(self.members) * len(other.members)
        if cells > CELLS_PER_ROW * rows:
            return None
        pairs = self.codes * np.int64(len(other.members)) + other.codes
        occurring = _occurring(pairs, cells)
        width = self.members.shape[1] + other.members.shape[1]
        if len(occurring) * width - self.members.size > LARGEST_GROWTH * rows:
            return None
        ours, theirs = np.divmod(occurring, len(other.members))
        members = np.hstack([self.members[ours], other.members[theirs]])
        return _Group(_places(pairs, occurring, cells), members)


def _groups(slots: list[_Group]) -> list[_Group]:
    """Each slot, from the fewest levels to the most, joins the first group with which that pays."""
    groups: list[_Group] = []
    for slot in sorted(slots, key=lambda slot: len(slot.members)):
        for place, group in enumerate(groups):
            if both := group.joined(slot):
                groups[place] = both
                break
        else:
            groups.append(slot)
    return groups


def renumbered(numbers: Ints, size: int) -> tuple[Ints, Ints]:
    """Return those that occur, of all below `size`, and each number's place among them."""
    occurring = _occurring(numbers, size)
    return occurring, _places(numbers, occurring, size)


def _occurring(numbers: Ints, size: int) -> Ints:
    occurs = np.zeros(size, bool)
    occurs[numbers] = True
    return np.flatnonzero(occurs)


def _places(numbers: Ints, occurring: Ints, size: int) -> Ints:
    places = np.empty(size, np.int32)
    places[occurring] = np.arange(len(occurring))
    return places.take(numbers)
