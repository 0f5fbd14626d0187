"""Where the logs support an action: cells of states, and the actions that each one vetoes.

A model of the propensities smooths over the places where an action never occurs. Counts do not.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from hftd.design.design import Design
from hftd.design.terms import Group, Term
from hftd.inference.pooling import Pooled
from hftd.inference.quantiles import Distribution, find_quantiles
from hftd.site.learning.counts import DecisionCounts
from hftd.site.learning.rule import TIME, seen_folds
from hftd.site.setup import Setup
from hftd.types import Bools, Floats, Ints

MOST_BINS = 32
ROWS_PER_BIN = 50
# Each two of the first columns have cells too, with so many bins or levels at most.
PAIRED_COLUMNS = 8
BINS_IN_A_PAIR = 6
LEVELS_IN_A_PAIR = 12
# A number with no more bins is a flag or a grade, and counts as a category.
FEW_BINS = 4
# A level supports an action that was taken there so often.
FEWEST_TAKEN = 2
# Under a ridge, a rare level borrows from the others for an action that is this common.
COMMON_SHARE = 0.1
# An action is lacking in a cell that should show it so often, and has less than this share of that.
CLEARLY_EXPECTED = 8.0
LACKING_SHARE = 0.25


def cells_of(pooled: Pooled) -> Design:
    """Return the design whose features are the cells. That takes the quantiles of the numbers."""
    design = pooled.design
    groups = [Group(column=column, levels=levels) for column, levels in design.levels.items()]
    groups += [_binned(column, edges) for column, edges in _edges(pooled).items()]
    if clock := design.clock:
        times: Floats = np.linspace(0, clock.horizon, MOST_BINS + 1)[1:-1]
        times = np.ceil(times) if pooled.options.counts_steps else _rounded(times, clock.horizon)
        groups.append(_binned(TIME, times[times < clock.horizon]))
    coarse = [each for each in map(_coarser, groups) if 1 < len(each.levels) <= LEVELS_IN_A_PAIR]
    pairs = itertools.combinations(coarse[:PAIRED_COLUMNS], 2)
    terms = [Term(groups=list(each)) for each in [*zip(groups), *pairs]]
    return Design(terms=terms or [Term()], tiles=[], means=design.means)


def vetoes(cells: Design, counts: DecisionCounts, left_out: int | None, setup: Setup) -> Ints:
    """Return those of a rule that does without one fold, as places among cells by actions."""
    is_seen = seen_folds(left_out)
    taken = counts.taken[is_seen].sum(axis=0)
    expected = counts.expected[is_seen].sum(axis=0)
    is_vetoed = (expected >= CLEARLY_EXPECTED) & (taken < LACKING_SHARE * expected)
    for term, span in cells.features_by_term():
        is_vetoed[span] |= _never_shown(term, taken[span], setup.chosen_design.has_ridge)
        if counts.fewest and len(term.groups) == 1 and not is_finely_binned(term):
            is_vetoed[span] |= _too_few_to_show(counts.taken[:, span], round(counts.fewest))
        if is_finely_binned(term):
            # The border of a gap lies somewhere within the next bin.
            padded = np.pad(is_vetoed[span], [(1, 1), (0, 0)])
            is_vetoed[span] |= padded[:-2] | padded[2:]
    return np.flatnonzero(is_vetoed)


def is_finely_binned(term: Term) -> bool:
    return len(term.groups) == 1 and not term.groups[0].is_category and term.size > FEW_BINS


def _never_shown(term: Term, taken: Floats, has_ridge: bool) -> Bools:
    shares = taken.sum(axis=0) / max(1.0, taken.sum())
    decisions = taken.sum(axis=1, keepdims=True)
    is_telling = decisions * shares >= CLEARLY_EXPECTED
    if len(term.groups) > 1 or is_finely_binned(term):
        return np.asarray(is_telling & (taken == 0))
    borrows = has_ridge & ~is_telling & (shares >= COMMON_SHARE) & (decisions > 0)
    return np.asarray((taken < FEWEST_TAKEN) & ~borrows)


def _too_few_to_show(by_fold: Floats, fewest: int) -> Bools:
    """A study could neither learn what the action does in such a level, nor evaluate it there."""
    others = by_fold.sum(axis=2, keepdims=True) - by_fold
    return np.asarray((np.minimum(by_fold, others) < fewest).any(axis=0))


def _edges(pooled: Pooled) -> dict[str, Floats]:
    description = pooled.description
    coarsening = pooled.setup.coarsening
    bins = min(MOST_BINS, max(2, description.transitions // ROWS_PER_BIN))
    distributions = {}
    for column in pooled.design.given_numbers:
        if description.has_numbers(column) and not (coarsening and column in coarsening.withheld):
            sums = description.numbers[column]
            unknown = Distribution.unknown(sums, [bins], 0.25 / bins, float(not sums.fractional))
            distributions[column] = replace(unknown, looks_left=2)
    find_quantiles(pooled.sites, distributions)
    edges = {}
    for column, distribution in distributions.items():
        found = np.array(distribution.between_parts(bins))
        if distribution.sums.fractional and len(np.unique(found)) > FEW_BINS:
            found = _rounded(found, float(np.ptp(np.quantile(found, [0.1, 0.9]))))
        edges[column] = found
    return edges


def _rounded(edges: Floats, width: float) -> Floats:
    """Round to about a hundredth of the width that most values span, for people to use."""
    return np.round(edges, 2 - round(math.log10(width))) + 0.0 if width else edges


def _binned(column: str, edges: Floats) -> Group:
    distinct = np.unique(edges).tolist()
    return Group(column=column, levels=list(map(str, range(len(distinct) + 1))), edges=distinct)


def _coarser(group: Group) -> Group:
    edges = group.edges or []
    if len(edges) < BINS_IN_A_PAIR:
        return group
    places = np.linspace(-1, len(edges), BINS_IN_A_PAIR + 1)[1:-1].round().astype(int)
    return _binned(group.column, np.take(edges, places))
