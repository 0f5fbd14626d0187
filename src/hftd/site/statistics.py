"""The statistics of a set of episodes from which estimates are made.

A start value is the mean of a model's values of the first rows. Each of the others is a mean
return, of the rewards that `OUTCOMES` gives it, and so allows for censoring in the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hftd.protocol.fields import Count
from hftd.site.mean_return import EpisodeSteps, Returns
from hftd.site.period_returns import observed_returns
from hftd.site.policies.ratios import FOLDS
from hftd.site.rows import Rows
from hftd.site.scores import ValueModel
from hftd.site.setup import model_key
from hftd.types import Floats

START_VALUE = "start_value"
MEAN_RETURN = "mean_return"
IMPORTANCE_SAMPLING = "importance_sampling"
DOUBLY_ROBUST = "doubly_robust"
# A site's own level is shrunk as if by so many episodes without one.
LEVEL_RIDGE = 5.0


@dataclass(frozen=True)
class Statistic:
    """One kind of mean over episodes, for the logged policy or for the candidate at `policy`."""

    kind: str
    policy: Count | None = None

    def __str__(self) -> str:
        return f"{model_key(self.policy)} {self.kind}"


def _importance_sampling(rows: Rows, model: ValueModel, by_step: bool) -> EpisodeSteps:
    """Weigh each reward by the product of the ratios up to it."""
    assert model.policy is not None
    return EpisodeSteps(rows, by_step).weighted(rows.ratios.products(model.policy, rows.log))


def _doubly_robust(rows: Rows, model: ValueModel, by_step: bool) -> EpisodeSteps:
    """Give each episode V(s₀), and then the rewards ρ₀…ρₜδₜ, divided by the mean of their weights.

    With models from folds, each episode gets the one that has not seen it.
    """
    starts = rows.log.starts
    if model.fold_models is None:
        values = rows.phi @ model.theta
        errors = rows.by_row(rows.transitions.td_errors(values))
        return EpisodeSteps(rows, by_step, errors).correcting(values[starts])
    assert model.policy is not None
    by_fold = rows.phi @ model.fold_models + _own_levels(rows, model)
    values = by_fold[np.arange(rows.log.rows), (rows.ratios.folds + 1) % FOLDS]
    products = rows.ratios.products(model.policy, rows.log)
    corrections = products * rows.by_row(rows.transitions.td_errors(values))
    steps = EpisodeSteps(rows, by_step, corrections)
    return steps.normalised_by(products).correcting(values[starts])


def _own_levels(rows: Rows, model: ValueModel) -> Floats:
    """Return the site's own level in each fold's model, if it has its own propensities."""
    assert model.fold_models is not None
    assert model.policy is not None
    levels = np.zeros(FOLDS)
    transitions = rows.transitions
    for fold in range(FOLDS if len(rows.ratios.own) else 0):
        weights = rows.ratios.weights(model.policy, fold)[transitions.state]
        errors = transitions.td_errors(rows.phi @ model.fold_models[:, fold])
        levels[fold] = weights @ errors / (weights @ (1 - transitions.discount) + LEVEL_RIDGE)
    return levels


# By kind of check: given the rows, the policy's model and `by_step`, the rewards to average.
OUTCOMES: dict[str, Callable[[Rows, ValueModel, bool], EpisodeSteps]] = {
    IMPORTANCE_SAMPLING: _importance_sampling,
    DOUBLY_ROBUST: _doubly_robust,
}


def returns_of(
    kind: str, rows: Rows, model: ValueModel, by_step: bool, stays_here: bool = False
) -> Returns:
    """Return what a statistic averages. Sums that stay at the site can be cut finer."""
    if kind == MEAN_RETURN:
        return observed_returns(rows, by_step, stays_here)
    return rows.once((kind, model, by_step), lambda: OUTCOMES[kind](rows, model, by_step))
