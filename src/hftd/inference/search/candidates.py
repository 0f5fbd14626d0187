"""The terms that are worth trying: a curve for each number, and what the errors point to."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hftd.design import knots
from hftd.design.terms import Group, Term
from hftd.inference.agreement import Agreement
from hftd.types import Floats

# By its number of columns, the knots of each of an effect's terms. The coarse one carries the
# trend, so that shrinking the fine one smooths.
KNOTS = {1: (3, 9, 33), 2: (5, 17), 3: (5,)}
# A curve has at least so many episodes for each of its knots.
EPISODES_PER_KNOT = 15
# Two numbers have room for these only if few of their combinations occur, as with a catalogue.
FINEST_KNOTS_OF_A_PAIR = 40
BINS = 4
# A table's term has more features than the table has cells, and sees what those blur.
FEATURES_PER_CELL = 2
BENEFIT_OF_THE_DOUBT = 10
MOST_COMBINED_COLUMNS = 25
MOST_CELLS_IN_A_TABLE = 2_000
# A cell's mean error is shrunk as if by so many rows, whichever explains most.
SHRINKAGES = np.array([[1.0], [10.0], [100.0], [1000.0]])

Combination = tuple[str, ...]


@dataclass(frozen=True)
class Vocabulary:
    """What terms can be made of.

    Attributes:
        grids: The quantiles of each number that may get a curve.
        groups: The levels or bins of each other column that has any.
        columns: Both kinds, in the order in which the user listed them.
    """

    grids: Mapping[str, Floats]
    groups: Mapping[str, Group]
    columns: list[str]
    episodes: int

    @classmethod
    def of(cls, agreement: Agreement) -> "Vocabulary":
        design = agreement.setup.chosen_design
        grids = agreement.grids
        if (coarsening := agreement.setup.coarsening) and coarsening.min_cell > 1:
            rounded = coarsening.rounded.items()
            grids = {column: knots.nearest(values, grids[column]) for column, values in rounded}
        mains = [term for term in design.terms if term.factors == 1]
        groups = {term.name: term.groups[0] for term in mains if term.size > 1}
        columns = [term.name for term in mains if term.name in groups or term.name in grids]
        return cls(grids, groups, columns, agreement.description.episodes)

    def curves(self) -> list[list[Term]]:
        """Return each number's curves, from coarse to fine. Two knots would repeat its line."""
        by_number = (self.terms((column,)) for column in self.grids)
        most = max(3, self.episodes / EPISODES_PER_KNOT)
        return [[term for term in terms if 2 < term.size <= most] for terms in by_number]

    def terms(self, combination: Combination) -> list[Term]:
        """Return an effect's terms, from coarse to fine."""
        terms: list[Term] = []
        counts = KNOTS[len(combination)]
        if len(combination) == 2 and self.groups.keys().isdisjoint(combination):
            counts = (*counts, FINEST_KNOTS_OF_A_PAIR)
        for count in counts:
            groups = [
                self.groups.get(column) or knots.on_knots(column, self.grids[column], count)
                for column in combination
            ]
            term = Term(groups=groups, found=True)
            if not terms or term.size > terms[-1].size:
                terms.append(term)
        return terms

    def tables(
        self,
        importance: Mapping[str, float],
        pairs: Collection[Combination],
        tried: Collection[Combination],
    ) -> list[Term]:
        """Return a coarse table for each two columns, and for each of the `pairs` with a third."""
        ranked = sorted(self.columns, key=lambda column: -importance.get(column, 0.0))
        columns = self._in_order(ranked[:MOST_COMBINED_COLUMNS])
        triples = (self._in_order({*pair, third}) for pair in pairs for third in columns)
        combinations = dict.fromkeys([*itertools.combinations(columns, 2), *triples])
        groups = {
            column: self.groups.get(column) or knots.in_bins(column, self.grids[column], BINS)
            for column in self.columns
        }
        tables = (
            Term(groups=[groups[column] for column in combination])
            for combination in combinations
            if combination not in tried
        )
        return [table for table in tables if table.size <= MOST_CELLS_IN_A_TABLE]

    def _in_order(self, columns: Collection[str]) -> Combination:
        return tuple(column for column in self.columns if column in columns)


def promising(
    tables: Sequence[Term], sums: Floats, noise: float, caution: float, rent: float
) -> Iterator[Combination]:
    """Yield the tables that may be worth a term, from that with the clearest mean errors on.

    `sums` are those of `Screen`, in which a row counts 1 on average. Each feature has a `rent`.
    """
    rows, totals, squares = sums
    # A cell's own variance keeps a few wild errors from passing as an effect.
    variances = np.maximum(noise, caution * squares / np.maximum(rows, 1.0))
    shrinkages = caution * SHRINKAGES
    by_cell = totals**2 / (rows + shrinkages) / variances - np.log1p(rows / shrinkages)
    firsts = np.cumsum([0, *(table.size for table in tables[:-1])])
    scores = np.add.reduceat(by_cell, firsts, axis=1).max(axis=0)
    for place in np.argsort(-scores, kind="stable"):
        if scores[place] > FEATURES_PER_CELL * rent * tables[place].size - BENEFIT_OF_THE_DOUBT:
            yield tuple(tables[place].columns)
