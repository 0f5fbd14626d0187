"""`Estimand`: a number that a fit reports. One sandwich gives every standard error.

With the scores s of the clusters, θ̂ − θ ≈ A⁻¹ Σ s. A number with the gradient g in θ, which a
cluster also moves directly by t, thus has the influence gᵀA⁻¹s + t. Its variance is the sum of
the squared influences.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hftd.fitting.scores import Influence, Scores
from hftd.fitting.small_samples import effective_clusters, jackknifed
from hftd.protocol.parts import Scattered
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.types import Floats

NUMBERS_AT_ONCE = 4_000_000

# Names a set of episodes.
SetKey = tuple[str, ...]
EVERYONE: SetKey = ()


def site_key(name: str) -> SetKey:
    return (name,)


def group_key(column: str, level: str) -> SetKey:
    return (column, level)


def is_site(key: SetKey) -> bool:
    return len(key) == 1


def set_name(key: SetKey) -> str:
    """Of a site or a group, as warnings give it."""
    return f"site '{key[0]}'" if is_site(key) else "=".join(key)


@dataclass(frozen=True)
class Estimand:
    """A number of a set of episodes, by all that its standard error needs.

    Attributes:
        about: The set.
        gradient: How the number changes with θ: the set's mean start features.
        influence: How the episodes move it apart from θ.
    """

    about: SetKey
    gradient: Scattered
    influence: Influence


class Uncertainty(Protocol):
    """A model, and the standard errors of numbers that rest on it."""

    @property
    def theta(self) -> Floats: ...

    def standard_error(self, estimand: Estimand) -> float | None: ...


class Sandwich(ABC):
    """The uncertainty of the model `theta`, from the sites' pooled scores.

    Attributes:
        clusters: How many independent clusters it rests on.
        effective_clusters: How many of equal size they are worth.
        covariance: That of θ, in a narrow fit with two or more clusters.
        covariance_root: In a wide one, a thin R whose RRᵀ stands for that.
    """

    def __init__(self, theta: Floats, weight: float, scores: Scores) -> None:
        """`weight` is that of all sites, also of those whose scores are missing."""
        names = scores.by_cluster.names
        sizes = scores.cluster_weights.aligned(names)
        self.theta = theta
        self.clusters = scores.episodes + int(np.count_nonzero(sizes))
        self.effective_clusters = scores.episodes + effective_clusters(sizes)
        self.covariance: Floats | None = None
        self.covariance_root: Floats | None = None
        self._named = jackknifed(scores.by_cluster.sums, sizes)
        self._rows = {name: row for row, name in enumerate(names)}
        self._meat: Floats | None = None
        if self.clusters > 1 and scores.weight:
            meat = to_array(scores.squares) + self._named.T @ self._named
            # Silent sites are taken to be like the others.
            self._meat = meat * (weight / scores.weight)

    @property
    def has_errors(self) -> bool:
        return self._meat is not None

    def standard_error(self, estimand: Estimand) -> float | None:
        if not self.has_errors:
            return None
        variance, sensitivity = self._through_model(estimand)
        variance += self._direct_variance(sensitivity, estimand.influence)
        return math.sqrt(max(variance, 0.0))

    def errors_of_combinations(self, gradients: Any) -> Floats | None:
        """Those of gᵀθ, for each row g of a sparse matrix."""
        return model_errors(gradients, self.covariance, self.covariance_root)

    @abstractmethod
    def _through_model(self, estimand: Estimand) -> tuple[float, Floats]:
        """The variance that θ gives it, and how it changes with the sum of the scores."""

    def _direct_variance(self, sensitivity: Floats, influence: Influence) -> float:
        """Σ t² + 2 gᵀA⁻¹ Σ st."""
        named = influence.by_cluster
        own = [index for index, name in enumerate(named.names) if name in self._rows]
        scores = self._named[[self._rows[named.names[index]] for index in own]]
        direct = jackknifed(*named.sums.T)
        squares = influence.squares + direct @ direct
        with_scores = influence.with_scores + direct[own] @ scores
        return float(squares + 2 * sensitivity @ with_scores)


class NarrowSandwich(Sandwich):
    def __init__(self, system: LinearSystem, theta: Floats, weight: float, scores: Scores) -> None:
        super().__init__(theta, weight, scores)
        self._system = system
        self._weight = weight
        if self._meat is not None:
            # What training left undone counts as error.
            miss = theta - system.solution
            sampling = system.solve(system.solve(self._meat / weight**2).T)
            self.covariance = sampling + np.outer(miss, miss)

    def _through_model(self, estimand: Estimand) -> tuple[float, Floats]:
        assert self.covariance is not None
        gradient = estimand.gradient.to_array()
        sensitivity = self._system.solve_transposed(gradient) / self._weight
        return float(gradient @ self.covariance @ gradient), sensitivity


def model_errors(gradients: Any, covariance: Floats | None, root: Floats | None) -> Floats | None:
    """√(gᵀ Cov g) for each row g of a dense or sparse matrix, from the covariance or its root."""
    if covariance is not None:
        blocks = _in_blocks(gradients, len(covariance))
        variances = [(block * (block @ covariance)).sum(axis=1) for block in blocks]
    elif root is not None:
        blocks = _in_blocks(gradients, root.shape[1])
        variances = [np.square(block @ root).sum(axis=1) for block in blocks]
    else:
        return None
    return np.asarray(np.sqrt(np.maximum(np.concatenate(variances), 0)))


def _in_blocks(matrix: Any, numbers_per_row: int) -> Iterator[Any]:
    stride = max(1, NUMBERS_AT_ONCE // numbers_per_row)
    return (matrix[start : start + stride] for start in range(0, matrix.shape[0], stride))
