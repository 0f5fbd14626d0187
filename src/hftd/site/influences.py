"""The queries for standard errors: how a site's episodes move each estimate.

An estimate is a linear combination of statistics. An episode moves it through the models, by its
score s, and directly, by its influence t. The sandwich needs the sums of ssᵀ, t² and st.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Count, NamedRows, NonNegative
from hftd.protocol.parts import ByName, Part, sum_of
from hftd.protocol.query import Content, Query
from hftd.site.episode_sets import ALL_EPISODES, THIS_SITE, pooled_sets, start_features
from hftd.site.mean_return import Returns, StepDerivatives
from hftd.site.rows import Rows
from hftd.site.scores import JointScores, PerScore, ScoreSums, ValueModel, small_sample_factor
from hftd.site.site import Site, SumOverRows
from hftd.site.statistics import START_VALUE, Statistic, returns_of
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
class Powers(Part):
    """Σ t to Σ t⁴ of the episodes' influences, which tell whether a few dominate."""

    total: float
    squares: NonNegative
    cubes: float
    fourths: NonNegative

    @classmethod
    def of(cls, influences: Floats) -> "Powers":
        with np.errstate(over="ignore", invalid="ignore"):
            squares = influences * influences
            sums = (influences.sum(), squares.sum(), squares @ influences, squares @ squares)
            return cls(*map(float, sums))


@dataclass(frozen=True)
class InfluenceSums(Part):
    """The sums of one estimate's direct influences t.

    Attributes:
        squares: Σ t² over the episodes; 0 if a column names the clusters.
        with_sensitivity: Σ st likewise, times the estimate's sensitivity. The whole vector would
            have the outcomes of each level within a group.
        with_scores: For a site's own estimate of a model, that vector.
        by_cluster: For each of its sets, each named cluster's Σ t and number of episodes.
        powers: Those of the episodes' whole influences. With a model, they have to be asked for.
    """

    squares: NonNegative
    with_sensitivity: float
    with_scores: PerScore | None
    by_cluster: dict[str, Annotated[ByName, NamedRows(2)]]
    powers: Powers | None


@dataclass(frozen=True)
class SandwichSums(Part):
    """The models' joint scores, and the estimates by name. A site omits those of sets it lacks."""

    scores: ScoreSums
    estimates: dict[str, InfluenceSums]


@dataclass(frozen=True)
class Influences(SumOverRows[dict[str, SandwichSums]]):
    """Asks for the sums of several sandwiches, for estimates about sets that span the sites."""

    requests: dict[str, InfluenceRequest]
    by_step: bool

    def part(self, rows: Rows) -> dict[str, SandwichSums]:
        sets = pooled_sets(rows)
        sums = {}
        for name, request in self.requests.items():
            episodes = _Episodes(rows, request, self.by_step, stays_here=False)
            sums[name] = SandwichSums(episodes.scores.sums(), episodes.sums(sets, request.means))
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
class SiteInfluences(Query[dict[str, SiteEstimates]]):
    """Asks the same for estimates about the site itself."""

    content = Content.OWN_RESULTS

    requests: dict[str, InfluenceRequest]

    def answer(self, site: Site) -> dict[str, SiteEstimates]:
        return {
            name: _about_site(site.all_rows, request) for name, request in self.requests.items()
        }

    def fault_in(self, part: dict[str, SiteEstimates]) -> str | None:
        is_complete = part.keys() == self.requests.keys() and all(
            _is_complete(self.requests[name], found.estimates) for name, found in part.items()
        )
        return None if is_complete else "it lacks the figures of an estimate"


def _about_site(rows: Rows, request: InfluenceRequest) -> SiteEstimates:
    by_step = rows.options.has_curve or not rows.log.complete.all()
    episodes = _Episodes(rows, request, by_step, stays_here=True)
    members = np.arange(rows.log.episodes)
    mean_start = start_features(rows, members) / max(1, len(members))
    thetas = {model.policy: model.theta for model in request.models}
    means = {}
    mean_returns = {}
    for statistic in request.statistics:
        name = str(statistic)
        if statistic.kind == START_VALUE:
            means[name] = PooledMean(len(members), float(mean_start @ thetas[statistic.policy]))
        else:
            sums = episodes.steps[name].sums(members)
            means[name] = PooledMean(len(members), derivatives=sums.derivatives())
            mean_returns[name] = sums.mean_return
    return SiteEstimates(mean_returns, episodes.sums({THIS_SITE: members}, {THIS_SITE: means}))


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
        self.scores = JointScores(rows, request.models)
        self.start_values: dict[str, Floats] = {}
        self.steps: dict[str, Returns] = {}
        for statistic in request.statistics:
            scores = self.scores.by_policy[statistic.policy]
            if statistic.kind == START_VALUE:
                self.start_values[str(statistic)] = rows.start_phi @ scores.model.theta
            else:
                self.steps[str(statistic)] = returns_of(
                    statistic.kind, rows, scores.model, by_step, stays_here
                )

    def sums(
        self, sets: Mapping[str, Ints], means: Mapping[str, Mapping[str, PooledMean]]
    ) -> dict[str, InfluenceSums]:
        """Return the sums of each estimate that is about one of these sets."""
        influences = {
            (label, name): self._influences(name, sets[label], mean)
            for label in means.keys() & sets.keys()
            for name, mean in means[label].items()
        }
        sums = {}
        for estimate, combination in self.request.estimates.items():
            by_set = {
                label: sum_of(factor * influences[label, name] for name, factor in terms.items())
                for label, terms in combination.coefficients.items()
                if label in sets
            }
            if by_set:
                sizes = {label: next(iter(means[label].values())).episodes for label in by_set}
                sums[estimate] = self._sums_of(combination, by_set, sets, sizes)
        return sums

    def _influences(self, statistic: str, members: Ints, mean: PooledMean) -> Floats:
        """Return how each member moves a statistic of its set directly."""
        if mean.derivatives is not None:
            return self.steps[statistic].influences(members, mean.derivatives)
        return (self.start_values[statistic][members] - mean.value) / max(1, mean.episodes)

    def _sums_of(
        self,
        combination: Combination,
        by_set: Mapping[str, Floats],
        sets: Mapping[str, Ints],
        sizes: Mapping[str, int],
    ) -> InfluenceSums:
        log = self.rows.log
        by_cluster = {label: self._by_cluster(sets[label], by_set[label]) for label in by_set}
        if not combination.has_model:
            # Without centring at each site, a mean return has its usual standard error.
            scaled = {
                label: math.sqrt(small_sample_factor(sizes[label])) * influences
                for label, influences in by_set.items()
            }
            own = Powers.of(_merged(scaled, sets)[1])
            return InfluenceSums(0.0 if log.clusters else own.squares, 0.0, None, by_cluster, own)

        members, influences = _merged(by_set, sets)
        squares = 0.0
        with_scores: Floats = np.zeros(self.rows.setup.score_length)
        if not log.clusters:
            squares, with_scores = self.scores.products_with(members, influences)
        if (sensitivity := combination.sensitivity) is None:
            vector = with_scores if THIS_SITE in by_set else None
            return InfluenceSums(squares, 0.0, vector, by_cluster, None)
        powers = None
        if combination.with_tails:
            whole = self.scores.by_episode(sensitivity)
            whole[members] += influences
            powers = Powers.of(whole)
        return InfluenceSums(squares, float(sensitivity @ with_scores), None, by_cluster, powers)

    def _by_cluster(self, members: Ints, influences: Floats) -> ByName:
        """Return each named cluster's Σ t and episodes. Without named clusters it is empty."""
        log = self.rows.log
        if not (log.clusters and len(members)):
            return ByName([], np.zeros((0, 2)))
        clusters = log.clusters.taking(log.starts[members])
        sums = [np.bincount(clusters.codes, influences), np.bincount(clusters.codes)]
        return ByName(clusters.levels, np.column_stack(sums))


def _merged(by_set: Mapping[str, Floats], sets: Mapping[str, Ints]) -> tuple[Ints, Floats]:
    """Return the episodes of any of the sets, and the sum of each one's influences."""
    if len(by_set) == 1:
        ((label, influences),) = by_set.items()
        return sets[label], influences
    members, places = np.unique(np.hstack([sets[label] for label in by_set]), return_inverse=True)
    return members, np.bincount(places, np.hstack(list(by_set.values()))).astype(float)
