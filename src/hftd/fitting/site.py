"""`Site`: what a query can use. It holds one log, under the setup that was last announced."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from hftd.design.design import Design
from hftd.fitting.local_training import LocalTrainer, TrainingRows
from hftd.fitting.memory import Memory
from hftd.fitting.off_policy.ratios import Ratios, Weighting
from hftd.fitting.options import FitOptions
from hftd.fitting.setup import Setup
from hftd.fitting.small_cells.columns import without_small_cells
from hftd.fitting.small_cells.features import FeatureCells
from hftd.fitting.small_cells.sizes import episodes_with
from hftd.fitting.subsets import Subset, episode_ranks, rank_of
from hftd.fitting.wide.rows import SparseRows
from hftd.logs.periods import as_steps
from hftd.logs.site_log import SiteLog
from hftd.protocol.messages import Message
from hftd.protocol.query import Query, Refusal
from hftd.td.features import Features
from hftd.td.traces import discounted_sums, with_traces
from hftd.td.transitions import Transitions
from hftd.types import Arrays, Bools, Floats, Ints

if TYPE_CHECKING:
    from hftd.fitting.wide.local_system import LocalSystem

Outcome = TypeVar("Outcome")
# Given a name and the way to prepare such rows, returns them: anew, or as they were kept.
RowCache = Callable[[str, Callable[[], Arrays]], Arrays]


def uncached(name: str, prepare: Callable[[], Arrays]) -> Arrays:
    return prepare()


class Site:
    """One site's side of a fit.

    Attributes:
        name: The site's name.
        min_cell: Levels, bins, combinations and clusters with fewer episodes are pooled.
        smallest_cell: No calibration bin, group or step with fewer rows or episodes is reported.
        memory: What the site carries from one round of training to the next.
    """

    def __init__(
        self,
        name: str,
        read_log: Callable[[], SiteLog],
        smallest_cell: int = 1,
        row_cache: RowCache = uncached,
        min_cell: int = 1,
    ) -> None:
        """The log is read when a query first needs it. With a `row_cache`, rounds do not."""
        self.name = name
        self.min_cell = min_cell
        self.smallest_cell = max(smallest_cell, min_cell)
        self.memory: Memory | None = None
        self._read_log = read_log
        self._row_cache = row_cache
        self._steps_and_names: object = None
        self._block: object = None
        self._actions: object = None
        self._local_systems: dict[Subset, LocalSystem] = {}
        self._worked_out: dict[object, Any] = {}
        self._pooled_in_columns: dict[str, int] = {}

    @classmethod
    def holding(cls, log: SiteLog) -> "Site":
        return cls(log.name, lambda: log)

    def adopt(self, setup: Setup) -> None:
        """A later setup has the same options, and may have another design, grid or basis."""
        if (setup.grid, setup.level_names) != self._steps_and_names:
            self._steps_and_names = (setup.grid, setup.level_names)
            self._forget("log", "transitions")
        if setup.block is not self._block:
            self._block = setup.block
            self._local_systems.clear()
            self._forget("features", "sparse_rows")
        if setup.actions is not self._actions:
            self._actions = setup.actions
            self._forget("ratios")
        self.setup = setup
        self._forget("trainer", "cells")

    def replies(self, queries: Sequence[Query[Any]]) -> list[Message]:
        pairs = zip(queries, self.answers(queries), strict=True)
        return [query.write_part(part) for query, part in pairs]

    def answers(self, queries: Sequence[Query[Any]]) -> list[Any]:
        """The parts for one exchange."""
        parts = [query.answer(self) for query in queries]
        # They are as large as the log, and only one site needs them at a time.
        self._forget("phi", "td_rows", "returns")
        self._worked_out.clear()
        if not self.is_wide:
            self._forget("features")
        return parts

    def once(self, key: object, work_out: Callable[[], Outcome]) -> Outcome:
        """For what several queries of one exchange need."""
        if key not in self._worked_out:
            self._worked_out[key] = work_out()
        return cast(Outcome, self._worked_out[key])

    @property
    def is_wide(self) -> bool:
        return self.setup.is_wide

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @cached_property
    def recorded(self) -> SiteLog:
        """The log with one row for each of its file's."""
        log = self._read_log()
        if self.min_cell > 1:
            log, self._pooled_in_columns = without_small_cells(log, self.options, self.min_cell)
        return log

    @cached_property
    def log(self) -> SiteLog:
        """The log with one row for each step, and with the levels' agreed names."""
        respelled = self.recorded.respelled(self.setup.level_names)
        return as_steps(respelled, self.options.gamma, self.setup.grid)

    @cached_property
    def cells(self) -> FeatureCells:
        return FeatureCells(self.log, self.design, self.min_cell, bool(self.options.ridge))

    @property
    def pooled_episodes(self) -> dict[str, int]:
        """By kind of small cell, those that were changed to make the features."""
        return self.cells.changed | self._pooled_in_columns

    def require_enough_episodes(self, rows: Bools, what: str) -> None:
        """Refuses to give sums over these rows, if they are a small cell."""
        if self.min_cell > 1 and 0 < episodes_with(rows, self.log.episode) < self.min_cell:
            raise Refusal(
                f"{what} would rest on fewer than its min_cell of {self.min_cell} episodes"
            )

    @cached_property
    def features(self) -> Features:
        """Of each row."""
        encode = self.design.encode_sparse if self.is_wide else self.design.encode
        cells = self.cells
        features = encode(cells.columns, self.log.rows, cells.time, cells.positions())
        if self.min_cell > 1:
            cells.require_enough_rows(features.matrix())
        return features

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

    @cached_property
    def ratios(self) -> Ratios:
        """In an evaluation, how much more likely each candidate makes each row's action."""

        def prepare() -> Arrays:
            return vars(Ratios.of(self.log, self.phi, self.setup))

        return Ratios(**self._row_cache("ratios", prepare))

    def weighted_td_rows(self, weighting: Weighting) -> tuple[Features, Transitions]:
        """What TD learns a candidate's values from."""
        weights = self.ratios.weights(weighting)
        transitions = replace(self.transitions, weight=weights[self.transitions.state])
        if not self.options.trace:
            return self.features, transitions
        return with_traces(self.features, transitions, self.traces(weights))

    def traces(self, ratios: Floats | None) -> Floats | float:
        """λ. Under a candidate, each transition's is that times the next row's ratio."""
        trace = self.options.trace
        if ratios is None or not trace:
            return trace
        return trace * ratios[self.transitions.next_state]

    @property
    def held_rows(self) -> Bools:
        return self.log.held[self.log.episode]

    @property
    def rows_set_aside(self) -> Bools:
        """Those of the training episodes on which a ridge or a shrinkage is chosen."""
        return (self.episodes_in("training") & ~self.episodes_in("tuning"))[self.log.episode]

    def episodes_in(self, subset: Subset) -> Bools:
        return self._episode_ranks <= rank_of(subset)

    @cached_property
    def _episode_ranks(self) -> Ints:
        return episode_ranks(self.log, self.options.seed)

    def by_row(self, per_transition: Floats) -> Floats:
        """With 0 for the rows that begin no transition."""
        return np.bincount(self.transitions.state, per_transition, self.log.rows).astype(float)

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
        rows = TrainingRows.from_arrays(self._row_cache("prepared", self._training_rows))
        return LocalTrainer(self.name, rows, self.options)

    def _training_rows(self) -> Arrays:
        assert self.setup.basis is not None
        features = self.td_rows.features.transformed(self.setup.basis)
        return replace(self.td_rows, features=features).to_arrays()

    def local_system(self, subset: Subset, weighting: Weighting | None = None) -> "LocalSystem":
        """In a wide fit, what takes the place of the site's matrices."""
        # Numba takes a while to load, and a fit that solves at once does without it.
        from hftd.fitting.wide.local_system import LocalSystem

        trace = self.options.trace
        if weighting:
            # Each is as long as the log, so those of many candidates are not kept.
            return LocalSystem(self.sparse_rows, subset, trace, self.ratios.weights(weighting))
        if subset not in self._local_systems:
            self._local_systems[subset] = LocalSystem(self.sparse_rows, subset, trace)
        return self._local_systems[subset]

    @cached_property
    def sparse_rows(self) -> SparseRows:
        def prepare() -> Arrays:
            ranks = self._episode_ranks[self.log.episode]
            return vars(SparseRows.of(self.features, self.transitions, self.log.lasts, ranks))

        return SparseRows(**self._row_cache("prepared", prepare))

    def _discounts(self) -> Floats:
        """Of each row. Nothing follows an episode's last."""
        durations = 1.0 if self.log.duration is None else self.log.duration
        discounts = np.full(self.log.rows, self.options.gamma**durations)
        discounts[self.log.lasts] = 0.0
        return discounts

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)
