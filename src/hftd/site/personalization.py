"""A site's personalised model, and how it and the other models do on the site's held-out rows.

The personalised model is θ + (Aᵢ + ρ + κD̄)⁻¹(bᵢ − Aᵢθ). Here θ is the shared model, Aᵢ and bᵢ are
the site's sums, and D̄ holds the features' pooled mean squares. So the shrinkage κ holds each
coefficient at its shared value as κ rows of the pooled data would.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from hftd.logs.columns import Labels
from hftd.protocol.fields import Count, NonNegative, Shape
from hftd.protocol.parts import ByName, Part, Scattered
from hftd.protocol.query import Content, Query
from hftd.site.problem import Accuracy, Subset, TDProblem
from hftd.site.rows import Rows
from hftd.site.setup import PerFeature, PerOwnFeature
from hftd.site.site import Site
from hftd.site.systems import own_system
from hftd.site.systems.system import OwnSystem
from hftd.types import Bools, Floats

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
        return _site_model(site, self.shared)


@dataclass(frozen=True)
class Holdout(Query[HeldOutSums]):
    """Asks for those errors as sums, which a site gives even if it keeps its own to itself."""

    shared: SharedFit

    def answer(self, site: Site) -> HeldOutSums:
        held_out = _site_model(site, self.shared).held_out
        assert held_out is not None
        return held_out.sums


def _site_model(site: Site, shared: SharedFit) -> SiteModel:
    def compute() -> SiteModel:
        shrinkage = _chosen_shrinkage(site, shared)
        held_out = _held_out_errors(site, shared, shrinkage)
        if shrinkage == math.inf:
            return SiteModel(None, None, held_out)
        correction = _correction(_system(site, shared, "all"), shared, shared.theta, shrinkage)
        return SiteModel(Scattered.of(correction), shrinkage, held_out)

    return site.once(SiteModel, compute)


def _system(site: Site, shared: SharedFit, episodes: Subset) -> OwnSystem:
    return own_system(site, replace(shared.problem, episodes=episodes))


def _correction(system: OwnSystem, shared: SharedFit, theta: Floats, shrinkage: float) -> Floats:
    if shrinkage == math.inf:
        return np.zeros(len(theta))
    columns = system.corrections(theta, np.array([shrinkage]), shared.mean_squares, Accuracy.MODEL)
    # If the solve fails, the site keeps the shared model.
    return np.zeros(len(theta)) if columns is None else columns.to_array()[:, 0]


@dataclass(frozen=True)
class _Gains(Part):
    """Some gains, a column for each, as far as their totals and standard errors need them.

    Attributes:
        powers: Σ 1, Σ g and Σ g² over the episodes' gains g.
        named: Or else the gains of each cluster that a column names.
    """

    powers: Floats
    named: ByName

    @classmethod
    def of(cls, gains: Floats, rows: Rows, scored: Bools, clusters: Labels | None) -> "_Gains":
        """`gains` has a row for each of the rows that are `scored`."""
        codes = clusters.codes if clusters else rows.log.episode
        occurring, places = np.unique(codes[scored], return_inverse=True)
        columns = [np.bincount(places, each, len(occurring)) for each in gains.T]
        totals = np.column_stack(columns).astype(float)
        if clusters:
            names = [clusters.levels[code] for code in occurring]
            return cls(_powers(totals[:0]), ByName(names, totals))
        return cls(_powers(totals), ByName([], totals[:0]))

    def totals_and_errors(self) -> tuple[Floats, Floats]:
        count, total, squares = self.powers + _powers(self.named.sums)
        if count[0] < 2:
            return total, np.zeros(len(total))
        return total, np.sqrt(np.maximum(0.0, count * squares - total**2) / (count - 1))


def _powers(totals: Floats) -> Floats:
    return np.array([(totals**power).sum(axis=0) for power in range(3)], float)


def _chosen_shrinkage(site: Site, shared: SharedFit) -> float:
    """Return the κ that does best on the episodes set aside.

    It is infinite unless it beats the shared model there by a standard error.
    """
    if site.total(lambda rows: int(rows.episodes_in("training").sum())) < FEWEST_EPISODES:
        return math.inf
    theta = shared.theta if shared.training is None else shared.training
    tuning = _system(site, shared, "tuning")
    corrections = tuning.corrections(theta, SHRINKAGES, shared.mean_squares, Accuracy.COMPARISON)
    if corrections is None:
        return math.inf
    gains, errors = site.total(partial(_gains_aside, theta, corrections)).totals_and_errors()
    best = int(gains.argmax())
    return float(SHRINKAGES[best]) if gains[best] > errors[best] else math.inf


def _gains_aside(theta: Floats, corrections: Scattered, rows: Rows) -> _Gains:
    values = rows.phi @ theta
    returns = rows.completed_returns(values)
    scored = rows.is_set_aside & ~np.isnan(returns)
    errors = (returns - values)[scored, None]
    gains = np.square(errors) - np.square(errors - (rows.phi @ corrections.to_array())[scored])
    return _Gains.of(gains, rows, scored, None)


@dataclass(frozen=True)
class _Scored(Part):
    sums: HeldOutSums
    sharing: _Gains


def _held_out_errors(site: Site, shared: SharedFit, shrinkage: float) -> HeldOutErrors | None:
    """Score the models of the training episodes on the held-out returns, if there is a holdout."""
    if shared.training is None:
        return None
    training = _system(site, shared, "training")
    own = training.solution()
    if own is not None and _is_wild(site, own, shared.training):
        own = None
    personalized = shared.training + _correction(training, shared, shared.training, shrinkage)
    models = [shared.training, shared.training if own is None else own, personalized]
    scored = site.total(partial(_scored, models, shared.constant))
    sums = replace(scored.sums, without_own_model=int(scored.sums.rows > 0 and own is None))
    (gain,), (standard_error,) = scored.sharing.totals_and_errors()
    return HeldOutErrors(sums, float(gain / standard_error) if standard_error else 0.0)


def _scored(models: list[Floats], constant: float, rows: Rows) -> _Scored:
    """The `models` are the first three of `HELD_OUT_MODELS`."""
    values = [rows.phi @ theta for theta in models]
    # The mean of the shared and the own model favours neither.
    returns = rows.completed_returns((values[0] + values[1]) / 2)
    scored = rows.is_held_out & ~np.isnan(returns)
    squares = [np.square(returns - predicted)[scored] for predicted in (*values, constant)]
    sums = HeldOutSums(
        rows=int(scored.sum()),
        squared_errors=np.sum(squares, axis=1),
        completed_episodes=int((~rows.episodes_in("training") & ~rows.log.complete).sum()),
        without_own_model=0,
    )
    gains = (squares[1] - squares[0])[:, None]
    return _Scored(sums, _Gains.of(gains, rows, scored, rows.log.clusters))


def _is_wild(site: Site, own: Floats, shared: Floats) -> bool:
    """A solver can take a nearly singular system for solved, since its gap is relative."""

    def largest(rows: Rows) -> list[list[float]]:
        values = (rows.phi @ own, rows.phi @ shared, rows.log.reward)
        return [[abs(each).max(initial=0) for each in values]]

    of_own, *others = np.max(site.total(largest), axis=0)
    return not of_own <= WILD_VALUES * max(others)
