"""The last exchange of a fit, and the figures of its sets of episodes that follow from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hftd.design.building import natural_order, reference_level
from hftd.inference.comparisons import ObservedAndExpected, SetFigures, Tails, side_by_side
from hftd.inference.errors import ErrorRequest, find_errors
from hftd.inference.estimate import EVERYONE, EpisodeSet, Estimate, SetKey, mean_return
from hftd.inference.fitted import LoggedModel, any_site, episode_sets
from hftd.inference.pooling import Pooled
from hftd.inference.sandwich import Meat, Sandwich
from hftd.protocol.query import Query
from hftd.protocol.sites import Answers
from hftd.results.model import ReturnRange
from hftd.site import bounds
from hftd.site.bounds import SMALLEST_SHARE_IN_A_PILE, BoundCounts
from hftd.site.calibration import EDGES_IN_DEVIATIONS, Calibrate, CalibrationModel
from hftd.site.personalization import Holdout, Personalize, SharedFit
from hftd.site.setup import model_key
from hftd.solvers.solver import standard_deviation

# A value counts as out of range if it is beyond it by this share of a typical value.
RANGE_MARGIN = 0.01
SMALLEST_PILE = 5


@dataclass(frozen=True)
class FitEstimates:
    """What the coordinator knows of the logged policy in the end.

    Attributes:
        calibrate: The query that checked the model.
        answers: Those of the last exchange.
    """

    pooled: Pooled
    logged: LoggedModel
    sandwich: Sandwich
    calibrate: Calibrate
    answers: Answers

    @property
    def without_sites(self) -> "FitEstimates":
        """The same, as if no site had shown anything of its own."""
        answers = replace(self.answers, per_site={})
        return replace(self, pooled=self.pooled.without_sites, answers=answers)

    @property
    def meat(self) -> Meat:
        assert self.sandwich.meat is not None
        return self.sandwich.meat

    @cached_property
    def sets(self) -> dict[SetKey, EpisodeSet]:
        sets = episode_sets(self.pooled)
        return {key: self.sandwich.with_site_means(episodes) for key, episodes in sets.items()}

    @cached_property
    def everyone(self) -> SetFigures:
        return self._figures(EVERYONE)

    @cached_property
    def sites(self) -> dict[SetKey, SetFigures]:
        """The figures of each site that has episodes."""
        return side_by_side({key: self._figures(key) for key in self.sets if key.is_site})

    @cached_property
    def groups(self) -> dict[SetKey, SetFigures]:
        """The figures of each group. Those of one column are compared with each other."""
        groups: dict[SetKey, SetFigures] = {}
        for column in self.pooled.groups:
            levels = {key: self._figures(key) for key in self.sets if key.column == column}
            groups |= side_by_side(levels)
        return groups

    @cached_property
    def tails(self) -> Tails:
        """The tails of the start value and of the mean return of all episodes."""
        overall = ObservedAndExpected.under(self.logged.model, self.sets[EVERYONE])
        estimates = [overall.expected, *[overall.observed] * bool(self.everyone.mean_return_se)]
        powers = map(self.sandwich.powers, estimates)
        return Tails.of(powers, self.meat.effective_clusters, self.everyone.episodes)

    @cached_property
    def return_range(self) -> tuple[ReturnRange, int]:
        """The range of the returns, and how many episodes start with a value outside it."""
        description = self.pooled.description
        terminated = description.episodes - description.censored_episodes
        return judge_range(self.calibrate, self.answers.total(Calibrate).bounds, terminated)

    def _figures(self, key: SetKey) -> SetFigures:
        pair = ObservedAndExpected.under(self.logged.model, self.sets[key])
        return SetFigures.of(pair, self.sandwich)


def estimate_fit(pooled: Pooled, logged: LoggedModel, shared: SharedFit | None) -> FitEstimates:
    """Ask for the standard errors and the checks. With `shared`, sites fit their own models too."""
    sets = episode_sets(pooled)
    asked = [*(episodes for key, episodes in sets.items() if not key.is_site), any_site(pooled)]
    pairs = [ObservedAndExpected.under(logged.model, episodes) for episodes in asked]
    estimates = [estimate for pair in pairs for estimate in pair.estimates]
    estimates += [each.estimate for each in group_differences(pooled, sets) if not each.is_zero]

    calibrate = _calibrate(pooled, logged, shared)
    queries: list[Query[Any]] = [calibrate]
    if shared:
        queries.append(Personalize(shared))
    if shared and shared.training is not None:
        queries.append(Holdout(shared))

    name = model_key(logged.model.policy)
    sandwiches, answers = find_errors(pooled, {name: ErrorRequest([logged], estimates)}, *queries)
    return FitEstimates(pooled, logged, sandwiches[name], calibrate, answers)


@dataclass(frozen=True)
class GroupDifference:
    """A group's mean return less that of the reference level of its column."""

    column: str
    level: str
    reference: str
    estimate: Estimate

    @property
    def is_zero(self) -> bool:
        return self.level == self.reference


def group_differences(
    pooled: Pooled, sets: Mapping[SetKey, EpisodeSet]
) -> Iterator[GroupDifference]:
    """Yield one for each group, with each column's reference level first."""
    for column, levels in pooled.groups.items():
        if not levels:
            continue
        ordered = sorted(levels, key=natural_order)
        reference = reference_level(column, ordered, pooled.options.reference)
        ordered.remove(reference)
        of_reference = mean_return(sets[SetKey(column, reference)])
        for level in [reference, *ordered]:
            difference = mean_return(sets[SetKey(column, level)]) - of_reference
            yield GroupDifference(column, level, reference, difference)


def _calibrate(pooled: Pooled, logged: LoggedModel, shared: SharedFit | None) -> Calibrate:
    """Return the checks. With a holdout, the training episodes' model is calibrated."""
    theta = logged.model.theta
    spread = logged.spread
    mean = float(pooled.moments.td.mean_row @ theta)
    deviation = standard_deviation(mean, spread.value_norm**2)
    if spread.start_norm is not None:
        mean = float(pooled.moments.everyone.mean_start @ theta)
        deviation = standard_deviation(mean, spread.start_norm**2)
    checked = theta if shared is None or shared.training is None else shared.training
    edges = mean + deviation * EDGES_IN_DEVIATIONS
    return Calibrate(
        calibrated=CalibrationModel(checked, edges, pooled.completes_returns),
        theta=theta,
        bounds=bounds.candidates(pooled.moments.proposed_bounds),
        margin=RANGE_MARGIN * spread.value_norm,
    )


def judge_range(query: Calibrate, counts: BoundCounts, terminated: int) -> tuple[ReturnRange, int]:
    """Return the range, and the number of episodes that start with a value outside it."""
    bounds = query.bounds
    pile = max(SMALLEST_PILE, SMALLEST_SHARE_IN_A_PILE * terminated)
    plausible = (bounds == 0) | (counts.returns_at >= pile)
    # Returns that are all alike bound nothing but their sign.
    floors = plausible & (counts.returns_below == 0) & (counts.returns_above > 0)
    ceilings = plausible & (counts.returns_above == 0) & (counts.returns_below > 0)
    found = ReturnRange(
        low=max(bounds[floors].tolist(), default=None),
        high=min(bounds[ceilings].tolist(), default=None),
        margin=query.margin,
    )
    below = counts.values_below[floors].max(initial=0)
    return found, int(below + counts.values_above[ceilings].max(initial=0))
