"""The last exchange: the sums for standard errors and calibration, and each site's own results."""

import math
from dataclasses import dataclass

from hftd.fitting.calibration import CalibrationSums, Edges, bin_edges
from hftd.fitting.holdout import HeldOutErrors
from hftd.fitting.personalization import SharedModel, chosen_shrinkage, own_system
from hftd.fitting.pooling import Pooled
from hftd.fitting.scores import Influence, Scores, SiteScores
from hftd.fitting.setup import PerFeature, Setup
from hftd.fitting.site import Site
from hftd.protocol.fields import Count, NonNegative
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.protocol.sites import Sites, Total
from hftd.types import Floats


@dataclass(frozen=True)
class EvaluationSums(Part):
    scores: Scores
    start_influence: Influence
    calibration: CalibrationSums


@dataclass(frozen=True)
class Evaluate(Query[EvaluationSums]):
    """`start_value` is the mean over all `episodes`. The calibration is that of `calibrated`."""

    theta: PerFeature
    start_value: float
    episodes: Count
    calibrated: PerFeature
    edges: Edges

    def answer(self, site: Site) -> EvaluationSums:
        scores = SiteScores(site, self.theta)
        return EvaluationSums(
            scores=scores.scores(),
            start_influence=scores.start_influence(self.start_value, self.episodes),
            calibration=CalibrationSums.of(site, self.calibrated, self.edges),
        )


@dataclass(frozen=True)
class SiteFindings:
    """What is shown of one site. Without a `shrinkage`, its personalised model is the shared."""

    start_influence: Influence
    personalized: PerFeature | None = None
    shrinkage: NonNegative | None = None
    held_out: HeldOutErrors | None = None


@dataclass(frozen=True)
class Profile(Query[SiteFindings]):
    """A site's own results.

    Attributes:
        shared: The model to personalise, if that is wanted.
        training: With a holdout, the model of the training episodes.
        constant: With a holdout, their mean return.
    """

    theta: PerFeature
    shared: SharedModel | None
    training: SharedModel | None
    constant: float

    def answer(self, site: Site) -> SiteFindings:
        scores = SiteScores(site, self.theta)
        episodes = site.log.episodes
        start_value = float(scores.values[site.log.starts].sum()) / max(1, episodes)
        start_influence = scores.start_influence(start_value, episodes)
        if self.shared is None:
            return SiteFindings(start_influence)
        own = own_system(site, ~site.held_rows)
        shrinkage = chosen_shrinkage(site, own, self.training or self.shared)
        held_out = None
        if self.training:
            held_out = HeldOutErrors.of(site, own, self.training, shrinkage, self.constant)
            own = own_system(site)
        personalized = self.shared.personalized(own, shrinkage)
        finite_shrinkage = shrinkage if shrinkage < math.inf else None
        return SiteFindings(start_influence, personalized, finite_shrinkage, held_out)


def evaluate(
    sites: Sites, pooled: Pooled, theta: Floats
) -> tuple[Total[EvaluationSums], dict[str, SiteFindings]]:
    holdout = pooled.holdout
    training = SharedModel.of(holdout.system.solution, holdout.system) if holdout else None
    summed = Evaluate(
        theta=theta,
        start_value=float(pooled.mean_start @ theta),
        episodes=pooled.description.episodes,
        calibrated=training.theta if training else theta,
        edges=bin_edges(pooled, theta),
    )
    personalizes = holdout is not None or pooled.options.personalize
    shown = Profile(
        theta=theta,
        shared=SharedModel.of(theta, pooled.system) if personalizes else None,
        training=training,
        constant=holdout.mean_return if holdout else 0.0,
    )
    sites.announce(Setup(pooled.options, pooled.design))
    return sites.total_and_each(summed, shown)
