"""Small cells among the features, which are known only once the design is: bins, tiles, times."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hftd.design.design import Design
from hftd.design.terms import UNKNOWN, Term
from hftd.logs.columns import Columns
from hftd.logs.site_log import SiteLog
from hftd.protocol.query import Refusal
from hftd.site.small_cells.account import cell_sizes, episodes_with, in_small_cells
from hftd.types import Floats, Ints

# DataSHIELD's default for a regression is one parameter to three rows.
FEWEST_ROWS_PER_FEATURE = 3
MOST_PASSES = 20


class FeatureCells:
    """What a site's features are made from. With a `min_cell` of 1, that is its log as it is.

    Attributes:
        columns: A row in a small bin has moved to the nearest large one.
        time: A row beyond the time that `min_cell` episodes reach counts as at that time.
        changed: By kind, the episodes with such a row. Combinations count after `positions`.
    """

    def __init__(self, log: SiteLog, design: Design, min_cell: int, has_ridge: bool) -> None:
        self.columns = log.columns
        self.time = log.time
        self.changed: dict[str, int] = {}
        self._log = log
        self._design = design
        self._min_cell = min_cell
        if min_cell > 1:
            self._merge_bins([term for term in design.terms if term.factors == 1 or not has_ridge])
            self._merge_late_times()

    def positions(self) -> Iterator[Ints]:
        """Yield what `Design.positions` does, but without small combinations and tiles."""
        slots = self._design.positions(self.columns, self._log.rows)
        if self._min_cell == 1:
            yield from slots
            return
        episode = self._log.episode
        withheld = np.zeros(len(episode), bool)
        for positions in slots:
            rows = in_small_cells(positions, episode, self._min_cell)
            withheld |= rows
            self.changed["combinations"] = episodes_with(withheld, episode)
            yield np.where(rows, UNKNOWN, positions)

    def require_enough_rows(self, phi: Any) -> None:
        features = np.count_nonzero(abs(phi).sum(axis=0))
        if FEWEST_ROWS_PER_FEATURE * features > self._log.transitions:
            raise Refusal(
                f"it has fewer than {FEWEST_ROWS_PER_FEATURE} rows for each feature, so the sums "
                "would give its rows away. Use fewer features",
                details=f"It has {self._log.transitions:,} rows and {features:,} features.",
            )

    def _merge_bins(self, terms: list[Term]) -> None:
        binned = [term for term in terms if any(group.edges is not None for group in term.groups)]
        if not binned:
            return
        episode = self._log.episode
        self.columns = self.columns | self._design.numbers(self.columns)
        moved = np.zeros(len(episode), bool)
        for _ in range(MOST_PASSES):
            is_settled = True
            for term in binned:
                rows, models = _moves(term, self.columns, episode, self._min_cell)
                self.columns = self.columns | _moved(term, self.columns, rows, models)
                moved[rows] = True
                is_settled &= not len(rows)
            if is_settled:
                self.changed["bins"] = episodes_with(moved, episode)
                return
        raise Refusal(f"its bins cannot be merged to {self._min_cell} episodes each. Use fewer")

    def _merge_late_times(self) -> None:
        if not (clock := self._design.clock) or self.time is None:
            return
        latest = np.sort(self.time[self._log.lasts])[-self._min_cell]
        is_late = (self.time > latest) & (self.time < clock.horizon)
        self.time = np.where(is_late, latest, self.time)
        self.changed["times"] = episodes_with(is_late, self._log.episode)


def _moves(term: Term, columns: Columns, episode: Ints, min_cell: int) -> tuple[Ints, Ints]:
    """The rows in the term's small cells, and for each a row of the cell that it moves to."""
    codes = term.codes(columns, len(episode))
    present, first_rows, cell = np.unique(codes, return_index=True, return_inverse=True)
    sizes = cell_sizes(cell, episode)
    places = np.column_stack(np.unravel_index(present, term.shape))
    is_level = np.array([group.edges is None for group in term.groups])
    target = np.arange(len(present))
    for small in np.flatnonzero(sizes < min_cell):
        steps = abs(places - places[small])
        same_levels = np.flatnonzero(~steps[:, is_level].any(axis=1))
        large = same_levels[sizes[same_levels] >= min_cell]
        if len(large):
            target[small] = large[steps[large].sum(axis=1).argmin()]
        else:
            target[small] = same_levels[sizes[same_levels].argmax()]
    rows = np.flatnonzero(target[cell] != cell)
    return rows, first_rows[target[cell[rows]]]


def _moved(term: Term, columns: Columns, rows: Ints, models: Ints) -> dict[str, Floats]:
    """The term's binned columns, in which these rows have the values of their `models`."""
    binned = [group.column for group in term.groups if group.edges is not None]
    moved = {name: np.array(columns[name]) for name in binned}
    for values in moved.values():
        values[rows] = values[models]
    return moved
