"""The queries for a model whose covariance is too large to form.

In its place stand some replicates of θ's error, A⁻¹ Σ ξs, in which each cluster's score s has a
random sign ξ. That is a multiplier bootstrap.
"""

import hashlib
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.design.effects import by_effect, contributions
from hftd.logs.site_log import Draw
from hftd.protocol.fields import NonNegative, Shape, SomeRows
from hftd.protocol.parts import Part, Scattered
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.scores import ModelScores, ValueModel, expected_shares, small_sample_factors
from hftd.site.setup import PerFeature, model_key
from hftd.site.site import SumOverRows
from hftd.site.systems import system_of
from hftd.types import Floats

REPLICATES = 32
ROWS_AT_ONCE = 16_384

# Σ ξs, with a column for each replicate.
SignedScores = Annotated[Scattered, SomeRows("features", REPLICATES)]


@dataclass(frozen=True)
class Resample(SumOverRows[dict[str, SignedScores]]):
    """Asks for Σ ξs of each model, by its `model_key`. All models get the same signs."""

    models: list[ValueModel]

    def part(self, rows: Rows) -> dict[str, Scattered]:
        sums = {}
        for model in self.models:
            errors = rows.by_row(ModelScores.of(rows, model).errors)
            system = system_of(rows, TDProblem(model.problem.trace))
            sums[model_key(model.policy)] = system.signed_sums(errors, cluster_signs(rows))
        return sums

    def fault_in(self, part: dict[str, Scattered]) -> str | None:
        wanted = {model_key(model.policy) for model in self.models}
        return None if part.keys() == wanted else "it lacks the sums of a model"


def cluster_signs(rows: Rows) -> Floats:
    """Return a row of signs for each cluster. A named one has the same at every site."""
    return rows.once(cluster_signs, lambda: _drawn_signs(rows))


def _drawn_signs(rows: Rows) -> Floats:
    seed = rows.options.seed
    if named := rows.log.clusters:
        texts = (f"{seed} {name}".encode() for name in named.levels)
        hashes = b"".join(hashlib.shake_128(text).digest(REPLICATES // 8) for text in texts)
        return 2.0 * np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, REPLICATES) - 1
    episodes = rows.log.episodes
    if rows.rule.min_cell > 1:
        # Known signs would be equations for a level's episodes. Even of secret ones, two
        # replicates may differ in one episode's alone.
        signs = rows.secret_draws("replicates").standard_normal((episodes, REPLICATES))
    else:
        signs = np.empty((episodes, REPLICATES))
        for generator, own in rows.log.generators(seed, Draw.SIGNS):
            signs[own] = 2 * generator.integers(2, size=signs[own].shape, dtype=np.int8) - 1
    # Centring the signs centres the scores. A site that is split centres each batch by itself.
    site = rows.log.site_of_episode
    shares = expected_shares(rows)
    in_batch = np.bincount(site, shares)[site]
    signs -= (rows.by_site(shares / np.where(in_batch > 0, in_batch, 1.0)) @ signs)[site]
    signs *= np.sqrt(small_sample_factors(rows.log.episodes_by_site))[site, None]
    return signs


@dataclass(frozen=True)
class ValueSums(Part):
    """Sums of a model's values.

    Attributes:
        value_squares: The weighted sum of the transitions' squared values.
        centred_squares: The same sum of their squared distances from the intercept. With
            a horizon, the plain sum over the first rows.
        contributions: For each effect, Σ 1, Σ c and Σ c² over the rows, where
            c is its part in a row's value.
    """

    value_squares: NonNegative
    centred_squares: NonNegative
    contributions: Annotated[Floats, Shape(3, "effects")]


@dataclass(frozen=True)
class Values(SumOverRows[ValueSums]):
    """Asks how a model's values are spread, which C would tell if it could be formed."""

    theta: PerFeature

    def part(self, rows: Rows) -> ValueSums:
        values = rows.phi @ self.theta
        weights = rows.by_row(rows.weight * rows.transitions.weight)
        intercept = self.theta[0] * rows.design.has_intercept
        if rows.options.horizon:
            centred_squares = np.square(rows.start_phi @ self.theta - intercept).sum()
        else:
            centred_squares = weights @ np.square(values - intercept)
        return ValueSums(
            value_squares=float(weights @ np.square(values)),
            centred_squares=float(centred_squares),
            contributions=_contributions(rows, self.theta),
        )


def _contributions(rows: Rows, theta: Floats) -> Floats:
    model = by_effect(rows.design, theta)
    sums = np.zeros((3, model.shape[1]))
    for first in range(0, rows.log.rows, ROWS_AT_ONCE):
        parts = contributions(rows.phi[first : first + ROWS_AT_ONCE], model)
        sums[0] += len(parts)
        sums[1] += np.ones(len(parts)) @ parts
        sums[2] += np.einsum("rs,rs->s", parts, parts)
    return sums
