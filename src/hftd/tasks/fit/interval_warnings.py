"""A warning for each way in which an interval may be wrong that the data cannot settle.

`benchmarks/intervals.py` measures how often each is given, and how often intervals hold.
"""

from collections.abc import Iterator, Mapping

from hftd.errors import listing
from hftd.inference.comparisons import FEW_EPISODES, SetFigures
from hftd.inference.estimate import EVERYONE, SetKey
from hftd.inference.fitted import shorter_horizon
from hftd.inference.pooling import Pooled
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.tasks.fit.estimates import FitEstimates

FEW_CLUSTERS = 20
FEW_EFFECTIVE_CLUSTERS = 10
MANY_CENSORED = 0.15


def interval_warnings(estimates: FitEstimates) -> Iterator[str]:
    pooled = estimates.pooled
    yield from _few_clusters(estimates)
    yield from _misfit(pooled, estimates)
    yield from _censoring(pooled, estimates)
    yield from _few_at_risk(estimates)
    yield from _lopsided(estimates)
    yield from _all_alike(estimates)


def _few_clusters(estimates: FitEstimates) -> Iterator[str]:
    meat = estimates.meat
    if meat.matrix is None:
        yield "There are no standard errors, since they need two or more episodes or clusters."
    elif meat.clusters < FEW_CLUSTERS:
        yield (
            f"Intervals rest on only {meat.clusters} clusters. They allow for that, but so few "
            "cannot show a rare outcome."
        )
    elif meat.effective_clusters < FEW_EFFECTIVE_CLUSTERS:
        yield (
            f"A few large clusters hold most of the data: the {meat.clusters:,} are worth "
            f"{meat.effective_clusters:.1f} of equal size. Intervals allow for that, but so few "
            "cannot show a rare outcome."
        )


def _misfit(pooled: Pooled, estimates: FitEstimates) -> Iterator[str]:
    if not estimates.has_misfit or estimates.start_shift:
        return
    causes = []
    if (
        not pooled.options.chooses_trace
        or pooled.options.weights == "sites"
        or pooled.problem.trace
    ):
        causes.append("the features miss part of the state")
    if pooled.description.censored_episodes:
        causes.append("censoring depends on the features, which biases the mean return")
    everyone = estimates.everyone
    remedy = " Leave out --trace and --method to have the trace chosen."
    yield (
        f"The model's start value, {everyone.start_value:.4g}, is far from the mean return, "
        f"{everyone.mean_return:.4g}"
        + (f": {', or '.join(causes)}." if causes else ".")
        + remedy * (not pooled.options.chooses_trace and not pooled.options.has_windows)
    )


def _censoring(pooled: Pooled, estimates: FitEstimates) -> Iterator[str]:
    description = pooled.description
    horizon = pooled.options.horizon
    is_unreached = horizon and estimates.everyone.mean_return is None
    if is_unreached and not (estimates.logged.flaw or pooled.options.history):
        yield (
            f"Too few episodes are followed up to the horizon of {horizon:g}, so there is no "
            f"mean return. {shorter_horizon(pooled.options)}"
        )
    options = pooled.options
    has_one_end = options.until is not None and not options.until_column
    if has_one_end and (options.time or options.ends == "terminal"):
        return  # Then only the calendar censors an episode.
    # Where no episode ever terminates, the recording stops by design.
    censored = description.censored_episodes
    censored_share = pooled.moments.censored_weight / description.episodes
    if censored_share > MANY_CENSORED and censored < description.episodes:
        yield (
            f"{censored / description.episodes:.0%} of the episodes are censored. All figures "
            "assume that these would have gone on like the others. If they were lost because they "
            "went well or badly, the intervals do not hold. Check why they ended. Or choose a "
            "--horizon that most of them reach."
        )


def _few_at_risk(estimates: FitEstimates) -> Iterator[str]:
    """With late entry, a few early episodes can decide what share of all goes on."""
    if estimates.pooled.options.origin is None:
        return
    sets = {"the whole data set": (estimates.sets[EVERYONE], estimates.everyone)}
    sets |= {str(key): (estimates.sets[key], each) for key, each in estimates.groups.items()}
    names = []
    for name, (episodes, figures) in sets.items():
        at_risk = episodes.by_step[str(Statistic(MEAN_RETURN))].table[0]
        if figures.mean_return is not None and (at_risk[: at_risk.argmax()] < FEW_EPISODES).any():
            names.append(name)
    if names:
        yield (
            f"For a time after the origin, fewer than {FEW_EPISODES} episodes are at risk in "
            f"{listing(names)}. What happens to those few decides the result, and the interval "
            "may be too narrow. Choose a later --origin."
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
    """The others have borrowed their variance."""
    return {name: figures for name, figures in sets.items() if figures.episodes >= FEW_EPISODES}
