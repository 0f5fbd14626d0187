"""Which cells of one part are small, or nearly the same as another, from their counts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.site.small_cells.coarsening import CellCounts, Cells
from hftd.site.small_cells.family import EVERYONE, Families, Role, linked
from hftd.site.small_cells.rules import EPISODES, CellRule
from hftd.types import Bools, Floats, Ints

Flags = dict[str, Bools]


@dataclass(frozen=True)
class Judged:
    """The counts of one part. The linked families' cells are numbered through, family by family."""

    families: Families
    counts: CellCounts
    rule: CellRule

    @cached_property
    def small(self) -> Flags:
        """A cell is small too if its rewards rest on few."""
        small = {name: self.rule.is_small(self.counts.cells[name]) for name in self.families}
        for name, family in self.families.items():
            if family.role is Role.REWARDS and family.within:
                small[family.within] = small[family.within] | small[name]
        return small

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The numbers of each linked family's cells."""
        return spans_of(self.families)

    @cached_property
    def weights(self) -> Floats:
        return np.concatenate([self.counts.weights[name] for name in self.spans])

    @cached_property
    def gram(self) -> Floats:
        """The weight of the rows that each two cells share."""
        return self._square(self.counts.together) + np.diag(self.weights)

    @cached_property
    def close(self) -> Bools:
        """Whether each two cells differ, but in too few episodes."""
        apart = self._square(self.counts.apart)
        return self.rule.is_few(np.maximum(apart, apart.T))

    @cached_property
    def unsafe(self) -> Flags:
        """The small cells. If there are none, the lighter one of each two that are close."""
        if any(small.any() for small in self.small.values()):
            return self.small
        return self.small | self.by_family(self._is_lighter_and_close)

    @cached_property
    def small_or_close(self) -> Flags:
        """The small cells, and the lighter one of each two others that are close."""
        large = ~self.numbered(self.small)
        lighter = self.by_family(np.asarray((self.close & large & self._is_lighter).any(axis=1)))
        return {name: small | lighter.get(name, False) for name, small in self.small.items()}

    def numbered(self, flags: Flags) -> Bools:
        return np.concatenate([flags[name] for name in self.spans])

    def by_family(self, numbered: Bools) -> Flags:
        return {name: numbered[span] for name, span in self.spans.items()}

    @property
    def _is_lighter_and_close(self) -> Bools:
        return np.asarray((self.close & self._is_lighter).any(axis=1))

    @property
    def _is_lighter(self) -> Bools:
        return np.asarray(self.weights[:, None] <= self.weights)

    def _square(self, blocks: Mapping[str, Floats]) -> Floats:
        size = len(self.weights)
        square = np.zeros((size, size))
        for name, span in self.spans.items():
            square[span, np.delete(np.arange(size), span)] = blocks[name]
        return square


def spans_of(families: Families) -> dict[str, slice]:
    names = linked(families)
    firsts = itertools.accumulate((families[name].size for name in names), initial=0)
    return dict(zip(names, itertools.starmap(slice, itertools.pairwise(firsts)), strict=True))


def as_cells(flags: Flags) -> Cells:
    return {name: np.flatnonzero(each) for name, each in flags.items() if each.any()}


def as_flags(cells: Cells, families: Families) -> Flags:
    """Return these cells, and those that are withheld in any case."""
    return {
        name: np.isin(np.arange(family.size), [*cells.get(name, []), *family.withheld])
        for name, family in families.items()
    }


def unsafe_in_search(part: Judged) -> Flags:
    """Return the small cells, and of each two that are close, that of the later term."""
    spans = part.spans
    order = np.repeat(
        [part.families[name].searched for name in spans],
        [part.families[name].size for name in spans],
    )
    is_shown = ~part.numbered(part.small) & ~part.numbered(as_flags({}, part.families))
    gives_way = part.close & is_shown & (order[:, None] >= order)
    close = part.by_family(np.asarray(gives_way.any(axis=1)))
    unsafe = {name: small | close.get(name, False) for name, small in part.small.items()}
    for name, family in part.families.items():
        if family.searched and family.within:
            unsafe[family.within] = unsafe[family.within] | unsafe[name]
    return unsafe


def to_hide(name: str, parts: Sequence[Judged], unsafe: Bools) -> Bools:
    """Return the `unsafe` cells of a family, and as many others as it takes to hide them."""
    if name == EVERYONE:
        return unsafe.copy()
    counts = np.array([part.counts.cells[name] for part in parts])
    weights = np.sum([part.counts.weights[name] for part in parts], axis=0)
    return hidden_in_table(parts[0].families[name].wholes, counts, weights, unsafe)


def hidden_in_table(
    wholes: Sequence[Ints], counts: Floats, weights: Floats, unsafe: Bools
) -> Bools:
    """Return the `unsafe` cells and their covers, given the cells' `counts` in each part.

    A whole less its shown cells is the sum of its hidden ones. So one of those must be large in
    every part, unless all are hidden. In a table, it must not be alone in its other whole either.
    """
    episodes = counts[:, EPISODES]
    is_large = ~unsafe & (episodes > 0).all(axis=0)
    smallest_first = np.argsort(weights, kind="stable")
    hidden = unsafe.copy()
    while True:
        before = hidden.sum()
        for whole in wholes or [np.zeros(len(unsafe), np.int64)]:
            has_sums = hidden & episodes.any(axis=0)
            affected, cells = np.unique(whole[has_sums], return_counts=True)
            bare = np.setdiff1d(affected, whole[has_sums & is_large])
            if wholes:
                bare = np.union1d(bare, affected[cells == 1])
            hidden |= _covers(whole, bare, is_large & ~hidden, smallest_first)
        if hidden.sum() == before:
            return hidden


def _covers(whole: Ints, bare: Ints, can_cover: Bools, smallest_first: Ints) -> Bools:
    """Return the smallest cell that can cover in each `bare` whole, or else all its cells."""
    is_bare = np.isin(whole, bare)
    candidates = smallest_first[(is_bare & can_cover)[smallest_first]]
    covered, firsts = np.unique(whole[candidates], return_index=True)
    covers = is_bare & ~np.isin(whole, covered)
    covers[candidates[firsts]] = True
    return covers
