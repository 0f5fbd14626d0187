"""The last exchange for candidates: how the episodes move their values and their differences.

Scores are in each policy's own basis of A⁻ᵀg, with a g for each set of episodes. There, the score
of a difference is the difference of the scores, so its standard error knows of their covariance.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.episode_sets import SetFigures, SetInfluences
from hftd.fitting.evaluation import SiteFindings
from hftd.fitting.off_policy.checks import (
    ALL_EPISODES,
    CHECKS,
    DIFFERENCE,
    DOUBLY_ROBUST,
    Candidate,
    pooled_sets,
)
from hftd.fitting.off_policy.choice_errors import propensity_gap, with_choices
from hftd.fitting.off_policy.overfitting import overfitting_bias
from hftd.fitting.off_policy.propensities import PerFeatureAndAction
from hftd.fitting.scores import Powers, Scores, SiteScores
from hftd.fitting.setup import PerCoordinate, PerFeature
from hftd.fitting.site import Site
from hftd.fitting.wide.resampling import REPLICATES
from hftd.protocol.fields import Count, NonNegative, Shape
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Content, Query
from hftd.types import Floats

# By set of episodes, and then by check.
Figures = dict[str, dict[str, SetFigures]]
ErrorReplicates = Annotated[Floats, Shape("features", REPLICATES)]


@dataclass(frozen=True)
class CandidateInfluences(Part):
    """`on_value` and `on_difference` have the episodes' whole influences, over all sites.

    If propensities are estimated, the difference has its sums `with_choices`. `bias` is the
    value's, from overfitting.
    """

    value_scores: Scores
    difference_scores: Scores
    sets: dict[str, dict[str, SetInfluences]]
    on_value: Powers
    on_difference: Powers
    with_choices: PerFeatureAndAction | None
    bias: PerCoordinate


@dataclass(frozen=True)
class Influences(Part):
    """`with_choices` and `bias` are for the logged policy's value.

    `unlike_sites` counts those that act differently from the estimated propensities.
    """

    candidates: dict[str, CandidateInfluences]
    with_choices: PerFeatureAndAction | None
    bias: PerCoordinate
    unlike_sites: Count


@dataclass(frozen=True)
class Contrast(Query[Influences]):
    """`figures` and `replicates` are by candidate."""

    logged: PerFeature
    candidates: dict[str, Candidate]
    figures: dict[str, Figures]
    logged_replicates: ErrorReplicates
    replicates: dict[str, ErrorReplicates]
    by_step: bool

    def answer(self, site: Site) -> Influences:
        logged = SiteScores.at(site, self.logged)
        candidates = {name: self._influences(name, logged) for name in self.candidates}
        bias = overfitting_bias(logged, self.logged_replicates)
        return Influences(candidates, _with_choices(logged), bias, int(_gap(site) > 0))

    def fault_in(self, part: Influences) -> str | None:
        has_all = all(ALL_EPISODES in own.sets for own in part.candidates.values())
        sets = [checks for own in part.candidates.values() for checks in own.sets.values()]
        has_checks = all(checks.keys() == set(CHECKS) for checks in sets)
        is_complete = has_all and has_checks and part.candidates.keys() == self.candidates.keys()
        return None if is_complete else "it lacks the sums of a candidate"

    def _influences(self, name: str, logged: SiteScores) -> CandidateInfluences:
        site = logged.site
        figures = self.figures[name]
        steps = self.candidates[name].steps(logged, self.by_step)
        scores = _scores_by_check(name, self.candidates[name], logged)
        sets = {
            set_name: {
                check: SetInfluences.of(
                    scores[check], steps[check], members, own, site.smallest_cell
                )
                for check, own in figures[set_name].items()
            }
            for set_name, members in pooled_sets(site)
            if set_name in figures
        }
        value = figures[ALL_EPISODES][DOUBLY_ROBUST]
        logged_value = value.start_value - figures[ALL_EPISODES][DIFFERENCE].start_value
        on_value = _whole_influences(scores[DOUBLY_ROBUST], value.start_value, value.episodes)
        on_logged_value = _whole_influences(logged, logged_value, value.episodes)
        return CandidateInfluences(
            value_scores=scores[DOUBLY_ROBUST].scores(),
            difference_scores=scores[DIFFERENCE].scores(),
            sets=sets,
            on_value=Powers.of(on_value),
            on_difference=Powers.of(on_value - on_logged_value),
            with_choices=_with_choices(scores[DOUBLY_ROBUST], less=logged),
            bias=overfitting_bias(scores[DOUBLY_ROBUST], self.replicates[name]),
        )


def _gap(site: Site) -> float:
    return site.once(propensity_gap, lambda: propensity_gap(site))


def _scores_by_check(name: str, candidate: Candidate, logged: SiteScores) -> dict[str, SiteScores]:
    """Those of the figure that each check is set against."""
    own = candidate.scores(logged.site, logged.site.setup.candidate_bases[name])
    return dict.fromkeys(CHECKS, own) | {DIFFERENCE: own.minus(logged)}


def _whole_influences(scores: SiteScores, start_value: float, episodes: int) -> Floats:
    everyone = np.arange(scores.site.log.episodes)
    direct = scores.on_start_value(everyone, start_value, episodes)
    return direct + scores.through_model(_of_all_episodes(scores))


def _with_choices(scores: SiteScores, less: SiteScores | None = None) -> Scattered | None:
    """For a value, or for its difference from another. Known propensities need none."""
    coefficients = scores.site.setup.agreed_actions.coefficients
    if coefficients is None:
        return None
    influences = scores.by_transition(_of_all_episodes(scores))
    if less is not None:
        influences -= less.by_transition(_of_all_episodes(less))
    return with_choices(scores.site, coefficients, influences)


def _of_all_episodes(scores: SiteScores) -> Floats:
    """The sensitivity of their start value, which is the first of the basis."""
    return np.asarray(np.eye(len(scores.total))[0])


@dataclass(frozen=True)
class SiteContrasts:
    """What is shown of one site. `candidates` is by name, and then by check."""

    candidates: dict[str, dict[str, SiteFindings]]
    propensity_gap: NonNegative


@dataclass(frozen=True)
class OwnContrast(Query[SiteContrasts]):
    """A site's own results."""

    content = Content.OWN_RESULTS

    logged: PerFeature
    candidates: dict[str, Candidate]

    def answer(self, site: Site) -> SiteContrasts:
        logged = SiteScores.at(site, self.logged)
        findings = {name: self._findings(name, logged) for name in self.candidates}
        return SiteContrasts(findings, _gap(site))

    def fault_in(self, part: SiteContrasts) -> str | None:
        has_checks = all(own.keys() == set(CHECKS) for own in part.candidates.values())
        is_complete = has_checks and part.candidates.keys() == self.candidates.keys()
        return None if is_complete else "it lacks the figures of a candidate"

    def _findings(self, name: str, logged: SiteScores) -> dict[str, SiteFindings]:
        candidate = self.candidates[name]
        steps = candidate.steps(logged, by_step=not logged.site.log.complete.all())
        scores = _scores_by_check(name, candidate, logged)
        return {check: SiteFindings.of(scores[check], steps[check]) for check in CHECKS}
