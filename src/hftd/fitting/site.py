"""`Site`: what a query can use. It holds one log, under the setup that was last announced."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hftd.design.design import Design
from hftd.fitting.local_training import LocalTrainer, TrainingRows
from hftd.fitting.memory import Memory
from hftd.fitting.options import FitOptions
from hftd.fitting.setup import Setup
from hftd.logs.periods import as_steps
from hftd.logs.site_log import SiteLog
from hftd.protocol.messages import Message
from hftd.protocol.query import Query
from hftd.td.features import Features
from hftd.td.traces import discounted_sums, with_traces
from hftd.td.transitions import Transitions
from hftd.types import Bools, Floats

# Given the way to prepare the rows, returns them: anew, or as they were kept.
RowCache = Callable[[Callable[[], TrainingRows]], TrainingRows]


class Site:
    """One site's side of a fit.

    Attributes:
        name: The site's name.
        smallest_cell: No calibration bin, group or step with fewer rows or episodes is reported.
        memory: What the site carries from one round of training to the next.
    """

    def __init__(
        self,
        name: str,
        read_log: Callable[[], SiteLog],
        smallest_cell: int = 1,
        row_cache: RowCache = lambda prepare: prepare(),
    ) -> None:
        """The log is read when a query first needs it. With a `row_cache`, rounds do not."""
        self.name = name
        self.smallest_cell = smallest_cell
        self.memory: Memory | None = None
        self._read_log = read_log
        self._row_cache = row_cache
        self._grid: object = None

    @classmethod
    def holding(cls, log: SiteLog) -> "Site":
        return cls(log.name, lambda: log)

    def adopt(self, setup: Setup) -> None:
        """A later setup has the same options, and may have another design, grid or basis."""
        if setup.grid != self._grid:
            self._grid = setup.grid
            self._forget("log", "transitions")
        self.setup = setup
        self._forget("trainer")

    def replies(self, queries: Sequence[Query[Any]]) -> list[Message]:
        replies = [query.reply(self) for query in queries]
        # They are as large as the log, and only one site needs them at a time.
        self._forget("features", "phi", "td_rows", "returns")
        return replies

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @cached_property
    def recorded(self) -> SiteLog:
        """The log with one row for each of its file's."""
        return self._read_log()

    @cached_property
    def log(self) -> SiteLog:
        """The log with one row for each step."""
        return as_steps(self.recorded, self.options.gamma, self.setup.grid)

    @cached_property
    def features(self) -> Features:
        """Of each row."""
        return self.design.encode(self.log.columns, self.log.rows, self.log.time)

    @cached_property
    def phi(self) -> Any:
        """The features as a dense or sparse matrix."""
        return self.features.matrix()

    @property
    def weight(self) -> float:
        return self.options.site_weight(len(self.transitions), self.log.episodes)

    @cached_property
    def transitions(self) -> Transitions:
        """From each row to the next, all of one weight. A terminal row leads to itself."""
        log = self.log
        last = np.zeros(log.rows, bool)
        last[log.lasts] = True
        state = np.arange(log.rows, dtype=np.int32)
        weight = np.broadcast_to(1 / max(1, log.transitions), log.rows)
        every_row = Transitions(state, state + ~last, log.reward, self._discounts(), weight, last)
        if log.complete.all():
            return every_row
        return every_row[~last | log.complete[log.episode]]

    @cached_property
    def td_rows(self) -> TrainingRows:
        """What TD learns from. With traces, each transition leads to a blend of later states."""
        if not self.options.trace:
            return TrainingRows(self.features, self.transitions, self.weight)
        features, transitions = with_traces(self.features, self.transitions, self.options.trace)
        return TrainingRows(features, transitions, self.weight)

    def counted_transitions(self, rows: Bools | None = None) -> Transitions:
        """Those of `td_rows` that leave these rows, or all, with weight 1 for plain sums."""
        chosen = self.td_rows.transitions
        if rows is not None and not rows.all():
            chosen = chosen[rows[chosen.state]]
        return replace(chosen, weight=np.ones(len(chosen)))

    @property
    def held_rows(self) -> Bools:
        return self.log.held[self.log.episode]

    @cached_property
    def returns(self) -> Floats:
        """The discounted reward from each row to the end; NaN in a censored episode."""
        log = self.log
        returns = discounted_sums(log.reward, self._discounts())
        return np.where(log.complete[log.episode], returns, np.nan)

    def completed_returns(self, values: Floats) -> Floats:
        """Returns in which a censored episode's last row pays its value. That row has NaN."""
        closing = self.log.lasts[~self.log.complete]
        rewards = self.log.reward.copy()
        rewards[closing] = values[closing]
        returns = discounted_sums(rewards, self._discounts())
        returns[closing] = np.nan
        return returns

    @cached_property
    def trainer(self) -> LocalTrainer:
        return LocalTrainer(self.name, self._row_cache(self._training_rows), self.options)

    def _training_rows(self) -> TrainingRows:
        assert self.setup.basis is not None
        return replace(self.td_rows, features=self.td_rows.features.transformed(self.setup.basis))

    def _discounts(self) -> Floats:
        """Of each row. Nothing follows an episode's last."""
        durations = 1.0 if self.log.duration is None else self.log.duration
        discounts = np.full(self.log.rows, self.options.gamma**durations)
        discounts[self.log.lasts] = 0.0
        return discounts

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)
