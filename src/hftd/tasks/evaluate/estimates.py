"""The last exchange for some candidates, and the figures that follow from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hftd.inference.candidates import CandidateModel, PolicyModels, ResampledModel
from hftd.inference.comparisons import ObservedAndExpected, SetFigures, Tails
from hftd.inference.errors import ErrorRequest, find_errors
from hftd.inference.estimate import EVERYONE, EpisodeSet, Estimate, SetKey, mean_return, start_value
from hftd.inference.fitted import any_site
from hftd.inference.pooling import Pooled
from hftd.inference.propensities import Propensities
from hftd.inference.sandwich import Sandwich
from hftd.logs.policies import LEARNED
from hftd.site.policies.aftereffects import without_overfitting
from hftd.site.policies.corrections import Corrections, ModelCorrections
from hftd.site.scores import ValueModel
from hftd.site.setup import model_key
from hftd.site.statistics import DOUBLY_ROBUST, IMPORTANCE_SAMPLING
from hftd.types import Floats

Item = TypeVar("Item")


class Checks(NamedTuple, Generic[Item]):
    """TD's figures for one set of episodes. Each is "expected" where a check is "observed".

    Attributes:
        doubly_robust: The candidate's value, against that check.
        importance_sampling: The same value, against the other check.
        difference: Its difference from the logged policy's, against the doubly robust one.
    """

    doubly_robust: Item
    importance_sampling: Item
    difference: Item


@dataclass(frozen=True)
class Contrast:
    """A candidate's model against the logged policy's.

    Estimated propensities take the chance in the choice of actions out of the candidate's value,
    but leave it in the logged policy's. A sandwich that treats them as known lacks that variance
    in the difference. `hidden_root` is a root of it, in the features.
    """

    candidate: ValueModel
    logged: ValueModel
    hidden_root: Floats | None = None

    def estimates(self, episodes: EpisodeSet) -> Checks[ObservedAndExpected]:
        policy = self.candidate.policy
        value = start_value(self.candidate, episodes)
        doubly_robust = mean_return(episodes, DOUBLY_ROBUST, policy)
        importance_sampling = mean_return(episodes, IMPORTANCE_SAMPLING, policy)
        hidden = Estimate(0.0)
        if self.hidden_root is not None:
            hidden = Estimate(0.0, noise={"choices": episodes.mean_start @ self.hidden_root})
        difference = value - start_value(self.logged, episodes) + hidden
        checked_difference = doubly_robust - mean_return(episodes, DOUBLY_ROBUST) + hidden
        return Checks(
            ObservedAndExpected(episodes, doubly_robust, value),
            ObservedAndExpected(episodes, importance_sampling, value),
            ObservedAndExpected(episodes, checked_difference, difference),
        )

    def figures(self, episodes: EpisodeSet, sandwich: Sandwich) -> Checks[SetFigures]:
        pairs = self.estimates(sandwich.with_site_means(episodes))
        return Checks(*(SetFigures.of(pair, sandwich) for pair in pairs))


@dataclass(frozen=True)
class CandidateEstimates:
    """What the coordinator knows of a candidate in the end.

    Attributes:
        aftereffects: The sums of the tests of whether the features hold the state.
        hidden_scale: The contrast's `hidden_root` is this multiple of the logged model's root.
        rounding: A difference below this is none.
        dependence: For rules that were learned on each other's folds, the share by which that may
            add to the variance of its difference.
    """

    pooled: Pooled
    propensities: Propensities
    fitted: CandidateModel
    logged: ResampledModel
    contrast: Contrast
    sandwich: Sandwich
    episode_sets: dict[SetKey, EpisodeSet]
    aftereffects: Floats
    hidden_scale: float
    rounding: float
    dependence: float = 0.0

    @property
    def without_sites(self) -> "CandidateEstimates":
        sets = {key: episodes for key, episodes in self.episode_sets.items() if not key.is_site}
        return replace(self, pooled=self.pooled.without_sites, episode_sets=sets)

    @property
    def is_learned(self) -> bool:
        return self.pooled.setup.policies.candidates[self.fitted.name] == LEARNED

    @cached_property
    def sets(self) -> dict[SetKey, Checks[SetFigures]]:
        """The figures of all episodes, of each group and of each site."""
        sets = self.episode_sets.items()
        return {key: self.contrast.figures(episodes, self.sandwich) for key, episodes in sets}

    @property
    def everyone(self) -> Checks[SetFigures]:
        return self.sets[EVERYONE]

    @property
    def effective_clusters(self) -> float:
        assert self.sandwich.meat is not None
        return self.sandwich.meat.effective_clusters

    @property
    def bias(self) -> float:
        """How much more overfitting and the ridge move its value than the logged policy's."""
        return float(self.sandwich.biases[self.fitted.model.policy][0])

    @cached_property
    def tails(self) -> Tails:
        """The tails of its value and of its difference, over all episodes."""
        overall = self.contrast.estimates(self.episode_sets[EVERYONE])
        both = map(
            self.sandwich.powers, [overall.doubly_robust.expected, overall.difference.expected]
        )
        varying = [powers for powers in both if powers.squares > self.rounding**2]
        return Tails.of(varying, self.effective_clusters, self.pooled.description.episodes)


def estimate_candidates(
    pooled: Pooled, models: PolicyModels, propensities: Propensities, rounding: float
) -> list[CandidateEstimates]:
    """Ask for the candidates' standard errors and tests."""
    logged = models.logged
    asked = [*(each for key, each in models.sets.items() if not key.is_site), any_site(pooled)]
    wanted = {}
    for candidate in models.candidates:
        contrast = Contrast(candidate.model, logged.model)
        pairs = [pair for episodes in asked for pair in contrast.estimates(episodes)]
        estimates = [estimate for pair in pairs for estimate in pair.estimates]
        wanted[model_key(candidate.model.policy)] = ErrorRequest([candidate, logged], estimates)

    all_models = [logged, *models.candidates]
    corrections = Corrections(
        models=[fitted.model for fitted in all_models],
        replicates=[fitted.sensitivity.replicates for fitted in all_models],
        sets=len(logged.sensitivity.sets),
        episodes=pooled.description.episodes,
    )
    sandwiches, answers = find_errors(pooled, wanted, corrections)

    sums = answers.total(Corrections)
    of_logged = sums[model_key(None)]
    found = []
    for candidate in models.candidates:
        key = model_key(candidate.model.policy)
        overfitting = sums[key].bias - of_logged.bias
        ridges = pooled.equations.ridges
        shrinkage = candidate.shrinkage(ridges) - logged.shrinkage(ridges)
        # Noise in the coefficients shows as shrinkage too, so the two must not cancel.
        bias = np.copysign(np.hypot(overfitting, shrinkage), overfitting + shrinkage)
        sandwich = replace(sandwiches[key], biases={candidate.model.policy: bias})
        variance = _hidden_variance(propensities, sums[key], of_logged)
        # Where it acts as was logged, no estimate of a propensity enters.
        variance *= candidate.support.departures / candidate.support.count
        scale = _scale_for(variance, models.sets[EVERYONE], sandwich.roots[None])
        contrast = Contrast(candidate.model, logged.model, scaled(sandwich.roots[None], scale))
        tests = sums[key].aftereffects
        assert tests is not None
        found.append(
            CandidateEstimates(
                pooled,
                propensities,
                candidate,
                logged,
                contrast,
                sandwich,
                models.sets,
                without_overfitting(tests),
                scale,
                rounding,
            )
        )
    return found


def scaled(root: Floats | None, scale: float) -> Floats | None:
    return scale * root if scale and root is not None else None


def _hidden_variance(
    propensities: Propensities, candidate: ModelCorrections, logged: ModelCorrections
) -> float:
    if candidate.with_choices is None or logged.with_choices is None:
        return 0.0
    of_logged = logged.with_choices.to_array()
    of_difference = candidate.with_choices.to_array() - of_logged
    explained = propensities.explained_variance
    return max(0.0, explained(of_logged) - explained(of_difference))


def _scale_for(variance: float, everyone: EpisodeSet, root: Floats | None) -> float:
    """Return the multiple of the root that gives the start value of all episodes this variance."""
    unscaled = 0.0 if root is None else np.square(everyone.mean_start @ root).sum()
    return math.sqrt(variance / unscaled) if unscaled else 0.0
