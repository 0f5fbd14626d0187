"""The query for what a candidate's sandwich leaves out: overfitting, and estimated propensities.

TD is biased because each cluster moves the values of its own rows. To second order, a start value
is off by −Σ uᵀAᵢA⁻¹sᵢ over the clusters. Without weights, an episode's TD errors add up to its
return and this nearly cancels. With weights and many rare features, it can exceed the standard
error. A replicate times the cluster's own sign is on average A⁻¹sᵢ, so no further solve is needed.

Under estimated propensities, y is 1 for the action that was taken and p is its probability.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part, Scattered
from hftd.site.policies.actions import latest_decisions
from hftd.site.policies.aftereffects import Aftereffects, ModelErrors, aftereffects
from hftd.site.policies.choices import PerFeatureAndAction
from hftd.site.resampling import REPLICATES
from hftd.site.rows import Rows
from hftd.site.scores import ModelScores, ValueModel
from hftd.site.setup import model_key
from hftd.site.site import SumOverRows
from hftd.types import Floats, Ints


@dataclass(frozen=True)
class ModelCorrections(Part):
    """The sums of one model.

    Attributes:
        bias: What overfitting adds to the start value of each set in the basis of its scores.
        with_choices: If propensities are estimated, Σ tφ(y − p), where t is each transition's
            influence on the start value of all episodes.
        aftereffects: For a candidate, what TD leaves out if the features miss part of the state.
    """

    bias: Annotated[Floats, Shape(None)]
    with_choices: PerFeatureAndAction | None
    aftereffects: Aftereffects | None


@dataclass(frozen=True)
class Corrections(SumOverRows[dict[str, ModelCorrections]]):
    """Asks for those sums, by `model_key`.

    Attributes:
        models: The logged policy's, and then the candidates'.
        replicates: Those of each model's error.
        sets: How many the basis of the scores has.
        episodes: Those of all sites.
    """

    models: list[ValueModel]
    replicates: list[Annotated[Floats, Shape("features", REPLICATES)]]
    sets: Count
    episodes: Count

    def part(self, rows: Rows) -> dict[str, ModelCorrections]:
        pairs = zip(self.models, self.replicates, strict=True)
        errors = (ModelErrors(ModelScores.of(rows, model), each) for model, each in pairs)
        logged = next(errors)
        sums = {}
        for each in itertools.chain([logged], errors):
            sums[model_key(each.scores.model.policy)] = ModelCorrections(
                bias=each.scores.change_in_total(each.moves_by_own_cluster),
                with_choices=_with_choices(each.scores, self.sets),
                aftereffects=None if each is logged else aftereffects(each, logged, self.episodes),
            )
        return sums

    def fault_in(self, part: dict[str, ModelCorrections]) -> str | None:
        is_complete = all(
            (sums := part.get(model_key(model.policy))) is not None
            and len(sums.bias) == self.sets
            and (sums.aftereffects is None) == (model.policy is None)
            for model in self.models
        )
        return None if is_complete else "it lacks the sums of a model"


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


def _choice_errors(rows: Rows, coefficients: Floats) -> Iterator[tuple[Ints, Any, Floats]]:
    """Yield some decisions at a time: their rows, their features and their y − p."""
    actions = rows.setup.agreed_actions
    choices = actions.log_probabilities(rows.log, rows.phi, coefficients, rows.ratios.own)
    for decisions, logarithms, was_taken in choices:
        yield decisions, rows.phi[decisions], was_taken - np.exp(logarithms)
