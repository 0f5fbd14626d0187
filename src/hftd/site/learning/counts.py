"""The counts that come before a rule is learned: where the logs show each action."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.logs.allowed import allowed_actions
from hftd.protocol.fields import NonNegative, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Content
from hftd.site.learning.decisions import Decisions
from hftd.site.learning.rule import LEARNING_FOLDS
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.small_cells.row_families import pays
from hftd.site.small_cells.rules import cell_sizes
from hftd.types import Bools, Floats

ByFoldAndCell = Annotated[Floats, Shape(LEARNING_FOLDS, None, "actions")]


@dataclass(frozen=True)
class CountBreaches(SumOverRows[Annotated[Floats, Shape("actions")]]):
    """Asks which actions were ever taken in a row that does not allow them. Those get a 1."""

    content = Content.COUNTS

    def part(self, rows: Rows) -> Floats:
        actions = rows.setup.agreed_actions
        lists = rows.log.allowed
        assert lists is not None
        taken, decides = actions.decisions(rows.log)
        is_allowed = allowed_actions(lists, actions.names)[lists.codes, taken]
        return np.isin(np.arange(len(actions.names)), taken[decides & ~is_allowed]).astype(float)


@dataclass(frozen=True)
class DecisionCounts(Part):
    """How often each action was taken in each cell, and how often the propensities expect it.

    `surprise` is by how much the log-likelihood of their model falls short of their column's.
    `fewest` is how many decisions of a level and a fold the sites' `min_cell` calls for in all.
    """

    taken: ByFoldAndCell
    expected: ByFoldAndCell
    surprise: float
    fewest: NonNegative


@dataclass(frozen=True)
class CountDecisions(SumOverRows[DecisionCounts]):
    """Asks for those counts, in the cells of the rules' basis."""

    content = Content.COUNTS

    def part(self, rows: Rows) -> DecisionCounts:
        decisions = Decisions.of(rows)
        cells = decisions.situations.cells.T
        by_fold = [decisions.by_pair(decisions.fold == fold) for fold in range(LEARNING_FOLDS)]
        expected = np.array(
            [cells @ (decisions.propensities * each.sum(axis=1)[:, None]) for each in by_fold]
        )
        # In a cell of one row, the digits would give its features away.
        expected = expected.round() if rows.rule.min_cell > 1 else expected
        taken = np.array([cells @ each for each in by_fold])
        fewest = float(rows.rule.min_cell) if rows.rule.min_cell > 1 else 0.0
        fewest /= rows.setup.agreed_coarsening.sites if rows.rule.masked else 1
        return DecisionCounts(taken, expected, -float(np.log(decisions.to_model).sum()), fewest)


@dataclass(frozen=True)
class CountContrasts(SumOverRows[Annotated[Floats, Shape(2 * LEARNING_FOLDS, 3, None)]]):
    """Asks for the `CellRule.counts` of each feature with each action, which a study needs.

    They are by fold, and by the feature's sign, which tells the two sides of a flag apart.
    """

    content = Content.COUNTS

    def part(self, rows: Rows) -> Floats:
        decisions = Decisions.of(rows)
        actions = len(rows.setup.agreed_actions.names)
        entries = sparse.coo_array(decisions.situations.phi[decisions.situation])
        episode = rows.log.episode[decisions.row[entries.row]]
        cell = entries.col.astype(np.int64) * actions + decisions.taken[entries.row]
        fold = np.where(pays(rows.log, rows.setup)[episode], decisions.fold[entries.row], -1)

        def counts(chosen: Bools) -> Floats:
            sizes = cell_sizes(cell[chosen], episode[chosen], rows.design.size * actions)
            return rows.rule.counts(sizes.astype(float), may_show_site=True)

        signs = (entries.data > 0, entries.data < 0)
        folds = range(LEARNING_FOLDS)
        return np.array([counts(sign & (fold == each)) for sign in signs for each in folds])
