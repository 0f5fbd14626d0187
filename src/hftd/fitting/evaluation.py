"""The last exchange: the sums for standard errors and calibration, and each site's own results."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd.fitting import bounds
from hftd.fitting.bounds import BoundCounts, PerCandidate
from hftd.fitting.calibration import Calibrating, CalibrationSums
from hftd.fitting.episode_sets import SetFigures, SetInfluences, SetSums, group_members
from hftd.fitting.holdout import HeldOutErrors
from hftd.fitting.mean_return import EpisodeSteps
from hftd.fitting.personalization import SharedModel, chosen_shrinkage, own_system
from hftd.fitting.pooling import Pooled
from hftd.fitting.scores import Powers, Scores, SiteScores
from hftd.fitting.setup import PerFeature
from hftd.fitting.site import Site
from hftd.protocol.fields import NonNegative
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.protocol.sites import Sites, Total
from hftd.types import Floats

# A value counts as out of range if it is beyond it by this share of a typical value.
RANGE_MARGIN = 0.01


@dataclass(frozen=True)
class EvaluationSums(Part):
    """`groups` is by column and level. `on_start_value` has the episodes' whole influences."""

    scores: Scores
    everyone: SetInfluences
    groups: dict[str, dict[str, SetInfluences]]
    on_start_value: Powers
    calibration: CalibrationSums
    bounds: BoundCounts


@dataclass(frozen=True)
class Evaluate(Query[EvaluationSums]):
    """How the site's episodes move the pooled figures.

    Attributes:
        by_step: Whether the mean returns rest on sums by step.
        start_sensitivity: How the start value changes with the sum of the scores.
        bounds: The candidates for the range of returns.
        margin: How far beyond a bound a value must be, to count.
    """

    theta: PerFeature
    by_step: bool
    everyone: SetFigures
    groups: dict[str, dict[str, SetFigures]]
    start_sensitivity: PerFeature
    calibrating: Calibrating
    bounds: PerCandidate
    margin: float

    def answer(self, site: Site) -> EvaluationSums:
        scores = SiteScores(site, self.theta)
        steps = EpisodeSteps(site, self.by_step)
        everyone = np.arange(site.log.episodes)
        fewest = site.smallest_cell
        groups = {
            column: {
                level: SetInfluences.of(scores, steps, members, levels[level], fewest)
                for level, members in group_members(site, column)
                if level in levels
            }
            for column, levels in self.groups.items()
        }
        direct = scores.on_start_value(everyone, self.everyone.start_value, self.everyone.episodes)
        return EvaluationSums(
            scores=scores.scores(),
            everyone=SetInfluences.of(scores, steps, everyone, self.everyone, fewest),
            groups=groups,
            on_start_value=Powers.of(direct + scores.through_model(self.start_sensitivity)),
            calibration=CalibrationSums.of(site, self.calibrating),
            bounds=BoundCounts.of(site, self.theta, self.bounds, self.margin),
        )

    @classmethod
    def of(cls, pooled: Pooled, theta: Floats) -> "Evaluate":
        sensitivity = pooled.system.solve_transposed(pooled.everyone.mean_start) / pooled.weight
        return cls(
            theta=theta,
            by_step=pooled.description.needs_sums_by_step,
            everyone=pooled.everyone.figures(theta),
            groups={
                column: {level: sums.figures(theta) for level, sums in levels.items()}
                for column, levels in pooled.groups.items()
            },
            start_sensitivity=sensitivity,
            calibrating=Calibrating.of(pooled, theta),
            bounds=bounds.candidates(pooled.proposed_bounds),
            margin=RANGE_MARGIN * pooled.system.value_norm(theta),
        )


@dataclass(frozen=True)
class SiteFindings:
    """What is shown of one site. Without a `shrinkage`, its personalised model is the shared."""

    mean_return: float | None
    influences: SetInfluences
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
        completes: Whether censored episodes are scored too, with a value for what is not seen.
    """

    theta: PerFeature
    shared: SharedModel | None
    training: SharedModel | None
    constant: float
    completes: bool

    def answer(self, site: Site) -> SiteFindings:
        findings = self._own_figures(site)
        if self.shared is None:
            return findings
        own = own_system(site, ~site.held_rows)
        shrinkage = chosen_shrinkage(site, own, self.training or self.shared, self.completes)
        if self.training:
            held_out = HeldOutErrors.of(
                site, own, self.training, shrinkage, self.constant, self.completes
            )
            findings = replace(findings, held_out=held_out)
            own = own_system(site)
        return replace(
            findings,
            personalized=self.shared.personalized(own, shrinkage),
            shrinkage=shrinkage if shrinkage < math.inf else None,
        )

    def _own_figures(self, site: Site) -> SiteFindings:
        """The site's sums by step stay here, so no step is withheld from them."""
        steps = EpisodeSteps(site, by_step=not site.log.complete.all())
        everyone = np.arange(site.log.episodes)
        sums = SetSums.of(site, steps, everyone, fewest=1)
        scores = SiteScores(site, self.theta)
        influences = SetInfluences.of(scores, steps, everyone, sums.figures(self.theta), fewest=1)
        return SiteFindings(sums.by_step.mean_return, influences)


def evaluate(
    sites: Sites, pooled: Pooled, summed: Evaluate
) -> tuple[Total[EvaluationSums], dict[str, SiteFindings]]:
    holdout = pooled.holdout
    personalizes = holdout is not None or pooled.options.personalize
    shown = Profile(
        theta=summed.theta,
        shared=SharedModel.of(summed.theta, pooled.system) if personalizes else None,
        training=SharedModel.of(holdout.system.solution, holdout.system) if holdout else None,
        constant=holdout.mean_return if holdout else 0.0,
        completes=pooled.completes_returns,
    )
    sites.announce(pooled.setup)
    return sites.total_and_each(summed, shown)
