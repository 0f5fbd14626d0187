"""Corrections for few or unequal clusters, and for a few episodes that dominate the rest."""

import numpy as np

from hftd.fitting.scores import Powers
from hftd.types import Floats

# Above this, Student's t is too close to the normal for the tails to be worth a correction.
MANY_DEGREES = 30


def jackknifed(sums: Floats, sizes: Floats) -> Floats:
    """Clusters' sums, scaled so that their squares add up to the jackknife's variance (CR3).

    A cluster's leverage is taken to be its share of the `sizes`.
    """
    clusters = np.count_nonzero(sizes)
    if clusters < 2:
        return np.zeros(sums.shape)
    leverage = sizes / sizes.sum()
    return np.asarray((sums.T * np.sqrt(1 - 1 / clusters) / (1 - leverage)).T)


def effective_clusters(sizes: Floats) -> float:
    """How many clusters of one size would be as informative as these (Kish)."""
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0


def degrees_of_freedom(clusters: float, powers: Powers, episodes: int) -> float:
    """One less than the clusters, or Satterthwaite's if heavy tails make that far smaller."""
    nominal = max(1.0, clusters - 1)
    unevenness = powers.fourths - powers.squares**2 / max(1, episodes)
    if unevenness <= 0:
        return nominal
    from_tails = 2 * powers.squares**2 / unevenness
    return from_tails if from_tails < min(MANY_DEGREES, nominal / 2) else nominal


def skewness(powers: Powers) -> float:
    """Of the estimate's own distribution. It is 1/√k for k rare events."""
    scale = powers.squares**1.5
    return abs(powers.cubes) / scale if scale else 0.0
