"""The second exchange: the sums A, b and C, and those behind the mean returns."""

from dataclasses import dataclass

import numpy as np

from hftd.fitting import bounds
from hftd.fitting.episode_sets import SetSums, group_members, start_features
from hftd.fitting.mean_return import EpisodeSteps
from hftd.fitting.setup import FeatureMatrix, PerFeature
from hftd.fitting.site import Site
from hftd.protocol.fields import Count, NonNegative
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import td_sums
from hftd.types import Bools


@dataclass(frozen=True)
class TDSums(Part):
    """Σ pᵢAᵢ, Σ pᵢbᵢ, Σ pᵢCᵢ, Σ pᵢ E φ and Σ pᵢ."""

    A: FeatureMatrix
    b: PerFeature
    C: FeatureMatrix
    row_features: PerFeature
    weight: NonNegative

    @classmethod
    def of(cls, site: Site, episodes: Bools) -> "TDSums":
        transitions = site.counted_transitions(episodes[site.log.episode])
        A, b, C = td_sums(site.td_rows.features, transitions)
        row_features = site.phi.T @ np.bincount(transitions.state, minlength=site.log.rows)
        weight = site.options.site_weight(len(transitions), int(episodes.sum()))
        factor = weight / max(1, len(transitions))
        return cls(factor * A, factor * b, factor * C, factor * row_features, weight)

    def system(self) -> LinearSystem:
        A = to_array(self.A) / self.weight
        C = to_array(self.C) / self.weight
        return LinearSystem(A, self.b / self.weight, C)


@dataclass(frozen=True)
class TrainingSums(Part):
    """Of the episodes that are not held out. Only rows of terminated episodes have returns."""

    td: TDSums
    returns: float
    rows_with_returns: Count

    @classmethod
    def of(cls, site: Site) -> "TrainingSums":
        returns = site.returns[~site.held_rows & ~np.isnan(site.returns)]
        return cls(TDSums.of(site, ~site.log.held), float(returns.sum()), len(returns))


@dataclass(frozen=True)
class MomentSums(Part):
    """All that the model and the mean returns come from.

    Attributes:
        weighted_transitions: Σ pᵢnᵢ, where site i has nᵢ transitions.
        groups: By column and level.
        censored_weight: The sum of the censored episodes' discounts at their ends.
        start_products: With a horizon, Σ φφᵀ over the first rows.
    """

    td: TDSums
    weighted_transitions: NonNegative
    everyone: SetSums
    groups: dict[str, dict[str, SetSums]]
    censored_weight: NonNegative
    proposed_bounds: bounds.Proposals
    start_products: FeatureMatrix | None
    training: TrainingSums | None


@dataclass(frozen=True)
class Moments(Query[MomentSums]):
    """Mean returns need sums `by_step` only if some site has censored episodes."""

    with_holdout: bool
    by_step: bool

    def answer(self, site: Site) -> MomentSums:
        log = site.log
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
            td=TDSums.of(site, np.ones(log.episodes, bool)),
            weighted_transitions=site.weight * len(site.transitions),
            everyone=SetSums.of(site, steps, np.arange(log.episodes), site.smallest_cell),
            groups=groups,
            censored_weight=float(np.sum(site.options.gamma**censored_at)),
            proposed_bounds=bounds.proposals(site),
            start_products=_start_products(site) if site.options.horizon else None,
            training=TrainingSums.of(site) if self.with_holdout else None,
        )

    def fault_in(self, part: MomentSums) -> str | None:
        return "it lacks the holdout's sums" if self.with_holdout and not part.training else None


def _start_products(site: Site) -> FeatureMatrix:
    first_rows = site.phi[site.log.starts]
    return first_rows.T @ first_rows


@dataclass(frozen=True)
class SiteCounts:
    episodes: Count
    transitions: Count
    start_features: PerFeature


@dataclass(frozen=True)
class Census(Query[SiteCounts]):
    """For the table of sites. It is asked early, so that a site that drops out keeps its row."""

    def answer(self, site: Site) -> SiteCounts:
        log = site.recorded
        features = start_features(site, np.arange(log.episodes))
        return SiteCounts(log.episodes, log.transitions, features)
