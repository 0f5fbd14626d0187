"""In a study, the cells that come with a learned rule: features by action, and who follows it."""

import numpy as np

from hftd.inference.small_cells.trials import counted_parts
from hftd.protocol.sites import Sites
from hftd.site.learning.counts import CountContrasts
from hftd.site.learning.rule import LEARNING_FOLDS
from hftd.site.setup import Setup
from hftd.site.small_cells.judging import hidden_in_table
from hftd.site.small_cells.marking import Marking
from hftd.site.small_cells.rules import EPISODES, CellRule
from hftd.types import Ints


def withheld_contrasts(sites: Sites, setup: Setup) -> Ints | None:
    """Return the places among features by actions whose sums no site may give, in a study."""
    if not sites.in_study:
        return None
    counts = sites.total(CountContrasts())
    rule = CellRule(setup.agreed_coarsening.min_cell, sites.secure)
    is_small = np.any([rule.is_small(each) for each in counts], axis=0)
    by_fold = counts[:LEARNING_FOLDS] + counts[LEARNING_FOLDS:]
    features = np.arange(len(is_small)) // len(setup.agreed_actions.names)
    sizes = by_fold[:, EPISODES].sum(axis=0)
    return np.flatnonzero(hidden_in_table([features], by_fold, sizes, is_small))


def with_followers_counted(sites: Sites, setup: Setup, episodes: int) -> Setup:
    """Return the setup under which sums may be weighted by the rules that it has just learned."""
    while True:
        counts, parts = counted_parts(sites, setup)
        marking = Marking(setup, parts, setup.agreed_coarsening.marks, episodes)
        if (marks := marking.further()) is None:
            return setup.with_coarsening(marks=marking.settled(), counts=counts)
        setup = setup.with_coarsening(marks=marks)
