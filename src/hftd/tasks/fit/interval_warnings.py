"""When not to trust a number: a warning for each way in which an interval may be wrong.

`benchmarks/intervals.py` measures how often each is given, and how often intervals hold.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hftd.errors import listing
from hftd.inference.comparisons import SetFigures
from hftd.inference.estimate import SetKey
from hftd.inference.pooling import Pooled
from hftd.inference.small_samples import interval_factor
from hftd.tasks.fit.estimates import FitEstimates

FEW_CLUSTERS = 20
FEW_EFFECTIVE_CLUSTERS = 10
FEW_EPISODES = 10
MANY_CENSORED = 0.15
MANY_OUT_OF_RANGE = 0.005
# A misfit must be beyond chance, and large enough to spoil the start value's interval.
MISFIT_IN_OWN_HALF_WIDTHS = 1.3
MISFIT_IN_START_ERRORS = 0.6
MISFIT_IN_DEVIATIONS = 0.005


def interval_warnings(estimates: FitEstimates) -> Iterator[str]:
    pooled = estimates.pooled
    yield from _few_clusters(estimates)
    yield from _misfit(pooled, estimates)
    yield from _out_of_range(estimates)
    yield from _censoring(pooled, estimates)
    yield from _lopsided(estimates)
    yield from _all_alike(estimates)
    yield from _few_episodes(estimates)
    yield from _rare_levels(pooled)


def _few_clusters(estimates: FitEstimates) -> Iterator[str]:
    meat = estimates.meat
    if meat.matrix is None:
        yield "There are no standard errors, since they need two or more episodes or clusters."
    elif meat.clusters < FEW_CLUSTERS:
        yield f"Standard errors rest on only {meat.clusters} clusters, and may be too small."
    elif meat.effective_clusters < FEW_EFFECTIVE_CLUSTERS:
        yield (
            f"A few large clusters hold most of the data: the {meat.clusters:,} are worth "
            f"{meat.effective_clusters:.1f} of equal size, so intervals may be too narrow. "
            "Check the result without the largest."
        )


def _misfit(pooled: Pooled, estimates: FitEstimates) -> Iterator[str]:
    everyone = estimates.everyone
    excess = everyone.excess
    if pooled.options.weights == "sites":
        # The model is then right for the average site, and not for the average episode.
        excesses = [site.excess for site in estimates.sites.values() if site.excess is not None]
        excess = float(np.mean(excesses)) if excesses else None
    if excess is None or everyone.mean_return is None or everyone.excess_se is None:
        return
    start_error = everyone.start_value_se or 0.0
    smallest_misfit = max(
        MISFIT_IN_OWN_HALF_WIDTHS * interval_factor(estimates.tails.degrees) * everyone.excess_se,
        MISFIT_IN_START_ERRORS * start_error,
        MISFIT_IN_DEVIATIONS * start_error * math.sqrt(everyone.episodes),
        1e-6 * abs(everyone.mean_return),
    )
    # The mean return lacks what follows the longest episode, and the model does not.
    unseen = pooled.moments.everyone.by_step.share_unseen * estimates.logged.spread.value_norm
    if abs(excess) <= smallest_misfit + 2 * unseen:
        return
    other_cause = ""
    if pooled.description.censored_episodes:
        other_cause = ", or else censoring depends on the features, which biases the mean return"
    or_trace = ", or use --trace 1 to fit the returns themselves" * (pooled.options.trace < 1)
    yield (
        f"The model's start value, {everyone.start_value:.4g}, is far from the mean return, "
        f"{everyone.mean_return:.4g}. The features miss part of the state{other_cause}. "
        f"Add features such as the step, or what came before{or_trace}."
    )


def _out_of_range(estimates: FitEstimates) -> Iterator[str]:
    everyone = estimates.everyone
    return_range, out_of_range = estimates.return_range
    shown = [everyone, *estimates.sites.values(), *estimates.groups.values()]
    is_shown = return_range.excludes(np.array([figures.start_value for figures in shown])).any()
    if is_shown or out_of_range > MANY_OUT_OF_RANGE * everyone.episodes:
        yield (
            f"The model gives {out_of_range:,} of {everyone.episodes:,} episodes a start "
            f"value outside the range of the returns ({return_range}). "
            "Let it bend, with --bins or --interactions."
        )


def _censoring(pooled: Pooled, estimates: FitEstimates) -> Iterator[str]:
    description = pooled.description
    horizon = pooled.options.horizon
    if horizon and estimates.everyone.mean_return is None:
        yield (
            f"Too few episodes are followed up to the horizon of {horizon:g}, so there is no "
            "mean return, and the model may leave out what comes later. Choose a shorter --horizon."
        )
    # Where no episode ever terminates, the recording stops by design.
    censored = description.censored_episodes
    censored_share = pooled.moments.censored_weight / description.episodes
    if censored_share > MANY_CENSORED and censored < description.episodes:
        yield (
            f"{censored / description.episodes:.0%} of the episodes are censored. All figures "
            "assume that these would have gone on like the others. If they were lost because they "
            "went well or badly, the intervals do not hold. Check why they ended, or choose a "
            "--horizon that most of them reach."
        )


def _lopsided(estimates: FitEstimates) -> Iterator[str]:
    groups = _not_few(_named(estimates.groups))
    names = [name for name, figures in groups.items() if figures.lopsided]
    if estimates.tails.lopsided and estimates.everyone.episodes >= FEW_EPISODES:
        names = ["the whole data set"]
    if names:
        yield (
            f"A few episodes with rare or extreme returns decide the result for {listing(names)}, "
            "so intervals may be too narrow on that side. Gather more episodes, or cap the rewards."
        )


def _all_alike(estimates: FitEstimates) -> Iterator[str]:
    sets = _named(estimates.sites | estimates.groups)
    if estimates.everyone.mean_return_se == 0:
        sets = {"the whole data set": estimates.everyone}
    if names := [name for name, figures in _not_few(sets).items() if figures.mean_return_se == 0]:
        yield (
            f"Every return is the same for {listing(names)}, so the interval has no width. "
            "An outcome that n episodes never show may still have a chance of 3 in n. "
            "Gather more episodes before ruling it out."
        )


def _named(sets: Mapping[SetKey, SetFigures]) -> dict[str, SetFigures]:
    return {str(key): figures for key, figures in sets.items()}


def _not_few(sets: dict[str, SetFigures]) -> dict[str, SetFigures]:
    """The others get a warning for their size."""
    return {name: figures for name, figures in sets.items() if figures.episodes >= FEW_EPISODES}


def _few_episodes(estimates: FitEstimates) -> Iterator[str]:
    if estimates.everyone.episodes < FEW_EPISODES:
        return  # The warning about few clusters has said it.
    few = [
        name
        for name, figures in _named(estimates.sites | estimates.groups).items()
        if figures.episodes < FEW_EPISODES
    ]
    if few:
        yield (
            f"There are fewer than {FEW_EPISODES} episodes for {listing(few)}, so their own "
            "intervals may be wrong. Rank by the shrunk excess, or merge them with others."
        )


def _rare_levels(pooled: Pooled) -> Iterator[str]:
    options = pooled.options
    design = pooled.design
    if pooled.moments.everyone.episodes < FEW_CLUSTERS:
        return  # The warning about few clusters has said it.
    if design.has_ridge:
        return  # It is there for rare levels.
    # Cut periods and weighted rows would not give counts, but first rows do.
    by_first_rows = options.stop or options.weights == "sites"
    first_rows = pooled.moments.everyone.start_features.to_array()
    counts = first_rows if by_first_rows else pooled.moments.td.row_features
    rare = [
        name
        for term, features in design.features_by_term()
        if term.factors == 1 and term.groups and term.groups[0].edges is None
        for name, count in zip(term.names(np.arange(term.size)), counts[features], strict=True)
        if 0 < round(count) < FEW_EPISODES
        and term.groups[0].column not in (options.site, *options.by)
    ]
    if rare:
        yield (
            f"These levels occur fewer than {FEW_EPISODES} times, so intervals that involve them "
            f"may be too narrow: {listing(rare)}. Merge them with other levels."
        )
