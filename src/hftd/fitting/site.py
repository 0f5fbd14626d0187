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
from hftd.logs.site_log import SiteLog
from hftd.protocol.messages import Message
from hftd.protocol.query import Query
from hftd.td.features import Features
from hftd.td.transitions import Transitions
from hftd.types import Bools, Floats

# Given the way to prepare the rows, returns them: anew, or as they were kept.
RowCache = Callable[[Callable[[], TrainingRows]], TrainingRows]


class Site:
    """One site's side of a fit.

    Attributes:
        name: The site's name.
        smallest_cell: A calibration bin with fewer rows is not reported.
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

    @classmethod
    def holding(cls, log: SiteLog) -> "Site":
        return cls(log.name, lambda: log)

    def adopt(self, setup: Setup) -> None:
        """A later setup has the same options, and may have another design or basis."""
        self.setup = setup
        self._forget("trainer")

    def replies(self, queries: Sequence[Query[Any]]) -> list[Message]:
        replies = [query.reply(self) for query in queries]
        # They are as large as the log, and only one site needs them at a time.
        self._forget("features", "returns")
        return replies

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        assert self.setup.design is not None
        return self.setup.design

    @cached_property
    def log(self) -> SiteLog:
        return self._read_log()

    @cached_property
    def features(self) -> Features:
        """Of each row."""
        return self.design.encode(self.log.columns, self.log.rows)

    @property
    def weight(self) -> int:
        return self.options.site_weight(len(self.transitions))

    @cached_property
    def transitions(self) -> Transitions:
        """From each row to the next, all of one weight. A terminal row leads to itself."""
        log = self.log
        last = np.zeros(log.rows, bool)
        last[log.lasts] = True
        state = np.arange(log.rows, dtype=np.int32)
        count = log.rows - int((~log.complete).sum())
        weight = np.broadcast_to(1 / max(1, count), log.rows)
        every_row = Transitions(state, state + ~last, log.reward, self._discounts(), weight, last)
        if log.complete.all():
            return every_row
        return every_row[~last | log.complete[log.episode]]

    def counted_transitions(self, rows: Bools | None = None) -> Transitions:
        """Those that leave these rows, or all, with weight 1: their sums are plain sums."""
        chosen = self.transitions
        if rows is not None:
            chosen = chosen[rows[chosen.state]]
        return replace(chosen, weight=np.ones(len(chosen)))

    @property
    def held_rows(self) -> Bools:
        return self.log.held[self.log.episode]

    @cached_property
    def returns(self) -> Floats:
        """The discounted reward from each row to the end; NaN in a censored episode."""
        from scipy.linalg import solve_banded

        log = self.log
        if log.rows == 0:
            return log.reward
        bands = np.stack([-np.roll(self._discounts(), 1), np.ones(log.rows)])
        returns = solve_banded((0, 1), bands, log.reward)
        return np.where(log.complete[log.episode], returns, np.nan)

    @cached_property
    def trainer(self) -> LocalTrainer:
        return LocalTrainer(self.name, self._row_cache(self._training_rows), self.options)

    def _training_rows(self) -> TrainingRows:
        assert self.setup.basis is not None
        return TrainingRows(self.features.transformed(self.setup.basis), self.transitions)

    def _discounts(self) -> Floats:
        """Of each row. Nothing follows an episode's last."""
        durations = 1.0 if self.log.duration is None else self.log.duration
        discounts = np.full(self.log.rows, self.options.gamma**durations)
        discounts[self.log.lasts] = 0.0
        return discounts

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)
