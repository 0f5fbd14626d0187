"""A site's part in the standard errors: sums over its clusters' scores.

The fit solves Σ wφδ = 0, where w is a row's weight. A cluster's score s is its share of that
sum. Episodes are nested in sites, which are fixed, so they are centred and squared at the site.
Clusters named by a column may span sites, so they travel by name and are squared after adding.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.fitting.setup import FeatureMatrix, PerFeature
from hftd.fitting.site import Site
from hftd.protocol.fields import Count, NonNegative, NumberByName, Rows
from hftd.protocol.parts import ByName, Part
from hftd.td.features import to_array
from hftd.types import Floats


@dataclass(frozen=True)
class Scores(Part):
    """Either the episodes' Σ ssᵀ, or each named cluster's s. The other is empty."""

    weight: Count
    episodes: Count
    squares: FeatureMatrix
    by_cluster: Annotated[ByName, Rows("features")]


@dataclass(frozen=True)
class Influence(Part):
    """How the episodes move a number directly, and not through the model: by t each.

    It holds either the episodes' Σ t² and Σ st, or each named cluster's t.
    """

    squares: NonNegative
    with_scores: PerFeature
    by_cluster: NumberByName


def small_sample_factor(clusters: int) -> float:
    return clusters / (clusters - 1) if clusters > 1 else 1.0


class SiteScores:
    """One site's scores under a model."""

    def __init__(self, site: Site, theta: Floats) -> None:
        log = site.log
        transitions = site.transitions
        self.site = site
        self.phi = site.features.matrix()
        self.values = self.phi @ theta
        self.clusters = len(log.clusters.levels) if log.clusters else log.episodes
        weighted_errors = site.weight * transitions.weight * transitions.td_errors(self.values)
        places = (log.cluster[transitions.state], transitions.state)
        # The scores are this matrix times Φ.
        self.errors = sparse.csr_array((weighted_errors, places), (self.clusters, log.rows))

    def scores(self) -> Scores:
        size = self.site.features.size
        scores = self.errors @ self.phi
        if names := self.site.log.clusters:
            by_cluster = ByName(names.levels, to_array(scores))
            return Scores(self.site.weight, 0, sparse.csr_array((size, size)), by_cluster)
        # An episode with the share e is centred to s − e·total. Expanding the square of that
        # keeps sparse scores sparse.
        shares = self._expected_shares()
        total = scores.T @ np.ones(self.clusters)
        partner = shares @ shares / 2 * total - scores.T @ shares
        squares = np.stack([total, partner]).T @ np.stack([partner, total])
        squares += to_array(scores.T @ scores)
        squares *= small_sample_factor(self.clusters)
        return Scores(self.site.weight, self.clusters, squares, ByName([], np.zeros((0, size))))

    def influence(self, per_episode: Floats) -> Influence:
        """Of a number that each of the site's episodes moves by `per_episode`."""
        log = self.site.log
        if log.clusters:
            sums = np.bincount(log.cluster[log.starts], per_episode, self.clusters).astype(float)
            by_cluster = ByName(log.clusters.levels, sums)
            return Influence(0.0, np.zeros(self.site.features.size), by_cluster)
        centred = per_episode - per_episode.sum() / max(1, self.clusters)
        with_scores = self.phi.T @ (self.errors.T @ (centred - self._expected_shares() @ centred))
        factor = small_sample_factor(self.clusters)
        squares = factor * float(centred @ centred)
        return Influence(squares, factor * with_scores, ByName([], np.zeros(0)))

    def start_influence(self, mean_value: float, episodes: int) -> Influence:
        """Of the mean start value of so many episodes, which include all of this site's."""
        return self.influence((self.values[self.site.log.starts] - mean_value) / max(1, episodes))

    def _expected_shares(self) -> Floats:
        """Each episode's expected share in the site's total score."""
        if self.clusters < 2:
            return np.zeros(self.clusters)
        sizes = np.ones(self.clusters)
        if self.site.options.weights == "sites":
            # The number of rows divides out, so longer episodes expect more.
            episode = self.site.log.episode[self.site.transitions.state]
            sizes = np.bincount(episode, minlength=self.clusters).astype(float)
        return np.asarray(sizes / max(1, sizes.sum()))
