"""A site's personalised model, and how it and the other models do on the site's held-out rows.

The personalised model is θ + (Aᵢ + ρ + κD̄)⁻¹(bᵢ − Aᵢθ). Here θ is the shared model, Aᵢ and bᵢ are
the site's sums, and D̄ holds the features' pooled mean squares. So the shrinkage κ holds each
coefficient at its shared value as κ rows of the pooled data would.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Count, NonNegative, Shape
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Content, Query
from hftd.site.problem import Accuracy, Subset, TDProblem
from hftd.site.rows import Rows
from hftd.site.setup import PerFeature, PerOwnFeature
from hftd.site.site import Site
from hftd.site.systems import system_of
from hftd.site.systems.system import SiteSystem
from hftd.types import Floats, Ints

SHRINKAGES = np.geomspace(10, 1e6, 6)
FEWEST_EPISODES = 10
WILD_VALUES = 1e6
HELD_OUT_MODELS = ("shared", "own", "personalized", "constant")


@dataclass(frozen=True)
class SharedFit:
    """What a site needs to know of the shared fit.

    Attributes:
        theta: The shared model.
        mean_squares: D̄.
        training: With a holdout, the shared model of the training episodes.
        constant: With a holdout, their mean return.
    """

    problem: TDProblem
    theta: PerFeature
    mean_squares: PerFeature
    training: PerFeature | None
    constant: float


@dataclass(frozen=True)
class HeldOutSums(Part):
    """Sums over held-out rows.

    Attributes:
        rows: Those that have a return, and are scored.
        squared_errors: Their sum for each of `HELD_OUT_MODELS`.
        completed_episodes: The held-out episodes whose returns are completed by a value.
        without_own_model: The sites that have such rows, but whose own rows determine no model.
    """

    rows: Count
    squared_errors: Annotated[Floats, Shape(len(HELD_OUT_MODELS))]
    completed_episodes: Count
    without_own_model: Count


@dataclass(frozen=True)
class HeldOutErrors:
    """One site's held-out sums, and how much sharing gains there.

    `sharing_gain` is its own model's squared errors less the shared one's, in standard errors.
    """

    sums: HeldOutSums
    sharing_gain: float


@dataclass(frozen=True)
class SiteModel:
    """What a site adds to the shared model, and its shrinkage. Both are None if it adds nothing."""

    correction: PerOwnFeature | None
    shrinkage: NonNegative | None
    held_out: HeldOutErrors | None


@dataclass(frozen=True)
class Personalize(Query[SiteModel]):
    """Asks for a site's personalised model, and for its own errors on the holdout."""

    content = Content.OWN_RESULTS

    shared: SharedFit

    def answer(self, site: Site) -> SiteModel:
        return _site_model(site.all_rows, self.shared)


@dataclass(frozen=True)
class Holdout(Query[HeldOutSums]):
    """Asks for those errors as sums, which a site gives even if it keeps its own to itself."""

    shared: SharedFit

    def answer(self, site: Site) -> HeldOutSums:
        held_out = _site_model(site.all_rows, self.shared).held_out
        assert held_out is not None
        return held_out.sums


def _site_model(rows: Rows, shared: SharedFit) -> SiteModel:
    def compute() -> SiteModel:
        shrinkage = _chosen_shrinkage(rows, shared)
        held_out = _held_out_errors(rows, shared, shrinkage)
        if shrinkage == math.inf:
            return SiteModel(None, None, held_out)
        correction = _correction(_system(rows, shared, "all"), shared, shared.theta, shrinkage)
        return SiteModel(Scattered.of(correction), shrinkage, held_out)

    return rows.once(SiteModel, compute)


def _system(rows: Rows, shared: SharedFit, episodes: Subset) -> SiteSystem:
    return system_of(rows, replace(shared.problem, episodes=episodes))


def _correction(system: SiteSystem, shared: SharedFit, theta: Floats, shrinkage: float) -> Floats:
    if shrinkage == math.inf:
        return np.zeros(len(theta))
    columns = system.corrections(theta, np.array([shrinkage]), shared.mean_squares, Accuracy.MODEL)
    # If the solve fails, the site keeps the shared model.
    return np.zeros(len(theta)) if columns is None else columns.to_array()[:, 0]


def _chosen_shrinkage(rows: Rows, shared: SharedFit) -> float:
    """Return the κ that does best on the episodes set aside.

    It is infinite unless it beats the shared model there by a standard error.
    """
    log = rows.log
    if rows.episodes_in("training").sum() < FEWEST_EPISODES:
        return math.inf
    theta = shared.theta if shared.training is None else shared.training
    tuning = _system(rows, shared, "tuning")
    corrections = tuning.corrections(theta, SHRINKAGES, shared.mean_squares, Accuracy.COMPARISON)
    if corrections is None:
        return math.inf
    values = rows.phi @ theta
    returns = rows.completed_returns(values)
    scored = rows.is_set_aside & ~np.isnan(returns)
    errors = (returns - values)[scored, None]
    gains = np.square(errors) - np.square(errors - (rows.phi @ corrections.to_array())[scored])
    best = int(gains.sum(axis=0).argmax())
    gain, standard_error = _clustered_total(gains[:, best], log.episode[scored])
    return float(SHRINKAGES[best]) if gain > standard_error else math.inf


def _held_out_errors(rows: Rows, shared: SharedFit, shrinkage: float) -> HeldOutErrors | None:
    """Score the models of the training episodes on the held-out returns, if there is a holdout."""
    if shared.training is None:
        return None
    log = rows.log
    training = _system(rows, shared, "training")
    shared_values = rows.phi @ shared.training
    own = _own_values(training, shared_values)
    local_values = shared_values if own is None else own
    correction = _correction(training, shared, shared.training, shrinkage)
    personalized_values = shared_values + rows.phi @ correction
    # The mean of the two models favours neither.
    returns = rows.completed_returns((shared_values + local_values) / 2)
    scored = rows.is_held_out & ~np.isnan(returns)
    predictions = (shared_values, local_values, personalized_values, shared.constant)
    squares = [np.square(returns - predicted)[scored] for predicted in predictions]
    gain, standard_error = _clustered_total(squares[1] - squares[0], log.cluster[scored])
    sums = HeldOutSums(
        rows=int(scored.sum()),
        squared_errors=np.sum(squares, axis=1),
        completed_episodes=int((~rows.episodes_in("training") & ~log.complete).sum()),
        without_own_model=int(scored.any() and own is None),
    )
    return HeldOutErrors(sums, gain / standard_error if standard_error else 0.0)


def _own_values(system: SiteSystem, shared_values: Floats) -> Floats | None:
    """Return the values under the model of the site's own rows, if they determine one."""
    theta = system.solution() if system.transitions else None
    if theta is None:
        return None
    values: Floats = system.rows.phi @ theta
    scale = max(abs(shared_values).max(), abs(system.rows.log.reward).max())
    # A solver can take a nearly singular system for solved, since its gap is relative.
    return values if abs(values).max() <= WILD_VALUES * scale else None


def _clustered_total(values: Floats, cluster: Ints) -> tuple[float, float]:
    """Return the sum of the rows' values, and its standard error over the clusters."""
    totals = np.bincount(np.unique(cluster, return_inverse=True)[1], values)
    standard_error = totals.std(ddof=1) * len(totals) ** 0.5 if len(totals) > 1 else 0.0
    return float(totals.sum()), float(standard_error)
