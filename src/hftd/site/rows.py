"""`Rows`: a batch of a site's whole episodes, as features, transitions and returns."""

import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from hftd.design.design import Design
from hftd.logs.columns import Columns, rows_of
from hftd.logs.periods import Grid, as_steps, within_horizon
from hftd.logs.site_log import SiteLog
from hftd.logs.timelines import Timelines
from hftd.options.fit import FitOptions
from hftd.protocol.parts import Part
from hftd.protocol.query import Refusal
from hftd.site.learning.rule import LEARNING_FOLDS
from hftd.site.policies.ratios import SMALLEST_WEIGHT, Ratios, folds_of
from hftd.site.problem import Subset, TDProblem, rank_of
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import ALL, TUNING, in_fold, learning_fold
from hftd.site.small_cells.columns import coarsened, with_named_actions
from hftd.site.small_cells.guard import NOT_COUNTED, Clearance, cleared
from hftd.site.small_cells.rules import CellRule, SiteRules
from hftd.site.small_cells.site_cells import SiteCells
from hftd.storage.files import digest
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

    def log(self, read: Callable[[], SiteLog]) -> SiteLog:
        """Return the log if it is kept, or else read it."""
        return read()

    def forget(self, name: str) -> None:
        """What is kept under this name is outdated."""

    def holds_all(self, values: object, apart_from: Sequence[object]) -> bool:
        """Tell whether the log and these values may stay in memory until the batch's next turn."""
        return True

    def holds(self, values: object, apart_from: Sequence[object]) -> bool:
        """Tell the same of these values alone."""
        return True


@dataclass(frozen=True)
class SiteSize(Part):
    """How many episodes and transitions each subset has, as far as the weights depend on that."""

    episodes: dict[Subset, int]
    transitions: dict[Subset, int]
    censored_episodes: int


class Rows:
    """Whole episodes of one site, under the setup that was last announced.

    The log is read when a query first needs it, and not at all if the `cache` has what it needs.

    Attributes:
        site: The site's name.
        site_names: That, and those of any further small sites that share the batch.
        rules: In a study, the site's own.
        whole: The size of the site, if it has further batches.
    """

    def __init__(
        self,
        site: str,
        read_log: Callable[[], SiteLog],
        rules: SiteRules | None = None,
        cache: RowCache | None = None,
        site_names: Sequence[str] = (),
    ) -> None:
        self.site = site
        self.site_names = site_names or [site]
        self.whole: SiteSize | None = None
        self.rules = rules
        self.cache = cache or RowCache()
        self._read_log = read_log
        self._for_this_exchange: dict[object, Any] = {}
        self._for_this_design: dict[object, Any] = {}

    def adopt(self, setup: Setup, whole: SiteSize | None = None) -> None:
        """Answer under this setup from now on. It has the same options as the one before."""
        earlier = vars(self).get("setup", Setup(setup.options))
        is_coarser = setup.coarsening is not earlier.coarsening
        if is_coarser or _makes_steps(setup) != _makes_steps(earlier):
            self._forget("recorded", "followed", "log", "transitions", "size")
        is_other = setup.block is not earlier.block or _terms_differ(setup.design, earlier.design)
        is_trained_alike = setup.basis is earlier.basis and setup.trace == earlier.trace
        if is_coarser or is_other or not is_trained_alike:
            self._for_this_design.clear()
            self._forget("features")
            self.cache.forget("prepared")
        if is_coarser or setup.actions is not earlier.actions:
            self._forget("ratios")
            self.cache.forget("ratios")
        self._forget("cells", "clearance")
        self.setup: Setup = setup
        self.whole = whole

    def rest(self) -> None:
        """Free what only one batch needs at a time, and what else the memory has no room for."""
        self._for_this_exchange.clear()
        self._forget("phi", "start_phi", "returns")
        if self.setup.block is None:
            self._forget("features")
        if self.cache.holds_all(vars(self), [self, self.setup]):
            return
        self._forget("written", "recorded", "followed", "log", "cells", "transitions")
        self._forget("features", "ratios")
        if not self.cache.holds(self._for_this_design, [self, self.setup]):
            self._for_this_design.clear()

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

    @property
    def rule(self) -> CellRule:
        """When a cell is too small. Outside a study, none is."""
        if self.rules is None:
            return CellRule(min_cell=1, masked=False)
        own = self.rules.cells
        agreed = self.setup.coarsening.min_cell if self.setup.coarsening else 1
        return replace(own, min_cell=max(own.min_cell, agreed))

    @cached_property
    def written(self) -> SiteLog:
        """The log with one row for each row of its file."""
        return self.cache.log(self._read_log)

    @cached_property
    def recorded(self) -> SiteLog:
        """The same, without the episodes that a study leaves out."""
        if self.setup.exposing is None:
            return self.written
        earlier = Rows(self.site, lambda: self.written, self.rules)
        earlier._content = self._content
        earlier.adopt(self.setup.exposing)
        left_out = np.isin(np.arange(earlier.log.episodes), earlier.cells.exposed)
        if earlier.design.means:
            left_out = earlier.cells.with_cover(earlier.cells.exposed)
        return earlier.recorded.without(left_out)

    @cached_property
    def followed(self) -> SiteLog:
        """The same up to the horizon. Only a history has rows after that."""
        options = self.options
        if options.horizon and options.history:
            return within_horizon(self.recorded, options.horizon)
        return self.recorded

    @cached_property
    def log(self) -> SiteLog:
        """The log with one row for each step, and with the levels' agreed names."""
        setup = self.setup
        log = self.recorded.respelled(setup.level_names)
        if setup.coarsening:
            log = coarsened(log, setup.coarsening, self.rule)
            if setup.actions:
                log = with_named_actions(log, {*setup.actions.names, *setup.actions.spelled})
        if log.periods and setup.grid is None:
            return log  # A study counts its levels before it cuts time.
        if not (setup.grid and setup.design and setup.design.history):
            return as_steps(log, self.options.gamma, setup.grid)
        steps = as_steps(log, self.options.gamma, Grid(setup.grid.width))
        past = Timelines(log).past(steps.episode, steps.elapsed)
        made = setup.design.history.columns(past, is_at_start=steps.step == 0)
        return replace(steps, columns=steps.columns | made)

    @cached_property
    def cells(self) -> SiteCells:
        cells = SiteCells(self.log, self.setup, self.rule, self.secret_draws)
        if self.setup.coarsening is None:
            return cells
        if self.rule.masked:
            return replace(cells, marks=self.setup.coarsening.marks)
        if not self.setup.coarsening.searched:
            return cells.settled_alone()
        unsearched = replace(cells, setup=self.setup.with_coarsening(searched=[]))
        return replace(cells, marks=unsearched.settled_alone().marks)

    @cached_property
    def clearance(self) -> Clearance:
        """What a study's sums may show. Raises `Refusal` if they may not be given at all."""
        if self.setup.coarsening is None:
            raise Refusal(NOT_COUNTED)
        return self.cache.fetch("clearance", Clearance, lambda: cleared(self.cells))

    def shown_features(self, problem: TDProblem) -> Bools | None:
        """Tell which features the problem's sums may have when they leave, if not all."""
        if self.rules is None:
            return None
        part = TUNING if problem.episodes == "tuning" else ALL
        if problem.policy is not None and problem.fold is not None:
            part = in_fold(problem.policy, problem.fold)
        if problem.left_out is not None:
            part = learning_fold(problem.left_out)
        if (shown := self.clearance.shown.get(part)) is None:
            raise Refusal(NOT_COUNTED)
        return None if shown.all() else shown

    def secret_draws(self, purpose: str = "weights") -> np.random.Generator:
        """Return random numbers that only someone with all of the site's rows could repeat."""
        return np.random.default_rng(int(digest(purpose, self._content), 16))

    @cached_property
    def _content(self) -> str:
        return digest(self.options.seed, *self.written.content())

    @cached_property
    def features(self) -> Features:
        """The features of each row."""
        return self._encoded(self.cells.columns, self.log.rows, self._time)

    def _encoded(self, columns: Columns, rows: int, time: Floats | None) -> Features:
        encode = self.design.encode if self.setup.block is None else self.design.encode_sparse
        return encode(columns, rows, time)

    @cached_property
    def phi(self) -> Any:
        """The features as a dense or sparse matrix."""
        return self.features.matrix()

    @cached_property
    def start_phi(self) -> Any:
        """Those of each episode's first row. One that enters late counts as there at time 0."""
        starts = self.log.starts
        if "features" in vars(self) and self.options.origin is None:
            return self.features[starts].matrix()
        time = self._time if self.options.origin is None else None
        columns = rows_of(self.cells.columns, starts)
        return self._encoded(columns, len(starts), None if time is None else time[starts]).matrix()

    @property
    def _time(self) -> Floats | None:
        return self.log.time if self.design.clock else None

    @property
    def weight(self) -> float:
        """The weight pᵢ of these rows among all sites' rows."""
        return self.weight_of("all", len(self.transitions), self.log.episodes)

    def weight_of(self, subset: Subset, transitions: int, episodes: int) -> float:
        """Return that of a subset, of which the batch has so many transitions and episodes."""
        if self.whole is None or self.options.weights != "sites":
            return self.options.site_weight(transitions, episodes)
        at_site = (self.whole.transitions[subset], self.whole.episodes[subset])
        return transitions * self.options.row_weight(*at_site)

    @property
    def row_weight(self) -> float:
        """What each transition counts for."""
        return self.weight / max(1, len(self.transitions))

    @cached_property
    def size(self) -> SiteSize:
        log = self.log
        size = SiteSize({"all": log.episodes}, {"all": log.transitions}, int((~log.complete).sum()))
        for subset in typing.get_args(Subset) if self.options.weights == "sites" else ():
            chosen = self.episodes_in(subset)
            size.episodes[subset] = int(chosen.sum())
            size.transitions[subset] = int(chosen[log.episode[self.transitions.state]].sum())
        return size

    @property
    def site_size(self) -> SiteSize:
        """That of all the site's batches."""
        return self.whole or self.size

    @property
    def episodes_by_site(self) -> Ints:
        """For each of the `site_names`, its episodes in all batches."""
        return np.array([self.whole.episodes["all"]]) if self.whole else self.log.episodes_by_site

    def by_site(self, per_episode: Floats) -> Any:
        """Return the sparse matrix that adds up each site's episodes, times these factors."""
        ends = np.append(0, np.cumsum(self.log.episodes_by_site))
        entries = (per_episode, np.arange(len(per_episode)), ends)
        return sparse.csr_array(entries, (len(self.site_names), len(per_episode)))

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

        def prepare() -> Ratios:
            as_logged = map(self.cells.as_logged, range(len(self.setup.policies.candidates)))
            return Ratios.of(self.log, self.phi, self.setup, np.array(list(as_logged)))

        return self.cache.fetch("ratios", Ratios, prepare)

    @property
    def learning_folds(self) -> Ints:
        """Each row's fold, among those without which rules are learned."""
        return self.once_per_design(
            "folds", lambda: folds_of(self.log, self.options.seed, LEARNING_FOLDS)
        )

    def policy_weights(self, problem: TDProblem) -> Floats | None:
        """Return what each row counts for under the problem's candidate, if it has one."""
        if problem.left_out is not None:
            return np.not_equal(self.learning_folds, problem.left_out).astype(float)
        if problem.policy is None:
            return None
        weights = self.ratios.weights(problem.policy, problem.fold)
        if self.rules and problem.fold is not None:
            # Only the rows that the candidate follows were counted by fold.
            return weights * (weights > SMALLEST_WEIGHT)
        return weights

    def traces(self, trace: float, weights: Floats | None) -> Floats | float:
        """Return each transition's λ. Under a candidate, it is scaled by the next row's weight."""
        traces: Floats | float = trace
        if trace and self.rules and self.cells.untraced.any():
            traces = trace * ~self.cells.untraced[self.transitions.state]
        if weights is None or not trace:
            return traces
        return traces * weights[self.transitions.next_state]

    @property
    def is_transition(self) -> Bools:
        """Whether each row begins one. A censored episode's last row does not."""
        return np.bincount(self.transitions.state, minlength=self.log.rows) > 0

    @property
    def is_held_out(self) -> Bools:
        """Whether each row belongs to the holdout."""
        return ~self.episodes_in("training")[self.log.episode]

    @property
    def is_set_aside(self) -> Bools:
        """Whether each row is one of those on which a ridge or a shrinkage is chosen."""
        return np.equal(self.episode_ranks, rank_of("training"))[self.log.episode]

    def episodes_in(self, subset: Subset) -> Bools:
        if subset == "all":
            return np.ones(self.log.episodes, bool)
        return self.episode_ranks <= rank_of(subset)

    @property
    def episode_ranks(self) -> Ints:
        return self.cells.ranks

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


def _makes_steps(setup: Setup) -> tuple[object, ...]:
    """Return what the log of steps depends on, apart from a study's coarsening."""
    return setup.grid, setup.level_names, setup.design and setup.design.history


def _terms_differ(one: Design | None, other: Design | None) -> bool:
    """Tell whether rows that are encoded under one design must be encoded again."""
    if one is None or other is None or one is other:
        return False
    return [term.explained for term in one.terms] != [term.explained for term in other.terms]


def _remembered(values: dict[object, Any], key: object, compute: Callable[[], Value]) -> Value:
    if key not in values:
        values[key] = compute()
    return cast(Value, values[key])
