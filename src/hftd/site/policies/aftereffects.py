"""The sums that test whether TD errors are uncorrelated with earlier features and actions.

TD gives each transition a weight z that depends on its state alone. The doubly robust estimate
gives it the product of all earlier ratios. The two differ by Σ eₜEₜ, where

    eₜ = [t is first]/episodes + γρₜ₋₁zₜ₋₁ − zₜ

is what the last step tells beyond the state, and Eₜ sums the later TD errors under their ratios.
That sum is too noisy for long episodes. Its first few lags are not, and neither are its later ones
under the logged policy's errors, which need no ratios. If the features hold the state, each is 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Shape
from hftd.site.policies.ratios import SMALLEST_WEIGHT
from hftd.site.resampling import REPLICATES, cluster_signs
from hftd.site.scores import ModelScores, cluster_count
from hftd.td.traces import carried_shares, earlier_sums
from hftd.types import Floats, Ints

ROWS_AT_ONCE = 50_000
LAGS = 4
# Of the sums over all lags: the first is for eₜ as a whole, and the others for its actions alone.
TRACES = (1.0, 0.8, 0.95, 1.0)
# Each lag under the candidate's errors, each lag of the actions under the logged, and those sums.
TESTS = 2 * LAGS + len(TRACES)

# For each test, in the units of a value: its sum, the most that overfitting may have added to
# that, and the replicates of its error.
Aftereffects = Annotated[Floats, Shape(TESTS, 2 + REPLICATES)]


@dataclass(frozen=True)
class ModelErrors:
    """A model's scores at a site, and the replicates of its error."""

    scores: ModelScores
    replicates: Floats

    @cached_property
    def moves_by_own_cluster(self) -> Floats:
        """How far each row's own cluster has moved that row's value."""
        rows = self.scores.rows
        signs = cluster_signs(rows)
        cluster = rows.log.cluster
        moves = np.zeros(rows.log.rows)
        for first in range(0, rows.log.rows, ROWS_AT_ONCE):
            some = slice(first, first + ROWS_AT_ONCE)
            moves[some] = np.einsum(
                "rk,rk->r", rows.phi[some] @ self.replicates, signs.take(cluster[some], axis=0)
            )
        return moves / REPLICATES

    def weighted_sum(self, weights: Floats) -> Floats:
        """Return Σ weight × TD error, as a row of `Aftereffects`."""
        rows = self.scores.rows
        transitions = rows.transitions
        into = np.bincount(transitions.next_state, weights * transitions.discount, rows.log.rows)
        by_value = into - rows.by_row(weights)
        terms = weights * self._td_errors
        by_cluster = np.bincount(self._cluster, terms, cluster_count(rows))
        errors = by_cluster @ cluster_signs(rows) + (rows.phi.T @ by_value) @ self.replicates
        return np.append([terms.sum(), by_value @ self.moves_by_own_cluster], errors)

    @cached_property
    def _td_errors(self) -> Floats:
        return self.scores.rows.transitions.td_errors(self.scores.values)

    @cached_property
    def _cluster(self) -> Ints:
        rows = self.scores.rows
        return rows.log.cluster[rows.transitions.state]


def aftereffects(candidate: ModelErrors, logged: ModelErrors, episodes: int) -> Floats:
    """Return a site's part in the tests of one candidate. All sites have so many `episodes`."""
    scores = candidate.scores
    rows = scores.rows
    transitions = rows.transitions
    state = transitions.state
    assert scores.model.policy is not None
    assert scores.basis is not None
    ratios = rows.ratios.weights(scores.model.policy)[state]
    # The set of all episodes is the first of the basis.
    by_state = rows.weight * transitions.weight * (rows.phi @ scores.basis[:, 0])[state]
    # Where no row follows the candidate, it acts as was logged, at the smallest of weights.
    is_unseen = abs(by_state) * episodes > SMALLEST_WEIGHT**-0.5
    by_state = np.where(is_unseen, SMALLEST_WEIGHT * by_state, by_state)
    ratios = np.where(is_unseen, 1.0, ratios)
    discounts = carried_shares(transitions, 1.0)
    # The later pieces of a period carry its ratio themselves.
    precedes_a_decision = rows.ratios.decides[transitions.next_state]
    links = discounts * np.where(precedes_a_decision, ratios, 1.0)

    weights = earlier_sums(by_state, scores.model.problem.trace * links)
    surprises = (rows.log.step[state] == 0) / episodes + _passed_on(weights, links) - weights
    of_actions = _passed_on(weights, links - discounts)

    sums = [candidate.weighted_sum(ratios * each) for each in _lags(surprises, links)]
    with_logged = [*_lags(of_actions, discounts)]
    with_logged.append(earlier_sums(surprises * rows.ratios.decides[state], discounts))
    with_logged += [earlier_sums(of_actions, trace * discounts) for trace in TRACES[1:]]
    return np.array([*sums, *map(logged.weighted_sum, with_logged)])


def without_overfitting(tests: Floats) -> Floats:
    """Return each test's sum, as near 0 as overfitting may have moved it, and its replicates."""
    sums, overfitting = tests[:, :2].T
    ends = np.sort([sums, sums - overfitting], axis=0)
    return np.column_stack([np.clip(0.0, *ends), tests[:, 2:]])


def _passed_on(values: Floats, links: Floats) -> Floats:
    """Return what each transition gets from the one before it. No link leaves an episode."""
    return np.roll(values * links, 1)


def _lags(values: Floats, links: Floats) -> Iterator[Floats]:
    for _ in range(LAGS):
        yield values
        values = _passed_on(values, links)
