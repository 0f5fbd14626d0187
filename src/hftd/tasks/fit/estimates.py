"""The last exchange of a fit, and the figures of its sets of episodes that follow from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hftd.design.building import natural_order, reference_level
from hftd.inference.comparisons import ObservedAndExpected, SetFigures, Tails, side_by_side
from hftd.inference.curves import curve_query
from hftd.inference.errors import ErrorRequest, find_errors
from hftd.inference.estimate import EVERYONE, EpisodeSet, Estimate, SetKey, mean_return
from hftd.inference.fitted import LoggedModel, any_site, episode_sets
from hftd.inference.pooling import Pooled
from hftd.inference.sandwich import Meat, Sandwich
from hftd.protocol.query import Objection, Query
from hftd.protocol.sites import Answers
from hftd.results.model import ReturnRange
from hftd.site.bounds import CountBounds, candidates
from hftd.site.calibration import CalibrationSums
from hftd.site.curves import Curves
from hftd.site.personalization import Holdout, Personalize, SharedFit
from hftd.site.resampling import Values
from hftd.site.setup import model_key
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.tasks.fit import start_values
from hftd.tasks.fit.calibration import Calibration
from hftd.types import Floats


@dataclass(frozen=True)
class FitEstimates:
    """What the coordinator knows of the logged policy in the end.

    Attributes:
        bounds: The candidates for the range of the returns.
        calibration: Its sums, if there are any.
        answers: Those of the last exchange.
        curve_query: What it asked about the curves, if there are any.
    """

    pooled: Pooled
    logged: LoggedModel
    sandwich: Sandwich
    bounds: Floats
    calibration: CalibrationSums | None
    answers: Answers
    curve_query: Curves | None

    @property
    def without_sites(self) -> "FitEstimates":
        """The same, as if no site had shown anything of its own."""
        answers = replace(self.answers, per_site={})
        return replace(self, pooled=self.pooled.without_sites, answers=answers)

    @property
    def meat(self) -> Meat:
        assert self.sandwich.meat is not None
        return self.sandwich.meat

    @property
    def contributions(self) -> Floats | None:
        """Those of `ValueSums`, which a wide model has, and one with found terms."""
        if Values.name in self.answers.totals:
            return self.answers.total(Values).contributions
        return self.logged.spread.contributions

    @cached_property
    def sets(self) -> dict[SetKey, EpisodeSet]:
        sets = episode_sets(self.pooled)
        return {key: self.sandwich.with_site_means(episodes) for key, episodes in sets.items()}

    @cached_property
    def everyone(self) -> SetFigures:
        figures = self._figures(EVERYONE)
        return (
            replace(figures, start_value_se=figures.mean_return_se) if self.start_shift else figures
        )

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
        varies = bool(self._overall.mean_return_se)
        powers = map(self.sandwich.powers, [overall.expected, *[overall.observed] * varies])
        return Tails.of(powers, self.meat.effective_clusters, self._overall.episodes)

    @cached_property
    def return_range(self) -> ReturnRange:
        counts = self.answers.total(CountBounds)
        return start_values.return_range(self.pooled, self.bounds, counts)

    @cached_property
    def has_misfit(self) -> bool:
        sites = (self._as_fitted(key) for key in self.sets if key.is_site)
        return not self.logged.flaw and start_values.has_misfit(
            self.pooled, self.logged, self._overall, sites, self.tails.degrees
        )

    @cached_property
    def start_shift(self) -> float:
        """What is added to every start value."""
        is_shifted = start_values.may_shift(self.pooled) and self.has_misfit
        is_shifted |= start_values.is_kaplan_meier(self.pooled) and not self.logged.flaw
        return is_shifted * (self._overall.excess or 0.0)

    @property
    def start_shift_se(self) -> float:
        return (self._overall.excess_se or 0.0) if self.start_shift else 0.0

    @cached_property
    def _overall(self) -> SetFigures:
        return self._as_fitted(EVERYONE)

    def _as_fitted(self, key: SetKey) -> SetFigures:
        episodes = self.sets[key]
        figures = SetFigures.of(
            ObservedAndExpected.under(self.logged.model, episodes), self.sandwich
        )
        # A site keeps its sums by step, so those of all episodes stand in.
        by_step = (episodes.by_step or self.sets[EVERYONE].by_step)[str(Statistic(MEAN_RETURN))]
        return figures.unless_cut_short(by_step.share_unseen)

    def _figures(self, key: SetKey) -> SetFigures:
        overall = self._overall
        figures = self._as_fitted(key).borrowing(overall.episodes, overall.mean_return_se)
        if self.start_shift:
            figures = start_values.shifted(figures, self.start_shift, self.start_shift_se)
        return start_values.within(figures, self.return_range)


def estimate_fit(pooled: Pooled, logged: LoggedModel, shared: SharedFit | None) -> FitEstimates:
    """Ask for the standard errors and the checks. With `shared`, sites fit their own models too."""
    sets = episode_sets(pooled)
    asked = [*(episodes for key, episodes in sets.items() if not key.is_site), any_site(pooled)]
    pairs = [ObservedAndExpected.under(logged.model, episodes) for episodes in asked]
    estimates = [estimate for pair in pairs for estimate in pair.estimates]
    estimates += [each.estimate for each in group_differences(pooled, sets) if not each.is_zero]

    bounds = candidates(pooled.moments.proposed_bounds)
    queries: list[Query[Any]] = [CountBounds(bounds, typical=logged.spread.value_norm)]
    if curves := curve_query(pooled):
        queries.append(curves)
    if pooled.options.auto and logged.spread.contributions is None:
        queries.append(Values(logged.model.theta))
    if shared:
        queries.append(Personalize(shared))
    if shared and shared.training is not None:
        queries.append(Holdout(shared))

    name = model_key(logged.model.policy)
    wanted = {name: ErrorRequest([logged], estimates)}
    calibration = Calibration(pooled, logged, shared)
    queries += calibration.error_queries
    try:
        sandwiches, answers = find_errors(pooled, wanted, *queries, *calibration.first_queries)
    except Objection:
        sandwiches, answers = find_errors(pooled, wanted, *queries)
    return FitEstimates(
        pooled, logged, sandwiches[name], bounds, calibration.sums(answers), answers, curves
    )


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
