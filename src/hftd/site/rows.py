"""`Rows`: a batch of a site's whole episodes, as features, transitions and returns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from hftd.design.design import Design
from hftd.logs.periods import as_steps
from hftd.logs.site_log import SiteLog
from hftd.options.fit import FitOptions
from hftd.protocol.query import Refusal
from hftd.site.policies.ratios import Ratios
from hftd.site.problem import Subset, TDProblem, episode_ranks, rank_of
from hftd.site.setup import Setup
from hftd.site.small_cells.account import episodes_with
from hftd.site.small_cells.columns import without_small_cells
from hftd.site.small_cells.features import FeatureCells
from hftd.td.features import Features
from hftd.td.traces import discounted_sums
from hftd.td.transitions import Transitions
from hftd.types import Bools, Floats, Ints

Value = TypeVar("Value")


class RowCache:
    """Keeps prepared arrays from one process to the next. This one keeps nothing."""

    def fetch(self, name: str, kind: type[Value], prepare: Callable[[], Value]) -> Value:
        """Return the dataclass that is kept under this name, or else prepare it."""
        return prepare()


class Rows:
    """Whole episodes of one site, under the setup that was last announced.

    The log is read when a query first needs it, and not at all if the `cache` has what it needs.

    Attributes:
        site: The site's name.
        min_cell: Levels, bins, combinations and clusters with fewer episodes are pooled.
        smallest_cell: No calibration bin, group or step with fewer rows or episodes is reported.
    """

    def __init__(
        self,
        site: str,
        read_log: Callable[[], SiteLog],
        smallest_cell: int = 1,
        min_cell: int = 1,
        cache: RowCache | None = None,
    ) -> None:
        self.site = site
        self.min_cell = min_cell
        self.smallest_cell = max(smallest_cell, min_cell)
        self.cache = cache or RowCache()
        self._read_log = read_log
        self._pooled_in_columns: dict[str, int] = {}
        self._for_this_exchange: dict[object, Any] = {}
        self._for_this_design: dict[object, Any] = {}

    def adopt(self, setup: Setup) -> None:
        """Answer under this setup from now on. It has the same options as the one before."""
        earlier = vars(self).get("setup", Setup(setup.options))
        if (setup.grid, setup.level_names) != (earlier.grid, earlier.level_names):
            self._forget("log", "transitions")
        if setup.block is not earlier.block or _terms_differ(setup.design, earlier.design):
            self._for_this_design.clear()
            self._forget("features")
        if setup.actions is not earlier.actions:
            self._forget("ratios")
        self._forget("cells")
        self.setup: Setup = setup

    def end_exchange(self) -> None:
        """Free what is as large as the log, since only one site needs it at a time."""
        self._for_this_exchange.clear()
        self._forget("phi", "returns")
        if self.setup.block is None:
            self._forget("features")

    def once(self, key: object, compute: Callable[[], Value]) -> Value:
        """Compute a value only once in an exchange, however many queries need it."""
        return _remembered(self._for_this_exchange, key, compute)

    def once_per_design(self, key: object, compute: Callable[[], Value]) -> Value:
        """Compute a value only once for the many exchanges of an iterative solve."""
        return _remembered(self._for_this_design, key, compute)

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @cached_property
    def recorded(self) -> SiteLog:
        """The log with one row for each row of its file."""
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
        """How many episodes were changed to make the features, by kind of small cell."""
        return self.cells.changed | self._pooled_in_columns

    def require_enough_episodes(self, chosen: Bools, what: str) -> None:
        """Refuse to give sums over the chosen rows, if they are a small cell."""
        if self.min_cell > 1 and 0 < episodes_with(chosen, self.log.episode) < self.min_cell:
            raise Refusal(
                f"{what} would rest on fewer than its min_cell of {self.min_cell} episodes"
            )

    @cached_property
    def features(self) -> Features:
        """The features of each row."""
        encode = self.design.encode if self.setup.block is None else self.design.encode_sparse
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
        """The weight pᵢ of these rows among all sites' rows."""
        return self.options.site_weight(len(self.transitions), self.log.episodes)

    @cached_property
    def transitions(self) -> Transitions:
        """The moves from each row to the next, all of one weight. A last row leads to itself."""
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
    def ratios(self) -> Ratios:
        """How much more likely each candidate of an evaluation makes each row's action."""
        return self.cache.fetch("ratios", Ratios, lambda: Ratios.of(self.log, self.phi, self.setup))

    def policy_weights(self, problem: TDProblem) -> Floats | None:
        """Return what each row counts for under the problem's candidate, if it has one."""
        if problem.policy is None:
            return None
        return self.ratios.weights(problem.policy, problem.fold)

    def traces(self, trace: float, weights: Floats | None) -> Floats | float:
        """Return each transition's λ. Under a candidate, it is scaled by the next row's weight."""
        if weights is None or not trace:
            return trace
        return trace * weights[self.transitions.next_state]

    @property
    def is_held_out(self) -> Bools:
        """Whether each row belongs to the holdout."""
        return self.log.held[self.log.episode]

    @property
    def is_set_aside(self) -> Bools:
        """Whether each row is one of those on which a ridge or a shrinkage is chosen."""
        return np.equal(self.episode_ranks, rank_of("training"))[self.log.episode]

    def episodes_in(self, subset: Subset) -> Bools:
        return self.episode_ranks <= rank_of(subset)

    @cached_property
    def episode_ranks(self) -> Ints:
        return episode_ranks(self.log, self.options.seed)

    def by_row(self, per_transition: Floats) -> Floats:
        """Spread the transitions' values over the rows. A row that begins none gets 0."""
        return np.bincount(self.transitions.state, per_transition, self.log.rows).astype(float)

    @cached_property
    def returns(self) -> Floats:
        """The discounted reward from each row to the end; NaN in a censored episode."""
        log = self.log
        returns = discounted_sums(log.reward, self._discounts())
        return np.where(log.complete[log.episode], returns, np.nan)

    def completed_returns(self, values: Floats) -> Floats:
        """Return the returns if a censored episode's last row pays its value. That row has NaN."""
        closing = self.log.lasts[~self.log.complete]
        rewards = self.log.reward.copy()
        rewards[closing] = values[closing]
        returns = discounted_sums(rewards, self._discounts())
        returns[closing] = np.nan
        return returns

    def _discounts(self) -> Floats:
        """Return each row's discount, which is 0 at an episode's end."""
        durations = 1.0 if self.log.duration is None else self.log.duration
        discounts = np.full(self.log.rows, self.options.gamma**durations)
        discounts[self.log.lasts] = 0.0
        return discounts

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)


def _terms_differ(one: Design | None, other: Design | None) -> bool:
    """Tell whether rows that are encoded under one design must be encoded again."""
    if one is None or other is None or one is other:
        return False
    return [term.explained for term in one.terms] != [term.explained for term in other.terms]


def _remembered(values: dict[object, Any], key: object, compute: Callable[[], Value]) -> Value:
    if key not in values:
        values[key] = compute()
    return cast(Value, values[key])
