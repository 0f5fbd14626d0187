"""`Sandwich`: the one place where standard errors are worked out.

A cluster with the score s and the direct influence t moves an estimate by uᵀs + t, where u is the
estimate's sensitivity. The variance is the sum of the squares of that, uᵀ(Σ ssᵀ)u + 2uᵀΣ st + Σ t².
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from hftd.inference.estimate import EpisodeSet, Estimate
from hftd.inference.sensitivity import Sensitivity
from hftd.inference.small_samples import effective_clusters, jackknifed
from hftd.protocol.fields import Shape
from hftd.protocol.parts import ByName, sum_of
from hftd.site.influence_sums import InfluenceSums, Powers
from hftd.site.influences import SiteEstimates
from hftd.site.scores import ScoreSums, small_sample_factor
from hftd.site.statistics import START_VALUE
from hftd.td.features import to_array
from hftd.types import Floats

# In standard errors. Such a bias costs an interval under one point of its 95%.
NEGLIGIBLE_BIAS = 0.25
# A smaller spread of the returns, relative to their mean, is rounding.
SMALLEST_RELATIVE_SPREAD = 1e-13
# Likewise a smaller variance of a difference between models, relative to theirs.
SMALLEST_RELATIVE_VARIANCE = 1e-13

# The position of a candidate, or None for the logged policy.
Policy = int | None


Matrix = Annotated[Floats, Shape(None, None)]


@dataclass(frozen=True)
class PublishedErrors:
    """What a site needs, besides the shared models, to make a sandwich for its own estimates.

    Attributes:
        inverse: In a fit, A⁻¹ if the solver has it.
        logged_theta: In an evaluation, the model that the candidates are compared with.
        logged_root: Its root, from the candidates' resamples.
        hidden_scales: By candidate, the multiple of that root that estimated propensities hide.
        doubts: By candidate, a standard error for what TD may lack.
        corrections: By candidate, what `multi_step` adds to TD.
        rounding: A difference between policies below this is none.
    """

    inverse: Matrix | None = None
    logged_theta: Annotated[Floats, Shape(None)] | None = None
    logged_root: Matrix | None = None
    hidden_scales: dict[str, float] = field(default_factory=dict)
    doubts: dict[str, float] = field(default_factory=dict)
    corrections: dict[str, float] = field(default_factory=dict)
    rounding: float = 0.0


class Meat:
    """The covariance of the sum of the scores, from the sites' pooled sums.

    Attributes:
        clusters: How many independent clusters it rests on.
        effective_clusters: How many of equal size they are worth.
        matrix: The covariance, or None with fewer than two clusters.
        named: The jackknifed score of each cluster that a column names.
        small_sample_factor: What resampled scores lack. Episodes have had theirs at the sites.
    """

    def __init__(self, sums: ScoreSums) -> None:
        names = sums.by_cluster.names
        sizes = sums.cluster_weights.aligned(names)
        self.clusters = sums.episodes + int(np.count_nonzero(sizes))
        self.effective_clusters = sums.episodes + effective_clusters(sizes)
        self.named = ByName(names, jackknifed(sums.by_cluster.sums, sizes))
        self.small_sample_factor = small_sample_factor(round(effective_clusters(sizes)))
        self.matrix: Floats | None = None
        if self.clusters > 1:
            self.matrix = to_array(sums.squares) + self.named.sums.T @ self.named.sums


@dataclass(frozen=True)
class Sandwich:
    """The standard errors of the estimates that the sites were asked about.

    A site that works out its own has no `meat`, and perhaps no `sensitivities`.

    Attributes:
        roots: By policy, a root of the covariance of its model; None with too few clusters, or if
            the solves for it did not settle.
        sensitivities: By policy, in the order in which the models' scores are joined.
        pooled: The sums of each estimate that spans the sites, by its formula.
        sites: What each site that shares its own estimates has said of them.
        biases: By policy, a known bias of the start value of each set in its basis. It counts as
            error if it could spoil an interval.
    """

    roots: Mapping[Policy, Floats | None]
    sensitivities: Mapping[Policy, Sensitivity] = field(default_factory=dict)
    meat: Meat | None = None
    pooled: Mapping[str, InfluenceSums] = field(default_factory=dict)
    sites: Mapping[str, SiteEstimates] = field(default_factory=dict)
    biases: Mapping[Policy, Floats] = field(default_factory=dict)

    def with_site_means(self, episodes: EpisodeSet) -> EpisodeSet:
        """Return a site's set with the mean returns that it has reported. Others stay the same."""
        if episodes.key.is_site and episodes.key.name in self.sites:
            return replace(episodes, site_means=self.sites[str(episodes.key.name)].means)
        return episodes

    def influence(self, estimate: Estimate) -> InfluenceSums | None:
        """Return the sums of its direct influences, if the sites have given them."""
        key = min(estimate.sets, key=str)
        estimates = self.pooled
        if key.is_site:
            estimates = self.sites[str(key.name)].estimates if key.name in self.sites else {}
        sums = estimates.get(estimate.formula)
        return sums if sums and len(sums.by_cluster) == len(estimate.sets) else None

    def powers(self, estimate: Estimate) -> Powers:
        """Return those of the episodes' whole influences on a start value or mean return of all."""
        sums = self.influence(estimate)
        assert sums is not None
        assert sums.powers is not None
        return sums.powers

    def standard_error(self, estimate: Estimate) -> float | None:
        """Return its standard error, or None if it is unknown or rests on too few clusters."""
        sums = self.influence(estimate)
        if sums is None or not self._has_enough_clusters(estimate, sums):
            return None
        by_cluster = sum_of(
            ByName(named.names, jackknifed(*named.sums.T)) for named in sums.by_cluster.values()
        )
        variance = sums.squares + float(by_cluster.sums @ by_cluster.sums)
        if estimate.start_values:
            variance += self._through_models(estimate, sums, by_cluster)
        elif not varies(estimate, sums):
            variance = 0.0
        return math.sqrt(max(variance, 0.0) + estimate.noise_variance)

    def _has_enough_clusters(self, estimate: Estimate, sums: InfluenceSums) -> bool:
        """A model needs two clusters in all, and a mean return two in its own set."""
        return not math.isnan(estimate.value) and all(
            self.roots[term.statistic.policy] is not None
            if term.statistic.kind == START_VALUE
            else clusters_in(term.episodes, sums) > 1
            for term in estimate.terms
        )

    def _through_models(self, estimate: Estimate, sums: InfluenceSums, by_cluster: ByName) -> float:
        """Return the variance that the models give it, with their covariance with the rest."""
        by_policy = sensitivities_of(estimate, self.sensitivities)
        if by_policy is None:
            # This leaves out that covariance. It is about 0 for a start value, and for an excess
            # it would only narrow the interval.
            return self._variance_from_roots(estimate)
        sensitivity = np.concatenate(list(by_policy.values()))
        covariance = sums.with_sensitivity
        if sums.with_scores is not None:
            covariance = float(sensitivity @ sums.with_scores)
        if self.meat is None:
            return self._variance_from_roots(estimate) + 2 * covariance
        named = self.meat.named
        covariance += float(by_cluster.aligned(named.names) @ named.sums @ sensitivity)
        variance = self._variance_from_meat(by_policy)
        miss = sum(part @ self.sensitivities[policy].misses for policy, part in by_policy.items())
        bias = sum(float(by_policy[policy] @ bias) for policy, bias in self.biases.items())
        if abs(bias) <= NEGLIGIBLE_BIAS * math.sqrt(variance):
            bias = 0.0
        return float(variance + miss**2 + bias**2 + 2 * covariance)

    def _variance_from_roots(self, estimate: Estimate) -> float:
        """Replicates of different models have the same signs, so their roots add up."""
        loadings = 0.0
        for term, factor in estimate.start_values.items():
            root = self.roots[term.statistic.policy]
            assert root is not None
            loadings += factor * (term.episodes.mean_start @ root)
        return float(np.square(loadings).sum())

    def _variance_from_meat(self, by_policy: Mapping[Policy, Floats]) -> float:
        from scipy.linalg import block_diag

        assert self.meat is not None
        each_alone = block_diag(*by_policy.values())
        between_models = each_alone @ self.meat.matrix @ each_alone.T
        variance = float(between_models.sum())
        return variance if variance > SMALLEST_RELATIVE_VARIANCE * between_models.trace() else 0.0


def sensitivities_of(
    estimate: Estimate, models: Mapping[Policy, Sensitivity]
) -> dict[Policy, Floats] | None:
    """Return how the estimate moves with each model's scores, if that is known for all its sets."""
    by_policy: dict[Policy, Floats] = {
        policy: np.zeros(len(model.misses)) for policy, model in models.items()
    }
    for term, factor in estimate.start_values.items():
        policy = term.statistic.policy
        sensitivity = models[policy].of(term.episodes) if policy in models else None
        if sensitivity is None:
            return None
        by_policy[policy] += factor * sensitivity
    return by_policy


def clusters_in(episodes: EpisodeSet, sums: InfluenceSums) -> float:
    """Return the effective number of clusters of one of an estimate's sets."""
    sizes = sums.by_cluster[episodes.key.label].sums[:, 1]
    return effective_clusters(sizes) if len(sizes) else episodes.episodes


def varies(estimate: Estimate, sums: InfluenceSums) -> bool:
    """Tell whether the returns behind an estimate without a model differ by more than rounding."""
    assert sums.powers is not None
    episodes = max(term.episodes.episodes for term in estimate.terms)
    # The rounding of the mean moves all influences alike, so it is taken out.
    spread = math.sqrt(max(0.0, sums.powers.squares * episodes - sums.powers.total**2))
    return spread > SMALLEST_RELATIVE_SPREAD * abs(estimate.value)
