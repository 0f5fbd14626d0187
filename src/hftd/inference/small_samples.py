"""Corrections for few or unequal clusters, and for a few episodes that dominate the rest."""

import numpy as np

from hftd.site.influence_sums import Powers
from hftd.types import Floats

CONFIDENCE = 0.95
# Above this, Student's t is too close to the normal for the tails to be worth a correction.
MANY_DEGREES = 30
# The skewness of an estimate, which is 1/√k for a count of k rare events.
TOO_SKEWED = 0.3
TOO_SKEWED_IF_HEAVY = 0.2
HEAVY_KURTOSIS = 16


def interval_factor(degrees_of_freedom: float) -> float:
    """Return the multiple of a standard error that is half a 95% interval: Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))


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
    """Return one less than the clusters, unless heavy or skewed tails call for far fewer.

    Heavy tails get Satterthwaite's. For an estimate with the skewness s, Student's t with 1.1/s²
    degrees widens an interval as much as the Edgeworth expansion asks.
    """
    nominal = max(1.0, clusters - 1)
    unevenness = powers.fourths - powers.squares**2 / max(1, episodes)
    if unevenness <= 0:
        return nominal
    from_tails = min(2 * powers.squares**2 / unevenness, 1.1 / max(_skewness(powers) ** 2, 1e-9))
    return from_tails if from_tails < min(MANY_DEGREES, nominal / 2) else nominal


def is_lopsided(powers: Powers, episodes: int) -> bool:
    """Tell whether a few episodes skew an estimate more than degrees of freedom can make up for.

    Heavy tails get less room, since a sample seldom shows their whole skewness.
    """
    if not (powers.squares**2):
        return False
    kurtosis = episodes * powers.fourths / powers.squares**2
    return bool(
        _skewness(powers) > (TOO_SKEWED_IF_HEAVY if kurtosis > HEAVY_KURTOSIS else TOO_SKEWED)
    )


def _skewness(powers: Powers) -> float:
    return float(abs(powers.cubes) / powers.squares**1.5)
