"""A site's part in the sandwich: sums over its clusters' scores.

A model solves Σ wφδ = 0, where w is a row's weight. A cluster's score s is its share of that sum.
Episodes are nested in sites, which are fixed, so their scores are centred and squared at the site.
Clusters that a column names may span sites, so they travel by name and are squared after adding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from hftd.protocol.fields import Count, NamedRows, NumberByName, Shape, Square
from hftd.protocol.parts import ByName, Part
from hftd.site.policies.ratios import FOLDS
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.setup import PerFeature, model_key
from hftd.site.windows import WindowReturns
from hftd.td.features import from_basis, to_array
from hftd.td.traces import traced_errors
from hftd.td.transitions import Transitions
from hftd.types import Floats, Ints

# Centring divides by a site's episodes, which the last digits of a sum of counts would show.
BLUR = 1e-7

PerScore = Annotated[Floats, Shape("scores")]


@dataclass(frozen=True, eq=False)
class ValueModel:
    """The solution θ of a problem. A candidate also has a model from each fold, as columns."""

    problem: TDProblem
    theta: PerFeature
    fold_models: Annotated[Floats, Shape("features", FOLDS)] | None = None

    @property
    def policy(self) -> int | None:
        return self.problem.policy


@dataclass(frozen=True)
class ScoreSums(Part):
    """Either the episodes' Σ ssᵀ, or each named cluster's s and weight. The other is empty."""

    episodes: Count
    squares: Annotated[Any, Square("scores")]
    by_cluster: Annotated[ByName, NamedRows("scores")]
    cluster_weights: NumberByName


def small_sample_factor(clusters: int) -> float:
    return clusters / (clusters - 1) if clusters > 1 else 1.0


def small_sample_factors(clusters: Ints | Floats) -> Floats:
    return np.asarray(np.maximum(clusters, 1) / np.maximum(clusters - 1, 1))


def cluster_count(rows: Rows) -> int:
    return len(rows.log.clusters.levels) if rows.log.clusters else rows.log.episodes


def expected_shares(rows: Rows) -> Floats:
    """Return each episode's expected share in its site's total score."""
    episodes = rows.episodes_by_site[rows.log.site_of_episode]
    if not rows.options.divides_by_transitions:
        return np.asarray((episodes > 1) / episodes)
    # The number of rows divides out, so longer episodes expect more.
    sizes = np.bincount(rows.log.episode[rows.transitions.state], minlength=len(episodes))
    return np.asarray((episodes > 1) * sizes / max(1, rows.site_size.transitions["all"]))


@dataclass(frozen=True)
class Centring(Part):
    """What it takes to centre episodes at their site, with a row for each site.

    An episode with the expected share e is centred to s − e·total. Expanding the products of that
    keeps sparse scores sparse, and lets a site add up its batches first.

    Attributes:
        episodes: Σ 1.
        total: Σ s.
        by_share: Σ es.
        share_squares: Σ e².
        blur: A site that hides its size changes its factor by this share.
    """

    episodes: Floats
    total: Floats
    by_share: Floats
    share_squares: Floats
    blur: float

    @property
    def factors(self) -> Floats:
        """What makes up for the centring, at each site."""
        return small_sample_factors(self.episodes) * (1 + self.blur)

    def centred(self, sums: ScoreSums) -> ScoreSums:
        """Return the sums of the centred scores, given the others with their factors."""
        partner = self.share_squares[:, None] / 2 * self.total - self.by_share
        crossed = (self.factors[:, None] * self.total).T @ partner
        return replace(sums, squares=sums.squares + (crossed + crossed.T))


class ModelScores:
    """The scores of some rows under one model, in the basis that the setup has for it.

    Attributes:
        values: The value of each row.
    """

    def __init__(self, rows: Rows, model: ValueModel) -> None:
        self.rows = rows
        self.model = model
        self.basis = rows.setup.score_bases.get(model_key(model.policy))
        self.values = rows.phi @ model.theta
        self._ratios = rows.policy_weights(model.problem)

    @classmethod
    def of(cls, rows: Rows, model: ValueModel) -> "ModelScores":
        """The logged policy's serve a whole exchange. The candidates' are too many to keep."""
        if model.policy is not None:
            return cls(rows, model)
        kind = WindowScores if rows.design.windows else cls
        return rows.once((cls, model.theta.tobytes()), lambda: kind(rows, model))

    @cached_property
    def errors(self) -> Floats:
        """The weighted TD error wδ of each transition, with its trace."""
        return self._weighted_errors(self.rows.transitions, self.values)

    @cached_property
    def by_cluster(self) -> Any:
        """The scores as a dense or sparse matrix, with a row for each cluster."""
        rows = self.rows
        state = rows.transitions.state
        shape = (cluster_count(rows), len(self.values))
        scores = sparse.csr_array((self.errors, (rows.log.cluster[state], state)), shape) @ rows.phi
        return scores if self.basis is None else scores @ self.basis

    def by_transition(self, sensitivity: Floats) -> Floats:
        """Return each transition's score times this vector."""
        per_row = self.rows.phi @ from_basis(sensitivity, self.basis)
        return np.asarray(self.errors * per_row[self.rows.transitions.state])

    def change_in_total(self, moves: Floats) -> Floats:
        """Return how the sum of the scores changes if each row's value moves by so much."""
        rows = self.rows
        unrewarded = replace(rows.transitions, reward=np.zeros(len(rows.transitions)))
        change = rows.phi.T @ rows.by_row(self._weighted_errors(unrewarded, moves))
        return np.asarray(change if self.basis is None else change @ self.basis)

    def _weighted_errors(self, transitions: Transitions, values: Floats) -> Floats:
        traces = self.rows.traces(self.model.problem.trace, self._ratios)
        errors = self.rows.weight * transitions.weight * traced_errors(transitions, values, traces)
        if (subset := self.model.problem.episodes) != "all":
            errors *= self.rows.episodes_in(subset)[self.rows.log.episode[transitions.state]]
        return errors if self._ratios is None else errors * self._ratios[transitions.state]


class WindowScores(ModelScores):
    """The scores under a model with windows, in which a transition has an error for each."""

    def __init__(self, rows: Rows, model: ValueModel) -> None:
        super().__init__(rows, model)
        self._returns = WindowReturns.of(rows)

    @cached_property
    def errors(self) -> Floats:
        theta = self.model.theta
        errors = self._returns.completed(theta) - self._returns.values(theta)
        return self.rows.weight * self.rows.transitions.weight[:, None] * errors

    @cached_property
    def by_cluster(self) -> Any:
        cluster = self.rows.log.cluster[self.rows.transitions.state]
        clusters = cluster_count(self.rows)
        blocks = [self._returns.by_cluster(errors, cluster, clusters) for errors in self.errors.T]
        return sparse.hstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.hstack(blocks)

    def by_transition(self, sensitivity: Floats) -> Floats:
        products = self.errors * self._returns.values(sensitivity)
        return np.asarray(self._returns.precisions * products.sum(axis=1))


class JointScores:
    """The scores of several models side by side, which gives their covariances too.

    Attributes:
        matrix: Dense or sparse, with a row for each cluster.
        shares: The episodes' `expected_shares`.
    """

    def __init__(self, rows: Rows, models: Sequence[ValueModel]) -> None:
        self.rows = rows
        self.by_policy = {model.policy: ModelScores.of(rows, model) for model in models}
        blocks = [scores.by_cluster for scores in self.by_policy.values()]
        self._ends = np.cumsum([block.shape[1] for block in blocks])
        self.matrix = blocks[0] if len(blocks) == 1 else np.hstack(list(map(to_array, blocks)))
        self.shares = expected_shares(rows)
        self._blur = 0.0
        if rows.rules and rows.rules.hides_size:
            self._blur = BLUR * rows.secret_draws("blur").uniform(-1, 1)

    def centring(self) -> Centring | None:
        """Clusters that a column names are not centred."""
        rows = self.rows
        if rows.log.clusters:
            return None
        by_share = rows.by_site(self.shares)
        return Centring(
            episodes=rows.log.episodes_by_site.astype(float),
            total=to_array(rows.by_site(np.ones(rows.log.episodes)) @ self.matrix),
            by_share=to_array(by_share @ self.matrix),
            share_squares=by_share @ self.shares,
            blur=self._blur,
        )

    def sums(self) -> ScoreSums:
        """Return them before any `centring`."""
        rows = self.rows
        clusters, length = self.matrix.shape
        if named := rows.log.clusters:
            transitions = rows.transitions
            row_weights = rows.weight * transitions.weight
            weights = np.bincount(named.codes[transitions.state], row_weights, clusters)
            return ScoreSums(
                episodes=0,
                squares=sparse.csr_array((length, length)),
                by_cluster=ByName(named.levels, to_array(self.matrix)),
                cluster_weights=ByName(named.levels, weights.astype(float)),
            )
        factors = small_sample_factors(rows.episodes_by_site) * (1 + self._blur)
        scaled = self.matrix * np.sqrt(factors)[rows.log.site_of_episode, None]
        return ScoreSums(
            episodes=clusters,
            squares=to_array(scaled.T @ scaled),
            by_cluster=ByName([], np.zeros((0, length))),
            cluster_weights=ByName([], np.zeros(0)),
        )

    def by_episode(self, sensitivity: Floats) -> Floats:
        """Return each episode's joint score times this vector."""
        log = self.rows.log
        if not log.clusters:
            return np.asarray(self.matrix @ sensitivity)
        pairs = zip(self.by_policy.values(), np.split(sensitivity, self._ends[:-1]), strict=True)
        products = np.sum([scores.by_transition(part) for scores, part in pairs], axis=0)
        episode = log.episode[self.rows.transitions.state]
        return np.bincount(episode, products, log.episodes).astype(float)
