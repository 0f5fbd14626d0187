"""The exchange after a wide fit's training: resampled scores, and what the values are like.

θ's covariance would be d × d. In its place stand some replicates of θ's error, A⁻¹ Σ ξs, in which
each cluster's score s has a random sign ξ (a multiplier bootstrap).
"""

import hashlib
import math
import zlib
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.scores import SiteScores, small_sample_factor
from hftd.fitting.setup import PerFeature
from hftd.fitting.site import Site
from hftd.protocol.fields import NonNegative, Shape, SomeRows
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Query
from hftd.types import Floats

REPLICATES = 32
REPLICATES_AT_ONCE = 8
ROWS_AT_ONCE = 4096

# Σ ξs, with a column for each replicate.
Replicates = Annotated[Scattered, SomeRows("features", REPLICATES)]


@dataclass(frozen=True)
class Resampled(Part):
    """Sums under the fitted model.

    Attributes:
        value_squares: The weighted sum of the transitions' squared values.
        start_squares: The sum of the first rows' squared values.
        contributions: For each section of the design, Σ 1, Σ c and Σ c² over the rows, where c is
            its part in a row's value.
    """

    scores: Replicates
    value_squares: NonNegative
    start_squares: NonNegative
    contributions: Annotated[Floats, Shape(3, "sections")]


@dataclass(frozen=True)
class Resample(Query[Resampled]):
    theta: PerFeature

    def answer(self, site: Site) -> Resampled:
        scores = SiteScores(site, self.theta)
        return Resampled(
            scores=replicates(scores),
            value_squares=float(scores.weights @ np.square(scores.values[scores.state])),
            start_squares=float(np.square(scores.values[site.log.starts]).sum()),
            contributions=_contributions(site, self.theta),
        )


def replicates(scores: SiteScores) -> Scattered:
    """Of scores in the features. The signs are the same under any model."""
    site = scores.site
    signs = cluster_signs(scores)
    if not site.is_wide:
        return Scattered.whole(np.asarray(scores.cluster_scores.T @ signs))
    system = site.local_system("all")
    errors = site.by_row(scores.weighted_errors)[:, None]
    cluster = site.log.cluster
    some_signs = np.hsplit(signs, REPLICATES // REPLICATES_AT_ONCE)
    sums = [system.weighted_sums(errors * own.take(cluster, axis=0)) for own in some_signs]
    return Scattered.at(site.design.size, system.rows.features, np.hstack(sums))


def cluster_signs(scores: SiteScores) -> Floats:
    """A row for each cluster. A named one has the same at every site."""
    return scores.site.once(cluster_signs, lambda: _drawn_signs(scores))


def _drawn_signs(scores: SiteScores) -> Floats:
    site = scores.site
    seed = site.options.seed
    if named := site.log.clusters:
        texts = (f"{seed} {name}".encode() for name in named.levels)
        hashes = b"".join(hashlib.shake_128(text).digest(REPLICATES // 8) for text in texts)
        return 2.0 * np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, REPLICATES) - 1
    generator = np.random.default_rng([seed, zlib.crc32(site.name.encode()), 2])
    signs = 2.0 * generator.integers(2, size=(scores.clusters, REPLICATES), dtype=np.int8) - 1
    # Centring the signs centres the scores.
    signs -= scores.expected_shares @ signs
    return signs * math.sqrt(small_sample_factor(scores.clusters))


def _contributions(site: Site, theta: Floats) -> Floats:
    features = site.features
    assert features.columns is not None
    sections = site.design.sections()
    belongs = np.zeros((site.design.non_zeros, len(sections)))
    for index, section in enumerate(sections):
        belongs[section.slots, index] = 1.0
    sums = np.zeros((3, len(sections)))
    for first in range(0, features.states, ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        parts = (theta.take(features.columns[rows]) * features.values[rows]) @ belongs
        sums[0] += len(parts)
        sums[1] += np.ones(len(parts)) @ parts
        sums[2] += np.einsum("rs,rs->s", parts, parts)
    return sums
