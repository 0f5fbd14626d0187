"""The last exchange: the sums for standard errors and calibration, and each site's own results."""

from dataclasses import dataclass, replace

import numpy as np

from hftd.fitting import bounds
from hftd.fitting.bounds import BoundCounts, PerCandidate
from hftd.fitting.calibration import Calibrating, CalibrationSums
from hftd.fitting.episode_sets import SetFigures, SetInfluences, SetSums, group_members
from hftd.fitting.holdout import HeldOutSums
from hftd.fitting.mean_return import EpisodeSteps
from hftd.fitting.pooling import Pooled
from hftd.fitting.scores import Powers, Scores, SiteScores
from hftd.fitting.setup import PerCoordinate, PerFeature
from hftd.fitting.sharing import NarrowSharing, OwnResults
from hftd.fitting.site import Site
from hftd.fitting.solution import Solution
from hftd.fitting.wide.sharing import WideSharing
from hftd.protocol.parts import Part
from hftd.protocol.query import Content, Query

# A value counts as out of range if it is beyond it by this share of a typical value.
RANGE_MARGIN = 0.01


@dataclass(frozen=True)
class SiteFindings:
    """What is shown of one site."""

    mean_return: float | None
    influences: SetInfluences
    own: OwnResults | None = None

    @classmethod
    def of(cls, scores: SiteScores, steps: EpisodeSteps) -> "SiteFindings":
        """The site's sums by step stay here, so no step is withheld from them."""
        everyone = np.arange(scores.site.log.episodes)
        sums = SetSums.of(scores.site, steps, everyone, fewest=1)
        figures = sums.figures(scores.theta)
        influences = SetInfluences.of(scores, steps, everyone, figures, fewest=1)
        return cls(sums.by_step.mean_return, influences)


@dataclass(frozen=True)
class Profile(Query[SiteFindings]):
    """A site's own results. With one of the two kinds of sharing, its own models too."""

    content = Content.OWN_RESULTS

    theta: PerFeature
    narrow: NarrowSharing | None
    wide: WideSharing | None

    @classmethod
    def of(cls, solution: Solution) -> "Profile":
        sharing = solution.sharing
        return cls(
            theta=solution.theta,
            narrow=sharing if isinstance(sharing, NarrowSharing) else None,
            wide=sharing if isinstance(sharing, WideSharing) else None,
        )

    def answer(self, site: Site) -> SiteFindings:
        steps = EpisodeSteps(site, by_step=not site.log.complete.all())
        findings = SiteFindings.of(SiteScores.at(site, self.theta), steps)
        return replace(findings, own=self.own_results(site))

    def own_results(self, site: Site) -> OwnResults | None:
        sharing = self.narrow or self.wide
        return site.once(OwnResults, lambda: sharing.results_at(site)) if sharing else None


@dataclass(frozen=True)
class EvaluationSums(Part):
    """`groups` is by column and level. `on_start_value` has the episodes' whole influences."""

    scores: Scores
    everyone: SetInfluences
    groups: dict[str, dict[str, SetInfluences]]
    on_start_value: Powers
    calibration: CalibrationSums
    bounds: BoundCounts
    held_out: HeldOutSums | None


@dataclass(frozen=True)
class Evaluate(Query[EvaluationSums]):
    """How the site's episodes move the pooled figures.

    Attributes:
        by_step: Whether the mean returns rest on sums by step.
        start_sensitivity: How the start value changes with the sum of the scores.
        bounds: The candidates for the range of returns.
        margin: How far beyond a bound a value must be, to count.
        holdout: Has the models for the held-out errors, if those are to be summed under masks.
    """

    theta: PerFeature
    by_step: bool
    everyone: SetFigures
    groups: dict[str, dict[str, SetFigures]]
    start_sensitivity: PerCoordinate
    calibrating: Calibrating
    bounds: PerCandidate
    margin: float
    holdout: Profile | None = None

    def answer(self, site: Site) -> EvaluationSums:
        scores = SiteScores.at(site, self.theta)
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
        own = self.holdout and self.holdout.own_results(site)
        return EvaluationSums(
            scores=scores.scores(),
            everyone=SetInfluences.of(scores, steps, everyone, self.everyone, fewest),
            groups=groups,
            on_start_value=Powers.of(direct + scores.through_model(self.start_sensitivity)),
            calibration=CalibrationSums.of(site, self.calibrating),
            bounds=BoundCounts.of(site, self.theta, self.bounds, self.margin),
            held_out=own.held_out.sums if own and own.held_out else None,
        )

    @classmethod
    def of(cls, pooled: Pooled, solution: Solution) -> "Evaluate":
        theta = solution.theta
        return cls(
            theta=theta,
            by_step=pooled.description.needs_sums_by_step,
            everyone=pooled.everyone.figures(theta),
            groups={
                column: {level: sums.figures(theta) for level, sums in levels.items()}
                for column, levels in pooled.groups.items()
            },
            start_sensitivity=solution.start_sensitivity,
            calibrating=Calibrating.of(pooled, solution),
            bounds=bounds.candidates(pooled.proposed_bounds),
            margin=RANGE_MARGIN * solution.value_norm,
        )
