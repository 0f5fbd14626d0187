"""All figures of a candidate with their standard errors, from the sums of its exchanges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.fitting import small_samples
from hftd.fitting.comparisons import SetEstimates
from hftd.fitting.episode_sets import SetSums
from hftd.fitting.estimands import EVERYONE, Sandwich, SetKey, group_key, is_site, site_key
from hftd.fitting.estimates import site_estimates
from hftd.fitting.handout import CandidateErrors
from hftd.fitting.off_policy.checks import (
    ALL_EPISODES,
    CHECKS,
    DIFFERENCE,
    CandidateChecks,
    group_name,
)
from hftd.fitting.off_policy.influences import CandidateInfluences, Figures, SiteContrasts
from hftd.fitting.off_policy.solving import Sensitivity, Trained
from hftd.fitting.off_policy.weighing import Support
from hftd.fitting.pooling import Pooled
from hftd.fitting.solution import Solution
from hftd.fitting.wide.sandwich import WideSandwich
from hftd.fitting.wide.solving import all_mean_starts
from hftd.protocol.parts import Scattered
from hftd.types import Bools, Floats

# Relative to the values' size, a smaller difference is the rounding of two solves.
ROUNDING = 1e-9

# By check. `start_value` is the figure from TD, `mean_return` the check's, and `excess` their gap.
Checked = dict[str, SetEstimates]


def sets_across_sites(pooled: Pooled) -> dict[str, tuple[SetKey, SetSums]]:
    """Under the names that sites give them."""
    groups = {
        group_name(column, level): (group_key(column, level), sums)
        for column, levels in pooled.groups.items()
        for level, sums in levels.items()
    }
    return {ALL_EPISODES: (EVERYONE, pooled.everyone), **groups}


def sums_by_check(
    pooled: Pooled, checks: CandidateChecks
) -> dict[str, tuple[SetKey, dict[str, SetSums]]]:
    """For each of the `sets_across_sites`."""
    return {
        name: (key, {check: replace(sums, by_step=checks.sets[name][check]) for check in CHECKS})
        for name, (key, sums) in sets_across_sites(pooled).items()
        if name in checks.sets
    }


def figures(pooled: Pooled, checks: CandidateChecks, theta: Floats, logged: Floats) -> Figures:
    """What sites must know to tell how their episodes move the candidate's figures."""
    models = dict.fromkeys(CHECKS, theta) | {DIFFERENCE: theta - logged}
    return {
        name: {check: own.figures(models[check]) for check, own in sums.items()}
        for name, (_, sums) in sums_by_check(pooled, checks).items()
    }


@dataclass(frozen=True)
class Evidence:
    """All that the exchanges have given for one candidate.

    Attributes:
        unseen: The features whose rows never show an action that the candidate takes.
        bias: For each set that has a solve, how much more overfitting moves its value than the
            logged policy's.
        hidden_variance: What the difference's variance lacks, if it treats estimated propensities
            as known. They take the chance in the choice of actions out of the candidate's value,
            but leave it in the logged policy's.
    """

    name: str
    support: Support
    unseen: Bools
    trained: Trained
    checks: CandidateChecks
    sensitivity: Sensitivity
    influences: CandidateInfluences
    bias: Floats
    hidden_variance: float


@dataclass(frozen=True)
class CandidateEstimates:
    """What the coordinator knows of a candidate in the end.

    Attributes:
        sandwich: That of its model.
        sets: All episodes, each group and each site.
        degrees: The degrees of freedom of its value and its difference.
        lopsided: Whether a few episodes decide either.
        errors: What else the row of a site takes.
    """

    evidence: Evidence
    sandwich: Sandwich
    sets: dict[SetKey, Checked]
    degrees: float
    lopsided: bool
    errors: CandidateErrors

    @classmethod
    def of(
        cls,
        pooled: Pooled,
        logged: Solution,
        logged_sensitivity: Sensitivity,
        evidence: Evidence,
        at_sites: Mapping[str, SiteContrasts],
    ) -> "CandidateEstimates":
        influences = evidence.influences
        theta = evidence.trained.candidate.theta
        solved = evidence.sensitivity.solved
        of_value = WideSandwich(
            solved, theta, pooled.weight, influences.value_scores, evidence.bias
        )
        of_difference = WideSandwich(
            solved.minus(logged_sensitivity.solved),
            theta - logged.theta,
            pooled.weight,
            influences.difference_scores,
            evidence.bias,
        )
        sandwiches = dict.fromkeys(CHECKS, of_value) | {DIFFERENCE: of_difference}
        sets = _across_sites(pooled, evidence, sandwiches)
        sets |= _at_sites(pooled, evidence.name, at_sites, sandwiches)
        hidden_root = _hidden_root(evidence.hidden_variance, pooled, logged_sensitivity)
        if evidence.hidden_variance:
            for key, mean_start in all_mean_starts(pooled).items():
                if key in sets:
                    sets[key][DIFFERENCE] = widened(sets[key][DIFFERENCE], mean_start, hidden_root)

        rounding = ROUNDING * logged.value_norm
        episodes = pooled.description.episodes
        both = (influences.on_value, influences.on_difference)
        powers = [own for own in both if own.squares > rounding**2]
        clusters = of_value.effective_clusters
        degrees = [small_samples.degrees_of_freedom(clusters, own, episodes) for own in powers]
        return cls(
            evidence=evidence,
            sandwich=of_value,
            sets=sets,
            degrees=min(degrees, default=max(1.0, clusters - 1)),
            lopsided=any(small_samples.is_lopsided(own, episodes) for own in powers),
            errors=CandidateErrors(of_difference.covariance_root, hidden_root, rounding),
        )

    @property
    def everyone(self) -> Checked:
        return self.sets[EVERYONE]

    @property
    def rounding(self) -> float:
        return self.errors.rounding

    @property
    def without_sites(self) -> "CandidateEstimates":
        return replace(self, sets={key: own for key, own in self.sets.items() if not is_site(key)})


def _hidden_root(variance: float, pooled: Pooled, logged: Sensitivity) -> Floats:
    """It scales that of all episodes for each set as the variance of its logged value is."""
    replicates = logged.solved.replicates
    noise = np.square(pooled.everyone.mean_start @ replicates).sum()
    if not (variance and noise):
        return np.zeros((len(replicates), 0))
    return replicates * math.sqrt(variance / noise)


def widened(estimates: SetEstimates, mean_start: Scattered, hidden_root: Floats) -> SetEstimates:
    """A set's difference, with the variance that estimated propensities hide."""
    variance = float(np.square(mean_start @ hidden_root).sum())

    def wider(error: float | None) -> float | None:
        return None if error is None else math.sqrt(error**2 + variance)

    return replace(
        estimates,
        start_value_se=wider(estimates.start_value_se),
        mean_return_se=wider(estimates.mean_return_se),
    )


def _across_sites(
    pooled: Pooled, evidence: Evidence, sandwiches: Mapping[str, Sandwich]
) -> dict[SetKey, Checked]:
    sets = {}
    for name, (key, sums) in sums_by_check(pooled, evidence.checks).items():
        influences = evidence.influences.sets.get(name, {})
        sets[key] = {
            check: SetEstimates.of_sums(key, own, influences.get(check), sandwiches[check])
            for check, own in sums.items()
        }
    return sets


def _at_sites(
    pooled: Pooled,
    candidate: str,
    at_sites: Mapping[str, SiteContrasts],
    sandwiches: Mapping[str, Sandwich],
) -> dict[SetKey, Checked]:
    sets: dict[SetKey, Checked] = {}
    for check, sandwich in sandwiches.items():
        findings = {name: own.candidates[candidate][check] for name, own in at_sites.items()}
        for name, own in site_estimates(pooled, findings, sandwich).items():
            sets.setdefault(site_key(name), {})[check] = own
    return sets
