"""The query for what a finished rule does, and for how its folds' rules fare and differ."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.protocol.fields import NonNegative, Shape
from hftd.protocol.parts import Part
from hftd.site.learning.decisions import Decisions, Draft
from hftd.site.learning.rule import KEEP
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.small_cells.rules import cell_sizes
from hftd.types import Floats, Ints

ByCell = Annotated[Floats, Shape(None, "actions")]
ByAction = Annotated[Floats, Shape("actions")]


@dataclass(frozen=True)
class DepartureSums(Part):
    """A departure is a decision in which a rule picks an action, and does not keep the practice.

    Attributes:
        by_cell: The stored rule's departures.
        gains_by_cell: What it expects them to gain.
        followed: Those in which its action was taken anyway.
        held_out: Of the folds' rules on their own folds. With a cluster's n departures to an action
            and their doubly robust gain g, the sums of n, g, n², ng and g².
        differing: The decisions in which the rules of two folds differ.
        contested: Those in which either of the two departs.
    """

    by_cell: ByCell
    gains_by_cell: ByCell
    followed: ByAction
    held_out: Annotated[Floats, Shape(5, "actions")]
    differing: NonNegative
    contested: NonNegative


@dataclass(frozen=True)
class Departures(SumOverRows[DepartureSums]):
    """Asks for those sums, given the `stored` draft and those of the `folds`."""

    stored: Draft
    folds: list[Draft]

    def part(self, rows: Rows) -> DepartureSums:
        decisions = Decisions.of(rows)
        situations = decisions.situations
        actions = np.arange(len(rows.setup.agreed_actions.names))
        counts = decisions.by_situation(np.ones(len(decisions.row)))
        chosen, gains = self.stored.rule.choices(situations)
        departures = counts[:, None] * (chosen[:, None] == actions)
        gains_by_cell = situations.cells.T @ (gains[:, None] * departures)
        gains_by_cell += decisions.blur("gains", self.stored, gains, gains_by_cell.shape)
        followed = decisions.taken[decisions.taken == chosen[decisions.situation]]

        by_fold = np.array([draft.rule.choices(situations).actions for draft in self.folds])
        neighbours = np.roll(by_fold, 1, axis=0)
        return DepartureSums(
            by_cell=situations.cells.T @ departures,
            gains_by_cell=gains_by_cell,
            followed=np.bincount(followed, minlength=len(actions)).astype(float),
            held_out=self._held_out(rows, by_fold[decisions.fold, decisions.situation]),
            differing=float(((by_fold != neighbours) @ counts).sum()),
            contested=float((((by_fold != KEEP) | (neighbours != KEEP)) @ counts).sum()),
        )

    def _held_out(self, rows: Rows, chosen: Ints) -> Floats:
        decisions = Decisions.of(rows)
        is_followed = decisions.taken == chosen
        ratios = is_followed / decisions.chances
        gains = np.zeros(len(chosen))
        for draft in self.folds:
            advantages = decisions.advantages(draft.rule)
            expected = advantages[decisions.situation, chosen] - decisions.of_taken(advantages)
            own = expected + (ratios - 1) * decisions.errors(draft)
            gains += ~decisions.seen_by(draft) * own

        departs = chosen != KEEP
        places = (rows.log.cluster[decisions.row[departs]], chosen[departs])
        shape = (rows.log.rows, len(rows.setup.agreed_actions.names))
        counts, totals = (
            sparse.csr_array((values[departs], places), shape) for values in (1.0 * departs, gains)
        )
        products = (counts, totals, counts * counts, counts * totals, totals * totals)
        sums = np.array([each.sum(axis=0) for each in products])
        if rows.rules is None:
            return sums
        episode = rows.log.episode[decisions.row]
        sides = (np.where(side, chosen, KEEP) for side in (is_followed, ~is_followed))
        sizes = np.array([cell_sizes(side, episode, shape[1]) for side in sides], float)
        return np.asarray(sums * ~rows.rule.is_few(sizes).any(axis=0))
