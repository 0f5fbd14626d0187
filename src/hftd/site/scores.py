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


def cluster_count(rows: Rows) -> int:
    return len(rows.log.clusters.levels) if rows.log.clusters else rows.log.episodes


def expected_shares(rows: Rows) -> Floats:
    """Return each episode's expected share in the site's total score."""
    episodes = rows.log.episodes
    if episodes < 2:
        return np.zeros(episodes)
    sizes = np.ones(episodes)
    if rows.options.divides_by_transitions:
        # The number of rows divides out, so longer episodes expect more.
        episode = rows.log.episode[rows.transitions.state]
        sizes = np.bincount(episode, minlength=episodes).astype(float)
    return np.asarray(sizes / max(1, sizes.sum()))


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
    """The scores of several models side by side, which gives their covariances too."""

    def __init__(self, rows: Rows, models: Sequence[ValueModel]) -> None:
        self.rows = rows
        self.by_policy = {model.policy: ModelScores.of(rows, model) for model in models}
        blocks = [scores.by_cluster for scores in self.by_policy.values()]
        self._ends = np.cumsum([block.shape[1] for block in blocks])
        self._scores = blocks[0] if len(blocks) == 1 else np.hstack(list(map(to_array, blocks)))
        self._clusters = cluster_count(rows)
        self._total = np.asarray(self._scores.T @ np.ones(self._clusters))
        self._shares = expected_shares(rows)
        self._factor = small_sample_factor(self._clusters)
        if rows.rules and rows.rules.hides_size:
            self._factor *= 1 + BLUR * rows.secret_draws("blur").uniform(-1, 1)

    def sums(self) -> ScoreSums:
        rows = self.rows
        total = self._total
        if named := rows.log.clusters:
            transitions = rows.transitions
            row_weights = rows.weight * transitions.weight
            weights = np.bincount(named.codes[transitions.state], row_weights, self._clusters)
            return ScoreSums(
                episodes=0,
                squares=sparse.csr_array((len(total), len(total))),
                by_cluster=ByName(named.levels, to_array(self._scores)),
                cluster_weights=ByName(named.levels, weights.astype(float)),
            )
        # An episode with the share e is centred to s − e·total. Expanding the square of that
        # keeps sparse scores sparse.
        partner = self._shares @ self._shares / 2 * total - self._scores.T @ self._shares
        squares = np.stack([total, partner]).T @ np.stack([partner, total])
        squares += to_array(self._scores.T @ self._scores)
        return ScoreSums(
            episodes=self._clusters,
            squares=squares * self._factor,
            by_cluster=ByName([], np.zeros((0, len(total)))),
            cluster_weights=ByName([], np.zeros(0)),
        )

    def products_with(self, members: Ints, influences: Floats) -> tuple[float, Floats]:
        """Return Σ t² and Σ st, centred like the scores. Only the `members` have an influence t."""
        # A site's only episode cannot be centred, since nothing would be left of it.
        centring = influences.sum() ** 2 / self._clusters if self._clusters > 1 else 0.0
        squares = max(0.0, float(influences @ influences - centring))
        scores = self._scores if len(members) == self._clusters else self._scores[members]
        with_scores = scores.T @ influences - self._shares[members] @ influences * self._total
        return self._factor * squares, self._factor * with_scores

    def by_episode(self, sensitivity: Floats) -> Floats:
        """Return each episode's joint score times this vector."""
        log = self.rows.log
        if not log.clusters:
            return np.asarray(self._scores @ sensitivity)
        pairs = zip(self.by_policy.values(), np.split(sensitivity, self._ends[:-1]), strict=True)
        products = np.sum([scores.by_transition(part) for scores, part in pairs], axis=0)
        episode = log.episode[self.rows.transitions.state]
        return np.bincount(episode, products, log.episodes).astype(float)
