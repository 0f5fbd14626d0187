"""The second exchange: the sums A, b and C, and those behind the mean returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hftd.fitting import bounds
from hftd.fitting.episode_sets import SetSums, group_members, start_features
from hftd.fitting.mean_return import EpisodeSteps
from hftd.fitting.off_policy.ratios import Weighting
from hftd.fitting.setup import BlockMatrix, PerFeature, PerOwnFeature, Setup
from hftd.fitting.site import Site
from hftd.fitting.small_cells import account
from hftd.fitting.subsets import Subset
from hftd.protocol.fields import Count, NonNegative
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Content, Query
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import td_sums
from hftd.td.wide_system import WideSystem
from hftd.types import Bools, Floats


@dataclass(frozen=True)
class TDSums(Part):
    """Σ pᵢAᵢ, Σ pᵢbᵢ, Σ pᵢCᵢ and its diagonal, Σ pᵢ E φ, Σ pᵢ, and the number of transitions."""

    A: BlockMatrix
    b: PerFeature
    C: BlockMatrix
    squares: PerFeature
    row_features: PerFeature
    weight: NonNegative
    transitions: Count

    @classmethod
    def of(cls, site: Site, subset: Subset, weighting: Weighting | None = None) -> "TDSums":
        """A `weighting` is for all episodes."""
        episodes = site.episodes_in(subset)
        transitions = int(episodes[site.log.episode[site.transitions.state]].sum())
        if site.is_wide:
            sums = _wide_sums(site, subset, weighting)
        else:
            sums = _narrow_sums(site, episodes, weighting)
        counts = (transitions, int(episodes.sum()))
        row_weight = site.options.row_weight(*counts)
        A, b, C, squares, row_features = (row_weight * own for own in sums)
        return cls(A, b, C, squares, row_features, site.options.site_weight(*counts), transitions)

    @property
    def mean_squares(self) -> Floats:
        return self.squares / self.weight

    def system(self, setup: Setup, ridge: float = 0.0) -> LinearSystem:
        """In means, among the kept features of the block."""
        design = setup.chosen_design
        block = setup.in_block
        A = to_array(self.A) / self.weight
        C = to_array(self.C) / self.weight
        system = LinearSystem(A, self.b[block] / self.weight, C, design.kept[block])
        return system.with_ridge(ridge / self.transitions * design.penalized[block])

    def wide_system(self, setup: Setup, ridge: float) -> WideSystem:
        """In weighted sums, where a ridge counts as so many rows of the mean weight."""
        assert setup.block is not None
        design = setup.chosen_design
        ridges = ridge * self.weight / self.transitions * design.penalized
        return WideSystem(self.squares, ridges, design.kept, setup.block, to_array(self.A))


def _narrow_sums(site: Site, episodes: Bools, weighting: Weighting | None) -> tuple[Any, ...]:
    if weighting:
        features, transitions = site.weighted_td_rows(weighting)
    else:
        features = site.td_rows.features
        transitions = site.counted_transitions(episodes[site.log.episode])
    A, b, C = td_sums(features, transitions)
    row_features = site.phi.T @ np.bincount(transitions.state, transitions.weight, site.log.rows)
    return A, b, C, C.diagonal(), row_features


def _wide_sums(site: Site, subset: Subset, weighting: Weighting | None) -> tuple[Any, ...]:
    block = site.setup.block
    assert block is not None
    system = site.local_system(subset, weighting)
    in_block, among_own = system.rows.among(block)
    placing = sparse.eye_array(len(block), format="csr")[:, in_block]
    A, C = (placing @ sparse.csr_array(own) @ placing.T for own in system.block_sums(among_own))
    totals = system.totals(site.by_row(site.transitions.reward))
    b, squares, row_features = (
        Scattered.at(site.design.size, system.rows.features, own).to_array()
        for own in (totals.b, totals.squares, totals.features)
    )
    return A, b, C, squares, row_features


@dataclass(frozen=True)
class TrainingSums(Part):
    """Of the episodes that are not held out. Only rows of terminated episodes have returns."""

    td: TDSums
    returns: float
    rows_with_returns: Count

    @classmethod
    def of(cls, site: Site) -> "TrainingSums":
        returns = site.returns[~site.held_rows & ~np.isnan(site.returns)]
        return cls(TDSums.of(site, "training"), float(returns.sum()), len(returns))


@dataclass(frozen=True)
class MomentSums(Part):
    """All that the model and the mean returns come from.

    Attributes:
        weighted_transitions: Σ pᵢnᵢ, where site i has nᵢ transitions.
        groups: By column and level.
        censored_weight: The sum of the censored episodes' discounts at their ends.
        start_products: In a narrow fit with a horizon, Σ φφᵀ over the first rows.
        tuning: For choosing a ridge.
        withheld: By kind of small cell, at most so many episodes were changed.
    """

    td: TDSums
    weighted_transitions: NonNegative
    everyone: SetSums
    groups: dict[str, dict[str, SetSums]]
    censored_weight: NonNegative
    proposed_bounds: bounds.Proposals
    start_products: BlockMatrix | None
    training: TrainingSums | None
    tuning: TDSums | None
    withheld: dict[str, Count]


@dataclass(frozen=True)
class Moments(Query[MomentSums]):
    """Mean returns need sums `by_step` only if some site has censored episodes."""

    with_holdout: bool
    with_tuning: bool
    by_step: bool

    def answer(self, site: Site) -> MomentSums:
        log = site.log
        if self.with_tuning:
            site.require_enough_episodes(site.rows_set_aside, "--ridge auto")
        steps = EpisodeSteps(site, self.by_step)
        groups = {
            column: {
                level: SetSums.of(site, steps, members, site.smallest_cell)
                for level, members in group_members(site, column)
            }
            for column in log.groups
        }
        censored_at = log.elapsed[log.lasts[~log.complete]]
        return MomentSums(
            td=TDSums.of(site, "all"),
            weighted_transitions=site.weight * len(site.transitions),
            everyone=SetSums.of(site, steps, np.arange(log.episodes), site.smallest_cell),
            groups=groups,
            censored_weight=float(np.sum(site.options.gamma**censored_at)),
            proposed_bounds=bounds.proposals(site),
            start_products=_start_products(site),
            training=TrainingSums.of(site) if self.with_holdout else None,
            tuning=TDSums.of(site, "tuning") if self.with_tuning else None,
            withheld=_withheld(site, steps),
        )

    def fault_in(self, part: MomentSums) -> str | None:
        if (self.with_holdout and not part.training) or (self.with_tuning and not part.tuning):
            return "it lacks the sums of a part of its episodes"
        return None


def _withheld(site: Site, steps: EpisodeSteps) -> dict[str, int]:
    """Once the site has made its features."""
    cut_short = steps.cut_short(site.smallest_cell) if site.min_cell > 1 else 0
    return account.reported(site.pooled_episodes | {"steps": cut_short}, site.min_cell)


def _start_products(site: Site) -> BlockMatrix | None:
    if site.is_wide or not site.options.horizon:
        return None
    first_rows = site.phi[site.log.starts]
    return first_rows.T @ first_rows


@dataclass(frozen=True)
class SiteCounts:
    episodes: Count
    transitions: Count
    start_features: PerOwnFeature


@dataclass(frozen=True)
class Census(Query[SiteCounts]):
    """For the table of sites. It is asked early, so that a site that drops out keeps its row."""

    content = Content.OWN_RESULTS

    def answer(self, site: Site) -> SiteCounts:
        log = site.recorded
        features = start_features(site, np.arange(log.episodes))
        return SiteCounts(log.episodes, log.transitions, features)
