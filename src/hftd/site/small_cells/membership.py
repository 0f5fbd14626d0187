"""A site's rows of one part, by cell: their counts, and the episodes that the totals expose."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hftd.site.small_cells.coarsening import CellCounts
from hftd.site.small_cells.family import Families, Role
from hftd.site.small_cells.judging import Flags, Judged, spans_of
from hftd.site.small_cells.rules import CellRule, cell_sizes
from hftd.types import Bools, Floats, Ints

# Rounding keeps a leverage of 1 from being exactly that, and an eigenvalue of 0 likewise.
FULL_LEVERAGE = 1 - 1e-6
SMALLEST_EIGENVALUE = 1e-11


@dataclass(frozen=True)
class Membership:
    """Each array has an entry for each row.

    Attributes:
        codes: By family, the row's cell, or -1.
        values: By family, the row's value in its cell, if that is not 1.
        weights: Any above 0 will do, since they change no span.
    """

    families: Families
    codes: Mapping[str, Ints]
    values: Mapping[str, Floats]
    episode: Ints
    weights: Floats

    def counts(self, rule: CellRule) -> CellCounts:
        sizes = {}
        cells = {}
        weights = {}
        for name, family in self.families.items():
            codes = self.codes[name]
            sizes[name] = cell_sizes(codes, self.episode, family.size)
            may_show_site = family.role in (Role.FEATURES, Role.SETS)
            cells[name] = rule.counts(sizes[name] / family.equations, may_show_site)
            squares = self.weights * np.square(self.values.get(name, 1.0))
            weights[name] = np.bincount(codes + 1, squares, family.size + 1)[1:].astype(float)
        gram = sparse.csr_array(self._valued.T @ sparse.diags_array(self.weights) @ self._valued)
        together = {}
        apart = {}
        for name, span in self._spans.items():
            others = np.delete(np.arange(gram.shape[0]), span)
            together[name] = gram[span][:, others].toarray()
            apart[name] = rule.capped(sizes[name][:, None] - self._always_together(name, others))
        return CellCounts(cells, weights, together, apart)

    def exposed(self, judged: Judged, hidden: Flags) -> Ints:
        """Return the episodes in a small cell or difference, or in the span of the cells."""
        is_exposed = np.zeros(len(self.episode), bool)
        for name, small in judged.small.items():
            is_exposed |= np.append(small & ~hidden[name], False)[self.codes[name]]
        shown = ~judged.numbered(hidden)
        close = sparse.csr_array(judged.close & shown & shown[:, None], dtype=float)
        # A row is in a difference unless each of its cells has all that are close to it there too.
        in_both = (self._matrix @ close).multiply(self._matrix).sum(axis=1)
        is_exposed |= self._matrix @ close.sum(axis=1) > in_both
        return np.union1d(self.episode[is_exposed], self.singled_out(judged, hidden))

    def singled_out(self, judged: Judged, hidden: Flags) -> Ints:
        """Return the episodes of which some combination of the shown cells' sums rests on no other.

        Their rows' block of the hat matrix has the eigenvalue 1: their leverage is 1.
        """
        if judged.rule.min_cell == 1:
            return np.zeros(0, np.int64)
        inverse = np.pad(_pseudo_inverse(judged.gram, ~judged.numbered(hidden)), (0, 1))
        entries = list(zip(self._numbers, self._values, strict=True))
        leverages = self.weights * sum(
            value * inverse[cell, other] * its for cell, value in entries for other, its in entries
        )
        episodes = []
        # No eigenvalue is above the trace.
        for episode in np.flatnonzero(np.bincount(self.episode, leverages) > FULL_LEVERAGE):
            rows = slice(*np.searchsorted(self.episode, [episode, episode + 1]))
            cells = np.unique(self._matrix[rows].indices)
            own = self._valued[rows][:, cells].toarray()
            share = inverse[np.ix_(cells, cells)] @ (own.T * self.weights[rows]) @ own
            if np.linalg.eigvals(share).real.max() > FULL_LEVERAGE:
                episodes.append(episode)
        return np.array(episodes, np.int64)

    def cells_to_give_up(self, judged: Judged, hidden: Flags, optional: Bools) -> Bools:
        """Return `optional` linked cells without whose sums no episode is singled out, if any do.

        They are those that count most in the combinations that single one out.
        """
        before = judged.numbered(hidden)
        is_hidden = before.copy()
        for attempt in itertools.count():
            rows = np.isin(self.episode, self.singled_out(judged, judged.by_family(is_hidden)))
            left = np.flatnonzero(optional & ~is_hidden)
            if not (rows.any() and len(left)):
                break
            combinations = self._valued[rows] @ _pseudo_inverse(judged.gram, ~is_hidden)
            parts = np.square(combinations[:, left]) * judged.weights[left]
            is_hidden[left[np.argsort(-parts, axis=1, kind="stable")[:, : 2**attempt]]] = True
        return is_hidden & ~before

    def is_in_span(self, judged: Judged) -> bool:
        """Tell whether some combination of the cells' sums is the sum over just these rows."""
        own = self._valued.T @ self.weights
        inverse = _pseudo_inverse(judged.gram, np.ones(len(own), bool))
        return bool(own @ inverse @ own > FULL_LEVERAGE * self.weights.sum())

    @cached_property
    def _spans(self) -> dict[str, slice]:
        return spans_of(self.families)

    @cached_property
    def _numbers(self) -> Ints:
        """For each linked family, each row's cell as they are numbered through, or -1."""
        spans = self._spans.items()
        return np.array(
            [np.where(self.codes[name] < 0, -1, self.codes[name] + at.start) for name, at in spans]
        )

    @cached_property
    def _values(self) -> Floats:
        ones = np.ones(len(self.episode))
        return np.array([self.values.get(name, ones) for name in self._spans])

    @cached_property
    def _valued(self) -> sparse.csr_array:
        """A row for each row and a column for each linked cell, with its value there."""
        is_in = self._numbers >= 0
        shape = (len(self.episode), max(span.stop for span in self._spans.values()))
        places = (np.nonzero(is_in)[1], self._numbers[is_in])
        return sparse.csr_array((self._values[is_in], places), shape)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """The same with 1 for each value, also for one of 0."""
        valued = self._valued
        return sparse.csr_array((np.ones(valued.nnz), valued.indices, valued.indptr), valued.shape)

    def _always_together(self, name: str, others: Ints) -> Ints:
        """Count the episodes whose rows in a cell of this family are all in the other cell too."""
        size = self.families[name].size
        rows = np.flatnonzero(self.codes[name] >= 0)
        visits, visit = np.unique(
            self.episode[rows].astype(np.int64) * size + self.codes[name][rows], return_inverse=True
        )
        rows_of = sparse.csr_array(
            (np.ones(len(rows)), (visit, rows)), (len(visits), len(self.episode))
        )
        shared = sparse.coo_array(rows_of @ self._matrix[:, others])
        always = shared.data == np.bincount(visit, minlength=len(visits))[shared.row]
        places = visits[shared.row[always]] % size * len(others) + shared.col[always]
        return np.bincount(places, minlength=size * len(others)).reshape(size, len(others))


def _pseudo_inverse(gram: Floats, shown: Bools) -> Floats:
    """Return it for the shown cells, with zeros for the others."""
    used = shown & (gram.diagonal() > 0)
    scales = np.sqrt(np.outer(gram.diagonal()[used], gram.diagonal()[used]))
    inverse = np.zeros(gram.shape)
    if used.any():
        scaled = gram[np.ix_(used, used)] / scales
        inverse[np.ix_(used, used)] = np.linalg.pinv(scaled, SMALLEST_EIGENVALUE, True) / scales
    return inverse
