"""`Estimand`: a number that a fit reports. One sandwich gives every standard error.

With the scores s of the clusters, θ̂ − θ ≈ A⁻¹ Σ s. A number with the gradient g in θ, which a
cluster also moves directly by t, thus has the influence gᵀA⁻¹s + t. Its variance is the sum of
the squared influences.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hftd.fitting.scores import Influence, Scores
from hftd.fitting.small_samples import effective_clusters, jackknifed
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.types import Floats

NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Estimand:
    """A named number, with all that its standard error needs.

    Attributes:
        gradient: How the number changes with θ.
        influence: How the episodes move it apart from θ, if they do.
    """

    name: str
    value: float
    gradient: Floats
    influence: Influence | None = None

    @classmethod
    def linear(
        cls, name: str, gradient: Floats, theta: Floats, influence: Influence | None = None
    ) -> "Estimand":
        return cls(name, float(gradient @ theta), gradient, influence)


class Sandwich:
    """The uncertainty of the model `theta`, from the sites' pooled scores.

    Attributes:
        clusters: How many independent clusters it rests on.
        effective_clusters: How many of equal size they are worth.
        covariance: That of θ. It is None with fewer than two clusters.
    """

    def __init__(self, system: LinearSystem, theta: Floats, scores: Scores, weight: float) -> None:
        """`weight` is that of all sites, also of those whose scores are missing."""
        names = scores.by_cluster.names
        sizes = scores.cluster_weights.aligned(names)
        self.theta = theta
        self.clusters = scores.episodes + int(np.count_nonzero(sizes))
        self.effective_clusters = scores.episodes + effective_clusters(sizes)
        self.covariance: Floats | None = None
        self._system = system
        self._weight = weight
        self._named = jackknifed(scores.by_cluster.sums, sizes)
        self._rows = {name: row for row, name in enumerate(names)}
        if self.clusters < 2 or not scores.weight:
            return
        meat = to_array(scores.squares) + self._named.T @ self._named
        # Silent sites are taken to be like the others.
        meat /= weight * scores.weight
        # What training left undone counts as error.
        miss = theta - system.solution
        self.covariance = system.solve(system.solve(meat).T) + np.outer(miss, miss)

    def standard_errors(self, estimands: Sequence[Estimand]) -> list[float | None]:
        if self.covariance is None or not estimands:
            return [None] * len(estimands)
        gradients = np.array([estimand.gradient for estimand in estimands])
        variances = variances_through_model(gradients, self.covariance)
        for index, estimand in enumerate(estimands):
            if estimand.influence:
                variances[index] += self._direct_variance(estimand.gradient, estimand.influence)
        return list(np.sqrt(np.maximum(variances, 0)).tolist())

    def _direct_variance(self, gradient: Floats, influence: Influence) -> float:
        """Σ t² + 2 gᵀA⁻¹ Σ st."""
        named = influence.by_cluster
        own = [index for index, name in enumerate(named.names) if name in self._rows]
        scores = self._named[[self._rows[named.names[index]] for index in own]]
        direct = jackknifed(*named.sums.T)
        squares = influence.squares + direct @ direct
        with_scores = influence.with_scores + direct[own] @ scores
        sensitivity = self._system.solve_transposed(gradient)
        return float(squares + 2 * sensitivity @ with_scores / self._weight)


def variances_through_model(gradients: Any, covariance: Floats) -> Floats:
    """gᵀ Cov g for each row g of a dense or sparse matrix."""
    stride = max(1, NUMBERS_AT_ONCE // len(covariance))
    blocks = (gradients[start : start + stride] for start in range(0, gradients.shape[0], stride))
    return np.concatenate([(block * (block @ covariance)).sum(axis=1) for block in blocks])
