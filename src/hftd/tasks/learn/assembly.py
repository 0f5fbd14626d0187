"""From the sums of a rule's departures to the rows that say what it does."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from hftd.design.design import Design
from hftd.results.learning.rows import Departure, Place, RuleLine
from hftd.results.rule import StoredRule
from hftd.site.learning.departures import DepartureSums
from hftd.site.learning.rule import KEEP
from hftd.tasks.learn.wording import columns_of, conditions_in_words, in_words
from hftd.types import Floats

MOST_PLACES = 12
FEWEST_IN_A_PLACE = 20
# In a place, the rule picks its action more often than overall, by this share of the way to always.
NOTABLE_SHARE = 0.25
# With fewer that took the action, the standard error of its gain is no guide.
FEWEST_FOLLOWED = 30
# Rules that follow nothing but noise, and share three folds of four, differ in this share of their
# decisions: arccos(3/4)/π.
DISAGREEMENT_OF_NOISE = 0.23


def dependence(sums: DepartureSums) -> float:
    """Return the share that folds add to the variance of the gain, by learning from each other.

    Each fold's outcomes score its own rule and shape the others'. That adds nothing if the rules
    are the same anyway, and doubles the variance if they follow noise alone.
    """
    return min(1.0, sums.differing / max(1.0, sums.contested) / DISAGREEMENT_OF_NOISE)


def departures(stored: StoredRule, sums: DepartureSums, taken: Floats) -> list[Departure]:
    """Return them, the commonest first. `taken` counts the logged actions by cell."""
    everywhere = stored.basis.cells.sections()[0].features
    counts = sums.by_cell[everywhere].sum(axis=0)
    rows = []
    for action in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts.round())]:
        held_out = sums.held_out[:, action]
        gain = error = None
        if sums.followed[action] * min(1.0, held_out[0] / counts[action]) >= FEWEST_FOLLOWED:
            gain, error = _mean_with_error(held_out)
            error *= math.sqrt(1 + dependence(sums))
        has_departures = sums.by_cell[everywhere, action] > 0
        rows.append(
            Departure(
                action=stored.basis.actions[action],
                decisions=round(counts[action]),
                share=counts[action] / taken[everywhere].sum(),
                logged_share=sums.followed[action] / counts[action],
                expected_gain=sums.gains_by_cell[everywhere, action]
                @ has_departures
                / counts[action],
                gain=gain,
                gain_se=error,
            )
        )
    return rows


def _mean_with_error(sums: Floats) -> tuple[float, float]:
    count, total, count_squares, products, squares = sums.tolist()
    mean = total / count
    return mean, math.sqrt(
        max(0.0, squares - 2 * mean * products + mean**2 * count_squares)
    ) / count


def places(stored: StoredRule, sums: DepartureSums, taken: Floats) -> list[Place]:
    """Return those in which the rule expects to gain most in all."""
    decisions = taken[stored.basis.cells.sections()[0].features].sum()
    found = []
    for where, cells, action in _stretches(stored.basis.cells, sums.by_cell, taken):
        picked = sums.by_cell[cells, action].sum()
        there = taken[cells].sum()
        if picked >= FEWEST_IN_A_PLACE:
            found.append(
                Place(
                    where=where,
                    share=there / decisions,
                    action=stored.basis.actions[action],
                    rule_share=picked / there,
                    logged_share=taken[cells, action].sum() / there,
                    expected_gain=sums.gains_by_cell[cells, action].sum() / picked,
                )
            )
    found.sort(key=lambda place: -place.share * place.rule_share * place.expected_gain)
    return found[:MOST_PLACES]


def _stretches(cells: Design, picked: Floats, taken: Floats) -> Iterator[tuple[str, range, int]]:
    """Yield the levels, and the runs of bins, in which the rule picks one action unusually often.

    A column that tells nothing of what the rule picks has none.
    """
    for group, span in columns_of(cells):
        decisions = taken[span].sum(axis=1, keepdims=True)
        shares = picked[span] / np.maximum(1.0, decisions)
        usual = picked[span].sum(axis=0) / decisions.sum()
        stands_out = shares > usual + NOTABLE_SHARE * (1 - usual)
        actions = np.where(stands_out.any(axis=1), (shares * stands_out).argmax(axis=1), KEEP)
        starts = np.flatnonzero(np.diff(actions, prepend=KEEP - 1).astype(bool) | group.is_category)
        for first, end in itertools.pairwise([*starts.tolist(), len(span)]):
            if actions[first] != KEEP:
                yield in_words(group, first, end), span[first:end], int(actions[first])


def lines(stored: StoredRule) -> list[RuleLine] | None:
    """Return those of a simple rule."""
    if stored.rule.leaves is None:
        return None
    return [
        RuleLine(
            conditions=list(conditions_in_words(stored.basis.cells, leaf.conditions)),
            action=None if leaf.action == KEEP else stored.basis.actions[leaf.action],
        )
        for leaf in stored.rule.leaves
    ]
