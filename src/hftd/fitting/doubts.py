"""When not to trust a number: a warning for each way in which an interval may be wrong.

`benchmarks/intervals.py` measures how often each is given, and how often intervals hold.
"""

import math
from collections.abc import Iterator

import numpy as np

from hftd.errors import listing
from hftd.fitting.comparisons import SetEstimates
from hftd.fitting.estimates import Estimates
from hftd.fitting.model import interval_factor
from hftd.fitting.pooling import Pooled

FEW_CLUSTERS = 20
FEW_EFFECTIVE_CLUSTERS = 10
FEW_EPISODES = 10
MANY_CENSORED = 0.15
MANY_OUT_OF_RANGE = 0.005
# A misfit must be beyond chance, and large enough to spoil the start value's interval.
MISFIT_IN_OWN_HALF_WIDTHS = 1.3
MISFIT_IN_START_ERRORS = 0.6
MISFIT_IN_DEVIATIONS = 0.005


def doubts(pooled: Pooled, estimates: Estimates) -> Iterator[str]:
    yield from _few_clusters(estimates)
    yield from _misfit(pooled, estimates)
    yield from _out_of_range(estimates)
    yield from _censoring(pooled, estimates)
    yield from _lopsided(estimates)
    yield from _all_alike(estimates)
    yield from _few_episodes(estimates)
    yield from _rare_levels(pooled)


def _few_clusters(estimates: Estimates) -> Iterator[str]:
    sandwich = estimates.sandwich
    if not sandwich.has_errors:
        yield "There are no standard errors, since they need two or more episodes or clusters."
    elif sandwich.clusters < FEW_CLUSTERS:
        yield f"Standard errors rest on only {sandwich.clusters} clusters, and may be too small."
    elif sandwich.effective_clusters < FEW_EFFECTIVE_CLUSTERS:
        yield (
            f"A few large clusters hold most of the data: the {sandwich.clusters:,} are worth "
            f"{sandwich.effective_clusters:.1f} of equal size, so intervals may be too narrow. "
            "Check the result without the largest."
        )


def _misfit(pooled: Pooled, estimates: Estimates) -> Iterator[str]:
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
        MISFIT_IN_OWN_HALF_WIDTHS * interval_factor(estimates.degrees) * everyone.excess_se,
        MISFIT_IN_START_ERRORS * start_error,
        MISFIT_IN_DEVIATIONS * start_error * math.sqrt(everyone.episodes),
        1e-6 * abs(everyone.mean_return),
    )
    # The mean return lacks what follows the longest episode, and the model does not.
    unseen = pooled.everyone.by_step.share_unseen * estimates.value_norm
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


def _out_of_range(estimates: Estimates) -> Iterator[str]:
    everyone = estimates.everyone
    shown = [everyone, *estimates.named_sets.values()]
    is_shown = estimates.return_range.excludes(np.array([own.start_value for own in shown])).any()
    if is_shown or estimates.out_of_range > MANY_OUT_OF_RANGE * everyone.episodes:
        yield (
            f"The model gives {estimates.out_of_range:,} of {everyone.episodes:,} episodes a start "
            f"value outside the range of the returns ({estimates.return_range}). "
            "Let it bend, with --bins or --interactions."
        )


def _censoring(pooled: Pooled, estimates: Estimates) -> Iterator[str]:
    description = pooled.description
    horizon = pooled.options.horizon
    if horizon and estimates.everyone.mean_return is None:
        yield (
            f"Too few episodes are followed up to the horizon of {horizon:g}, so there is no "
            "mean return, and the model may leave out what comes later. Choose a shorter --horizon."
        )
    # Where no episode ever terminates, the recording stops by design.
    censored = description.censored_episodes
    if pooled.censored_share > MANY_CENSORED and censored < description.episodes:
        yield (
            f"{censored / description.episodes:.0%} of the episodes are censored. All figures "
            "assume that these would have gone on like the others. If they were lost because they "
            "went well or badly, the intervals do not hold. Check why they ended, or choose a "
            "--horizon that most of them reach."
        )


def _lopsided(estimates: Estimates) -> Iterator[str]:
    groups = _not_few(estimates.named_groups)
    names = [name for name, own in groups.items() if own.lopsided]
    if estimates.lopsided and estimates.everyone.episodes >= FEW_EPISODES:
        names = ["the whole data set"]
    if names:
        yield (
            f"A few episodes with rare or extreme returns decide the result for {listing(names)}, "
            "so intervals may be too narrow on that side. Gather more episodes, or cap the rewards."
        )


def _all_alike(estimates: Estimates) -> Iterator[str]:
    sets = estimates.named_sets
    if estimates.everyone.mean_return_se == 0:
        sets = {"the whole data set": estimates.everyone}
    if names := [name for name, own in _not_few(sets).items() if own.mean_return_se == 0]:
        yield (
            f"Every return is the same for {listing(names)}, so the interval has no width. "
            "An outcome that n episodes never show may still have a chance of 3 in n. "
            "Gather more episodes before ruling it out."
        )


def _not_few(sets: dict[str, SetEstimates]) -> dict[str, SetEstimates]:
    """The others get a warning for their size."""
    return {name: own for name, own in sets.items() if own.episodes >= FEW_EPISODES}


def _few_episodes(estimates: Estimates) -> Iterator[str]:
    if estimates.everyone.episodes < FEW_EPISODES:
        return  # The warning about few clusters has said it.
    few = [name for name, own in estimates.named_sets.items() if own.episodes < FEW_EPISODES]
    if few:
        yield (
            f"There are fewer than {FEW_EPISODES} episodes for {listing(few)}, so their own "
            "intervals may be wrong. Rank by the shrunk excess, or merge them with others."
        )


def _rare_levels(pooled: Pooled) -> Iterator[str]:
    options = pooled.options
    design = pooled.design
    if pooled.everyone.episodes < FEW_CLUSTERS:
        return  # The warning about few clusters has said it.
    if design.has_ridge:
        return  # It is there for rare levels.
    # Cut periods and weighted rows would not give counts, but first rows do.
    by_first_rows = options.stop or options.weights == "sites"
    first_rows = pooled.everyone.start_features.to_array()
    counts = first_rows if by_first_rows else pooled.sums.row_features
    rare = [
        name
        for term, own in design.features_by_term()
        if term.factors == 1 and term.groups and term.groups[0].edges is None
        for name, count in zip(term.names(np.arange(term.size)), counts[own], strict=True)
        if 0 < round(count) < FEW_EPISODES
        and term.groups[0].column not in (options.site, *options.by)
    ]
    if rare:
        yield (
            f"These levels occur fewer than {FEW_EPISODES} times, so intervals that involve them "
            f"may be too narrow: {listing(rare)}. Merge them with other levels."
        )
