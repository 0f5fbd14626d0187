"""A site's part in the standard errors: sums over its clusters' scores.

The fit solves Σ wφδ = 0, where w is a row's weight. A cluster's score s is its share of that
sum. Episodes are nested in sites, which are fixed, so they are centred and squared at the site.
Clusters named by a column may span sites, so they travel by name and are squared after adding.
A wide fit has its scores in a basis of a few vectors.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from hftd.fitting.setup import PerCoordinate
from hftd.fitting.site import Site
from hftd.protocol.fields import Count, NonNegative, NumberByName, Rows, Square
from hftd.protocol.parts import ByName, Part
from hftd.td.features import from_basis, to_array
from hftd.td.traces import traced_errors
from hftd.td.transitions import Transitions
from hftd.types import Floats, Ints

# Under each named cluster: its Σ t, and the number of episodes in that sum.
ByCluster = Annotated[ByName, Rows(2)]


@dataclass(frozen=True)
class Scores(Part):
    """Either the episodes' Σ ssᵀ, or each named cluster's s and weight. The other is empty."""

    weight: NonNegative
    episodes: Count
    squares: Annotated[Any, Square("coordinates")]
    by_cluster: Annotated[ByName, Rows("coordinates")]
    cluster_weights: NumberByName


@dataclass(frozen=True)
class Influence(Part):
    """How the episodes move a number directly, and not through the model: by t each.

    It holds either the episodes' Σ t² and Σ st, or each named cluster's t.
    """

    squares: NonNegative
    with_scores: PerCoordinate
    by_cluster: ByCluster


@dataclass(frozen=True)
class Powers(Part):
    """Σ t², Σ t³ and Σ t⁴ of the episodes' influences, which tell whether a few dominate."""

    squares: NonNegative
    cubes: float
    fourths: NonNegative

    @classmethod
    def of(cls, influences: Floats) -> "Powers":
        with np.errstate(over="ignore", invalid="ignore"):
            squares = influences * influences
            return cls(float(squares.sum()), float(squares @ influences), float(squares @ squares))


def small_sample_factor(clusters: int) -> float:
    return clusters / (clusters - 1) if clusters > 1 else 1.0


class SiteScores:
    """One site's scores under a model. `members` are always some of its episodes.

    A candidate policy has `ratios`, which weigh the rows, and a `basis` in place of the setup's.
    """

    def __init__(
        self, site: Site, theta: Floats, ratios: Floats | None = None, basis: Floats | None = None
    ) -> None:
        log = site.log
        transitions = site.transitions
        self.site = site
        self.theta = theta
        self.basis = site.setup.basis if basis is None else basis
        self.values = site.phi @ theta
        self.clusters = len(log.clusters.levels) if log.clusters else log.episodes
        self.state = transitions.state
        self.weights = site.weight * transitions.weight
        self._ratios = ratios
        self.weighted_errors = self._weighted_errors(transitions, self.values)

    def _weighted_errors(self, transitions: Transitions, values: Floats) -> Floats:
        errors = self.weights * traced_errors(transitions, values, self.site.traces(self._ratios))
        return errors if self._ratios is None else errors * self._ratios[self.state]

    @classmethod
    def at(cls, site: Site, theta: Floats) -> "SiteScores":
        """Worked out once in an exchange."""
        return site.once((cls, theta.tobytes()), lambda: cls(site, theta))

    @cached_property
    def cluster_scores(self) -> Any:
        """A row for each cluster, dense or sparse."""
        site = self.site
        places = (site.log.cluster[self.state], self.state)
        errors = sparse.csr_array((self.weighted_errors, places), (self.clusters, len(self.values)))
        scores = errors @ site.phi
        return scores if self.basis is None else scores @ self.basis

    def minus(self, other: "SiteScores") -> "SiteScores":
        """Those of the difference between two policies, for `scores` and for influences."""
        difference = copy.copy(self)
        difference.theta = self.theta - other.theta
        difference.values = self.values - other.values
        difference.cluster_scores = self.cluster_scores - other.cluster_scores
        difference.total = self.total - other.total
        return difference

    @cached_property
    def total(self) -> Floats:
        return np.asarray(self.cluster_scores.T @ np.ones(self.clusters))

    def change_in_total(self, moves: Floats) -> Floats:
        """If the rows' values move by these."""
        site = self.site
        unrewarded = replace(site.transitions, reward=np.zeros(len(self.state)))
        change = site.phi.T @ site.by_row(self._weighted_errors(unrewarded, moves))
        return np.asarray(change if self.basis is None else change @ self.basis)

    def scores(self) -> Scores:
        size = len(self.total)
        scores = self.cluster_scores
        if named := self.site.log.clusters:
            weights = np.bincount(named.codes[self.state], self.weights, self.clusters)
            return Scores(
                weight=self.site.weight,
                episodes=0,
                squares=sparse.csr_array((size, size)),
                by_cluster=ByName(named.levels, to_array(scores)),
                cluster_weights=ByName(named.levels, weights.astype(float)),
            )
        # An episode with the share e is centred to s − e·total. Expanding the square of that
        # keeps sparse scores sparse.
        shares = self.expected_shares
        partner = shares @ shares / 2 * self.total - scores.T @ shares
        squares = np.stack([self.total, partner]).T @ np.stack([partner, self.total])
        squares += to_array(scores.T @ scores)
        return Scores(
            weight=self.site.weight,
            episodes=self.clusters,
            squares=squares * small_sample_factor(self.clusters),
            by_cluster=ByName([], np.zeros((0, size))),
            cluster_weights=ByName([], np.zeros(0)),
        )

    def influence(self, members: Ints, per_member: Floats) -> Influence:
        """Of a number that each member moves by `per_member`, and other episodes do not."""
        by_cluster = self.by_cluster(members, per_member)
        if self.site.log.clusters:
            return Influence(0.0, np.zeros(len(self.total)), by_cluster)
        # A site's only episode cannot be centred, since nothing would be left of it.
        centring = per_member.sum() ** 2 / self.clusters if self.clusters > 1 else 0.0
        squares = max(0.0, float(per_member @ per_member - centring))
        with_scores = self.cluster_scores[members].T @ per_member
        with_scores -= self.expected_shares[members] @ per_member * self.total
        factor = small_sample_factor(self.clusters)
        return Influence(factor * squares, factor * with_scores, by_cluster)

    def by_cluster(self, members: Ints, per_member: Floats) -> ByName:
        """Empty, unless a column names the clusters."""
        log = self.site.log
        if not (log.clusters and len(members)):
            return ByName([], np.zeros((0, 2)))
        own = log.clusters.taking(log.starts[members])
        sums = [np.bincount(own.codes, per_member), np.bincount(own.codes)]
        return ByName(own.levels, np.column_stack(sums))

    def on_start_value(self, members: Ints, mean_value: float, episodes: int) -> Floats:
        """How each member directly moves the mean start value of so many episodes."""
        values = self.values[self.site.log.starts[members]]
        return np.asarray((values - mean_value) / max(1, episodes))

    def through_model(self, sensitivity: Floats) -> Floats:
        """Each episode's score times this vector."""
        log = self.site.log
        if not log.clusters:
            return np.asarray(self.cluster_scores @ sensitivity)
        episode = log.episode[self.state]
        return np.bincount(episode, self.by_transition(sensitivity), log.episodes).astype(float)

    def by_transition(self, sensitivity: Floats) -> Floats:
        """Each transition's score times this vector."""
        per_feature = from_basis(sensitivity, self.basis)
        return np.asarray(self.weighted_errors * (self.site.phi @ per_feature)[self.state])

    @cached_property
    def expected_shares(self) -> Floats:
        """Each episode's expected share in the site's total score."""
        if self.clusters < 2:
            return np.zeros(self.clusters)
        sizes = np.ones(self.clusters)
        if self.site.options.divides_by_transitions:
            # The number of rows divides out, so longer episodes expect more.
            episode = self.site.log.episode[self.state]
            sizes = np.bincount(episode, minlength=self.clusters).astype(float)
        return np.asarray(sizes / max(1, sizes.sum()))
