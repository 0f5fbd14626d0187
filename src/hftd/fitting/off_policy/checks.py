"""The checks on a candidate's value. Each is a mean return, and so allows for censoring alike.

Importance sampling weighs the episodes by their products of ratios. The doubly robust estimate
gives each episode V(s₀), and then the rewards ρ₀…ρₜδₜ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.episode_sets import group_members
from hftd.fitting.mean_return import EpisodeSteps, StepSums
from hftd.fitting.off_policy.ratios import FOLDS, Weighting
from hftd.fitting.scores import SiteScores
from hftd.fitting.setup import PerFeature
from hftd.fitting.site import Site
from hftd.fitting.wide.resampling import Replicates, replicates
from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.types import Floats, Ints

TD = "td"
DOUBLY_ROBUST = "doubly_robust"
IMPORTANCE_SAMPLING = "importance_sampling"
# The doubly robust estimate of the difference from the logged policy.
DIFFERENCE = "difference"
CHECKS = (DOUBLY_ROBUST, IMPORTANCE_SAMPLING, DIFFERENCE)
ALL_EPISODES = "all"


def group_name(column: str, level: str) -> str:
    return f"{column}={level}"


def pooled_sets(site: Site) -> Iterator[tuple[str, Ints]]:
    """The site's members of each set of episodes that spans the sites, under the set's name."""
    yield ALL_EPISODES, np.arange(site.log.episodes)
    for column in site.log.groups:
        for level, members in group_members(site, column):
            yield group_name(column, level), members


@dataclass(frozen=True)
class Candidate:
    """Its model from all episodes, and a column with that from each fold."""

    position: Count
    theta: PerFeature
    fold_models: Annotated[Floats, Shape("features", FOLDS)]

    def scores(self, site: Site, basis: Floats | None = None) -> SiteScores:
        return SiteScores(site, self.theta, site.ratios.weights(Weighting(self.position)), basis)

    def steps(self, logged: SiteScores, by_step: bool) -> dict[str, EpisodeSteps]:
        """By check."""
        site = logged.site
        products = site.ratios.products(self.position, site.log)
        other_fold = (site.ratios.folds + 1) % FOLDS
        values = (site.phi @ self.fold_models)[np.arange(site.log.rows), other_fold]
        corrections = products * site.by_row(site.transitions.td_errors(values))
        logged_corrections = site.by_row(site.transitions.td_errors(logged.values))
        starts = site.log.starts
        of_value = EpisodeSteps(site, by_step, corrections)
        of_difference = EpisodeSteps(site, by_step, corrections - logged_corrections)
        return {
            DOUBLY_ROBUST: of_value.correcting(values[starts]),
            IMPORTANCE_SAMPLING: EpisodeSteps(site, by_step).weighted(products),
            DIFFERENCE: of_difference.correcting(values[starts] - logged.values[starts]),
        }


@dataclass(frozen=True)
class CandidateChecks(Part):
    """`sets` is by set of episodes, and then by check."""

    sets: dict[str, dict[str, StepSums]]
    replicates: Replicates


@dataclass(frozen=True)
class CheckSums(Part):
    """A wide fit has had the `logged_replicates` before."""

    candidates: dict[str, CandidateChecks]
    logged_replicates: Replicates | None


@dataclass(frozen=True)
class Check(Query[CheckSums]):
    """The sums behind the checks, and scores with the same random signs under every policy."""

    logged: PerFeature
    candidates: dict[str, Candidate]
    by_step: bool

    def answer(self, site: Site) -> CheckSums:
        logged = SiteScores(site, self.logged)
        candidates = {name: self._checks(own, logged) for name, own in self.candidates.items()}
        return CheckSums(candidates, None if site.is_wide else replicates(logged))

    def fault_in(self, part: CheckSums) -> str | None:
        sets = [checks for own in part.candidates.values() for checks in own.sets.values()]
        has_checks = all(checks.keys() == set(CHECKS) for checks in sets)
        is_complete = has_checks and part.candidates.keys() == self.candidates.keys()
        return None if is_complete else "it lacks the sums of a check"

    def _checks(self, candidate: Candidate, logged: SiteScores) -> CandidateChecks:
        site = logged.site
        steps = candidate.steps(logged, self.by_step)
        sets = {
            name: {check: own.sums(members, site.smallest_cell) for check, own in steps.items()}
            for name, members in pooled_sets(site)
        }
        return CandidateChecks(sets, replicates(candidate.scores(site)))
