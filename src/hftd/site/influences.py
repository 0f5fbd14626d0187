"""The queries for standard errors: how a site's episodes move each estimate.

An estimate is a linear combination of statistics. An episode moves it through the models, by its
score s, and directly, by its influence t. The sandwich needs the sums of ssᵀ, t² and st.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hftd.protocol.fields import Count
from hftd.protocol.parts import ByName, Part, sum_of
from hftd.protocol.query import Content
from hftd.site.episode_sets import ALL_EPISODES, THIS_SITE, pooled_sets
from hftd.site.influence_sums import (
    NO_CLUSTERS,
    InfluenceSums,
    Powers,
    UncentredSums,
    powers_by_site,
)
from hftd.site.mean_return import Returns, SiteSteps, StepDerivatives
from hftd.site.rows import Rows
from hftd.site.scores import (
    Centring,
    JointScores,
    PerScore,
    ScoreSums,
    ValueModel,
    small_sample_factor,
    small_sample_factors,
)
from hftd.site.site import OverRows, Site
from hftd.site.statistics import START_VALUE, Statistic, returns_of
from hftd.td.features import to_array
from hftd.types import Floats, Ints


@dataclass(frozen=True)
class PooledMean:
    """What a site must know of a statistic over a whole set, to tell how its episodes move it.

    Attributes:
        episodes: The size of the set.
        value: For a start value, that of the set.
        derivatives: For a mean return, how it changes with the sums by step.
    """

    episodes: Count
    value: float = 0.0
    derivatives: StepDerivatives | None = None


@dataclass(frozen=True)
class Combination:
    """An estimate as it is sent.

    Attributes:
        coefficients: By the label of a set, and then by the name of a statistic.
        sensitivity: How it changes with the sum of the scores, if that is known.
        with_tails: Whether those of its whole influences are to be measured.
    """

    coefficients: dict[str, dict[str, float]]
    sensitivity: PerScore | None = None
    with_tails: bool = False

    @cached_property
    def has_model(self) -> bool:
        """Whether it rests on a model."""
        names = itertools.chain(*self.coefficients.values())
        return any(name.split()[-1] == START_VALUE for name in names)


@dataclass(frozen=True)
class InfluenceRequest:
    """Estimates by name, with the models and the statistics that they rest on.

    `means` is by set and statistic, like the coefficients. A site works out those of its own.
    """

    models: list[ValueModel]
    statistics: list[Statistic]
    means: dict[str, dict[str, PooledMean]]
    estimates: dict[str, Combination]


@dataclass(frozen=True)
class SandwichSums(Part):
    """The models' joint scores, and the estimates by name. A site omits those of sets it lacks."""

    scores: ScoreSums
    estimates: dict[str, InfluenceSums]


@dataclass(frozen=True)
class _BatchSums(Part):
    """One sandwich's sums before they are centred. A site's own estimates need no `scores`."""

    scores: ScoreSums | None
    centring: Centring | None
    estimates: dict[str, UncentredSums]


@dataclass(frozen=True)
class Influences(OverRows[dict[str, SandwichSums], dict[str, _BatchSums]]):
    """Asks for the sums of several sandwiches, for estimates about sets that span the sites."""

    requests: dict[str, InfluenceRequest]
    by_step: bool

    def summand(self, site: Site) -> Callable[[Rows], dict[str, _BatchSums]]:
        return self._part

    def finished(self, total: dict[str, _BatchSums], site: Site) -> list[dict[str, SandwichSums]]:
        return [{name: _sandwich_sums(self.requests[name], sums) for name, sums in total.items()}]

    def _part(self, rows: Rows) -> dict[str, _BatchSums]:
        sets = pooled_sets(rows)
        sums = {}
        for name, request in self.requests.items():
            episodes = _Episodes(rows, request, self.by_step, stays_here=False)
            influences = {
                label: {
                    statistic: episodes.on_pooled(statistic, sets[label], mean)
                    for statistic, mean in request.means[label].items()
                }
                for label in request.means.keys() & sets.keys()
            }
            factors = {
                label: small_sample_factor(next(iter(request.means[label].values())).episodes)
                for label in influences
            }
            estimates = episodes.sums(sets, influences, factors)
            sums[name] = _BatchSums(episodes.scores.sums(), episodes.scores.centring(), estimates)
        return sums

    def fault_in(self, part: dict[str, SandwichSums]) -> str | None:
        is_complete = part.keys() == self.requests.keys() and all(
            _is_complete(self.requests[name], sums.estimates) for name, sums in part.items()
        )
        return None if is_complete else "it lacks the sums of an estimate"


@dataclass(frozen=True)
class SiteEstimates:
    """A site's own mean returns by statistic, and the sums of its own estimates by name."""

    means: dict[str, float | None]
    estimates: dict[str, InfluenceSums]


@dataclass(frozen=True)
class _SiteMeans(Part):
    """The sums behind each site's own statistics, by their names."""

    episodes: Floats
    start_values: dict[str, Floats]
    steps: dict[str, SiteSteps]


@dataclass(frozen=True)
class SiteInfluences(OverRows[dict[str, SiteEstimates], dict[str, _BatchSums]]):
    """Asks the same for estimates about the site itself. Its means take a pass of their own."""

    content = Content.OWN_RESULTS

    requests: dict[str, InfluenceRequest]

    def summand(self, site: Site) -> Callable[[Rows], dict[str, _BatchSums]]:
        return partial(self._part, self._means(site))

    def finished(self, total: dict[str, _BatchSums], site: Site) -> list[dict[str, SiteEstimates]]:
        answers: list[dict[str, SiteEstimates]] = [{} for _ in site.names]
        for name, sums in total.items():
            combinations = self.requests[name].estimates
            means = {
                each: steps.mean_returns for each, steps in self._means(site)[name].steps.items()
            }
            estimates = {
                each: uncentred.of_each_site(
                    combinations[each].has_model, sums.centring, site.setup.score_length
                )
                for each, uncentred in sums.estimates.items()
            }
            for place, answer in enumerate(answers):
                answer[name] = SiteEstimates(
                    {each: by_site[place] for each, by_site in means.items()},
                    {each: by_site[place] for each, by_site in estimates.items()},
                )
        return answers

    def _means(self, site: Site) -> dict[str, _SiteMeans]:
        def of_batch(rows: Rows) -> dict[str, _SiteMeans]:
            return {name: _at_site(rows, each).site_means() for name, each in self.requests.items()}

        return site.once(_SiteMeans, lambda: site.total(of_batch))

    def _part(self, means: Mapping[str, _SiteMeans], rows: Rows) -> dict[str, _BatchSums]:
        sets = {THIS_SITE: np.arange(rows.log.episodes)}
        factors = {THIS_SITE: small_sample_factors(rows.episodes_by_site)[rows.log.site_of_episode]}
        sums = {}
        for name, request in self.requests.items():
            episodes = _at_site(rows, request)
            estimates = episodes.sums(sets, {THIS_SITE: episodes.on_own(means[name])}, factors)
            sums[name] = _BatchSums(None, episodes.scores.centring(), estimates)
        return sums

    def fault_in(self, part: dict[str, SiteEstimates]) -> str | None:
        is_complete = part.keys() == self.requests.keys() and all(
            _is_complete(self.requests[name], found.estimates) for name, found in part.items()
        )
        return None if is_complete else "it lacks the figures of an estimate"


def _sandwich_sums(request: InfluenceRequest, sums: _BatchSums) -> SandwichSums:
    assert sums.scores is not None
    estimates = {}
    for name, uncentred in sums.estimates.items():
        combination = request.estimates[name]
        estimates[name] = uncentred.of_all_sites(
            combination.has_model, combination.sensitivity, sums.centring
        )
    return SandwichSums(
        sums.centring.centred(sums.scores) if sums.centring else sums.scores, estimates
    )


def _at_site(rows: Rows, request: InfluenceRequest) -> "_Episodes":
    by_step = rows.options.has_curve or rows.site_size.censored_episodes > 0
    return _Episodes(rows, request, by_step, stays_here=True)


def _is_complete(request: InfluenceRequest, estimates: Mapping[str, InfluenceSums]) -> bool:
    """Tell whether a reply has the estimates that every site must have, each with all its sums."""
    for name, combination in request.estimates.items():
        if name not in estimates:
            if not combination.coefficients.keys().isdisjoint([ALL_EPISODES, THIS_SITE]):
                return False
            continue
        has_model = combination.has_model
        has_powers = combination.with_tails or not has_model
        has_scores = has_model and THIS_SITE in combination.coefficients
        sums = estimates[name]
        if (sums.with_scores is not None, sums.powers is not None) != (has_scores, has_powers):
            return False
    return True


class _Episodes:
    """The episodes of some rows under one request."""

    def __init__(
        self, rows: Rows, request: InfluenceRequest, by_step: bool, stays_here: bool
    ) -> None:
        self.rows = rows
        self.request = request
        self.stays_here = stays_here
        self.start_values: dict[str, Floats] = {}
        self.steps: dict[str, Returns] = {}
        models = {model.policy: model for model in request.models}
        for statistic in request.statistics:
            model = models[statistic.policy]
            if statistic.kind == START_VALUE:
                self.start_values[str(statistic)] = rows.start_phi @ model.theta
            else:
                returns = returns_of(statistic.kind, rows, model, by_step, stays_here)
                self.steps[str(statistic)] = returns

    @cached_property
    def scores(self) -> JointScores:
        return JointScores(self.rows, self.request.models)

    def on_pooled(self, statistic: str, members: Ints, mean: PooledMean) -> Floats:
        """Return how each member moves a statistic of its set directly."""
        if mean.derivatives is not None:
            return self.steps[statistic].influences(members, mean.derivatives)
        return (self.start_values[statistic][members] - mean.value) / max(1, mean.episodes)

    def site_means(self) -> _SiteMeans:
        log = self.rows.log
        by_site = self.rows.by_site(np.ones(log.episodes))
        sites = len(log.site_names)
        return _SiteMeans(
            log.episodes_by_site.astype(float),
            {name: by_site @ values for name, values in self.start_values.items()},
            {
                name: each.sums_by_site(log.site_of_episode, sites)
                for name, each in self.steps.items()
            },
        )

    def on_own(self, means: _SiteMeans) -> dict[str, Floats]:
        """Return, by statistic, how each episode moves that of its own site directly."""
        site = self.rows.log.site_of_episode
        episodes = means.episodes[site]
        influences: dict[str, Floats] = {
            name: (values - means.start_values[name][site] / episodes) / episodes
            for name, values in self.start_values.items()
        }
        for name, returns in self.steps.items():
            influences[name] = returns.influences_by_site(site, means.steps[name].derivatives())
        return influences

    def sums(
        self,
        sets: Mapping[str, Ints],
        influences: Mapping[str, Mapping[str, Floats]],
        factors: Mapping[str, Floats | float],
    ) -> dict[str, UncentredSums]:
        """Return the sums of each estimate that is about one of these sets.

        Its members' `influences` are by statistic, and its `factors` are for small samples.
        """
        sums = {}
        for estimate, combination in self.request.estimates.items():
            by_set = {
                label: sum_of(factor * influences[label][name] for name, factor in terms.items())
                for label, terms in combination.coefficients.items()
                if label in sets
            }
            if not by_set:
                continue
            by_cluster = self._by_cluster(by_set, sets)
            if not combination.has_model:
                by_set = {label: np.sqrt(factors[label]) * each for label, each in by_set.items()}
            sums[estimate] = self._sums_of(combination, *_merged(by_set, sets), by_cluster)
        return sums

    def _sums_of(
        self,
        combination: Combination,
        members: Ints,
        influences: Floats,
        by_cluster: dict[int, dict[str, ByName]],
    ) -> UncentredSums:
        log = self.rows.log
        site = log.site_of_episode[members]
        sites = len(log.site_names)
        sensitivity = combination.sensitivity
        by_share = with_scores = tails = None
        if combination.has_model and not log.clusters:
            by_share = _by_site(self.scores.shares[members] * influences, site, sites)
            scores = (
                self.scores.matrix if len(members) == log.episodes else self.scores.matrix[members]
            )
            if self.stays_here:
                with_scores = to_array(self.rows.by_site(influences) @ scores)
            elif sensitivity is not None:
                with_scores = _by_site(influences * (scores @ sensitivity), site, sites)[:, None]
        if sensitivity is not None and combination.with_tails:
            whole = self.scores.by_episode(sensitivity)
            whole[members] += influences
            tails = Powers.of(whole)
        powers = powers_by_site(influences, site, sites)
        return UncentredSums(powers, by_share, with_scores, by_cluster, tails)

    def _by_cluster(
        self, by_set: Mapping[str, Floats], sets: Mapping[str, Ints]
    ) -> dict[int, dict[str, ByName]]:
        """Return each named cluster's Σ t and episodes, in each set or else at each site."""
        if not self.stays_here:
            return {0: {label: self._named(sets[label], each) for label, each in by_set.items()}}
        ends = np.cumsum(self.rows.log.episodes_by_site).tolist()
        return {
            place: {THIS_SITE: self._named(sets[THIS_SITE][own], by_set[THIS_SITE][own])}
            for place, own in enumerate(map(slice, [0, *ends], ends))
        }

    def _named(self, members: Ints, influences: Floats) -> ByName:
        log = self.rows.log
        if not (log.clusters and len(members)):
            return NO_CLUSTERS
        occurring, codes = np.unique(log.clusters.codes[log.starts[members]], return_inverse=True)
        sums = np.column_stack([np.bincount(codes, influences), np.bincount(codes)])
        return ByName(
            [log.clusters.levels[code] for code in occurring.tolist()], sums.astype(float)
        )


def _by_site(values: Floats, site: Ints, sites: int) -> Floats:
    return np.bincount(site, values, sites).astype(float)


def _merged(by_set: Mapping[str, Floats], sets: Mapping[str, Ints]) -> tuple[Ints, Floats]:
    """Return the episodes of any of the sets, and the sum of each one's influences."""
    if len(by_set) == 1:
        ((label, influences),) = by_set.items()
        return sets[label], influences
    members, places = np.unique(np.hstack([sets[label] for label in by_set]), return_inverse=True)
    return members, np.bincount(places, np.hstack(list(by_set.values()))).astype(float)
