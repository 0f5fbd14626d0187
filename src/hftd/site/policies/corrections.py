"""The queries for what a candidate's sandwich leaves out: overfitting, and estimated propensities.

TD is biased because each cluster moves the values of its own rows. To second order, a start value
is off by −Σ uᵀAᵢA⁻¹sᵢ over the clusters. Without weights, an episode's TD errors add up to its
return and this nearly cancels. With weights and many rare features, it can exceed the standard
error. A replicate times the cluster's own sign is on average A⁻¹sᵢ, so no further solve is needed.

Under estimated propensities, y is 1 for the action that was taken and p is its probability.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from hftd.protocol.fields import Count, NonNegative, Shape
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Content, Query
from hftd.site.policies.actions import latest_decisions
from hftd.site.policies.choices import PerFeatureAndAction
from hftd.site.resampling import REPLICATES, cluster_signs
from hftd.site.rows import Rows
from hftd.site.scores import ModelScores, ValueModel
from hftd.site.setup import model_key
from hftd.site.site import Site, SumOverRows
from hftd.types import Floats, Ints

ROWS_AT_ONCE = 50_000
# The normal approximation holds for a count with this variance.
SMALLEST_VARIANCE = 10
SMALLEST_GAP = 0.02
CHANCE_OF_A_FALSE_ALARM = 1e-4


@dataclass(frozen=True)
class ModelCorrections(Part):
    """The sums of one model.

    Attributes:
        bias: What overfitting adds to the start value of each set in the basis of its scores.
        with_choices: If propensities are estimated, Σ tφ(y − p), where t is each transition's
            influence on the start value of all episodes.
    """

    bias: Annotated[Floats, Shape(None)]
    with_choices: PerFeatureAndAction | None


@dataclass(frozen=True)
class CorrectionSums(Part):
    """The sums by `model_key`, and how many sites act unlike the estimated propensities."""

    models: dict[str, ModelCorrections]
    unlike_sites: Count


@dataclass(frozen=True)
class Corrections(SumOverRows[CorrectionSums]):
    """Asks for those sums. It has the replicates of each model's error, and their `sets` count."""

    models: list[ValueModel]
    replicates: list[Annotated[Floats, Shape("features", REPLICATES)]]
    sets: Count

    def part(self, rows: Rows) -> CorrectionSums:
        sums = {}
        for model, replicates in zip(self.models, self.replicates, strict=True):
            scores = ModelScores.of(rows, model)
            sums[model_key(model.policy)] = ModelCorrections(
                _overfitting_bias(scores, replicates), _with_choices(scores, self.sets)
            )
        return CorrectionSums(sums, int(_propensity_gap(rows) > 0))

    def fault_in(self, part: CorrectionSums) -> str | None:
        has_models = part.models.keys() == {model_key(model.policy) for model in self.models}
        has_sets = all(len(sums.bias) == self.sets for sums in part.models.values())
        return None if has_models and has_sets else "it lacks the sums of a model"


@dataclass(frozen=True)
class PropensityGap(Query[NonNegative]):
    """Asks how much more or less often the site takes some action than predicted, beyond chance.

    The answer is the largest gap in probability along any one feature, or 0 if none is clear.
    """

    content = Content.OWN_RESULTS

    def answer(self, site: Site) -> float:
        return _propensity_gap(site.all_rows)


def _overfitting_bias(scores: ModelScores, replicates: Floats) -> Floats:
    rows = scores.rows
    signs = cluster_signs(rows)
    moves_by_own_cluster = np.zeros(rows.log.rows)
    for first in range(0, rows.log.rows, ROWS_AT_ONCE):
        some = slice(first, first + ROWS_AT_ONCE)
        moves = (rows.phi[some] @ replicates) * signs[rows.log.cluster[some]]
        moves_by_own_cluster[some] = moves.mean(axis=1)
    return scores.change_in_total(moves_by_own_cluster)


def _with_choices(scores: ModelScores, sets: int) -> Scattered | None:
    rows = scores.rows
    coefficients = rows.setup.agreed_actions.coefficients
    if coefficients is None:
        return None
    # The set of all episodes is the first of the basis.
    influences = scores.by_transition(np.eye(sets)[0])
    decision = latest_decisions(rows.ratios.decides)[rows.transitions.state]
    by_decision = np.bincount(decision, influences, rows.log.rows)
    sums = np.zeros(coefficients.shape)
    for decisions, phi, errors in _choice_errors(rows, coefficients):
        sums += phi.T @ (by_decision[decisions, None] * errors)
    return Scattered.of(sums)


def _propensity_gap(rows: Rows) -> float:
    coefficients = rows.setup.agreed_actions.coefficients
    if coefficients is None:
        return 0.0
    return rows.once(PropensityGap, lambda: _largest_clear_gap(rows, coefficients))


def _largest_clear_gap(rows: Rows, coefficients: Floats) -> float:
    surpluses, variances = np.zeros((2, *coefficients.shape))
    sizes = np.zeros(len(surpluses))
    for decisions, phi, errors in _choice_errors(rows, coefficients):
        surpluses += phi.T @ errors
        variances += (phi * phi).T @ np.square(errors)
        sizes += abs(phi).T @ np.ones(len(decisions))
    tested = variances >= SMALLEST_VARIANCE
    # Each test may be a false alarm, so the more there are, the more it takes.
    limit = 2 * np.log(max(1, tested.sum()) / CHANCE_OF_A_FALSE_ALARM)
    features, clear = np.nonzero(tested & (np.square(surpluses) > limit * variances))
    gap = float((abs(surpluses[features, clear]) / sizes[features]).max(initial=0.0))
    return min(1.0, gap) if gap > SMALLEST_GAP else 0.0


def _choice_errors(rows: Rows, coefficients: Floats) -> Iterator[tuple[Ints, Any, Floats]]:
    """Yield some decisions at a time: their rows, their features and their y − p."""
    choices = rows.setup.agreed_actions.log_probabilities(rows.log, rows.phi, coefficients)
    for decisions, logarithms, was_taken in choices:
        yield decisions, rows.phi[decisions], was_taken - np.exp(logarithms)
