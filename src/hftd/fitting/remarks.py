"""A fit's warnings, about what may mislead, and its notes, about what always holds."""

from collections.abc import Iterator

from hftd.errors import listing
from hftd.fitting import agreement
from hftd.fitting.estimates import Estimates
from hftd.fitting.pooling import Pooled
from hftd.fitting.results import HoldoutResult
from hftd.fitting.small_cells import account
from hftd.fitting.solution import Solution
from hftd.fitting.training import ROUNDING
from hftd.fitting.wide.resampling import REPLICATES
from hftd.fitting.wide.solving import MOST_SOLVED_SETS


def data_warnings(pooled: Pooled) -> Iterator[str]:
    description = pooled.description
    options = pooled.options
    # A site that keeps its counts to itself is taken to be of the mean size.
    rows = dict.fromkeys(pooled.writing, description.transitions // max(1, len(pooled.writing)))
    rows |= {name: own.transitions for name, own in pooled.census.items()}
    names = dict(pooled.setup.level_names)
    if options.policies:
        names[options.policies.action] = pooled.setup.agreed_actions.spelled
    yield from agreement.warnings(pooled.writing, rows, names)
    if description.empty_sites:
        empty = listing(sorted(description.empty_sites), 20)
        yield f"These sites have no transitions, and take no part in training: {empty}."
    if dropped := description.dropped_episodes:
        yield f"Episodes dropped for a missing value: {dropped:,}."
    if imputed := description.imputed_numbers:
        yield f"Missing numbers replaced by their column's pooled mean: {imputed:,}."
    if not (options.episode or options.terminal or options.truncated or options.stop):
        yield "Without --episode, all rows of a site count as one episode."
    if options.start and description.times.unlike_from_0:
        yield (
            f"Not every episode starts at '{options.start}' = 0. Time is counted from each one's "
            "first start, and not as a late entry. If an episode has several rows, give --episode."
        )
    for column, levels in pooled.groups.items():
        if withheld := description.episodes - sum(own.episodes for own in levels.values()):
            yield (
                f"Episodes left out of the groups by '{column}', since their site has fewer than "
                f"its min_episodes at their level: {withheld:,}. Merge rare levels."
            )
    yield from account.warnings(pooled.withheld)
    yield from pooled.warnings


def training_warnings(solution: Solution, pooled: Pooled) -> Iterator[str]:
    if pooled.is_wide and not pooled.options.automatic_step:
        yield "--step-size has no effect, since a wide fit has one for each feature. Leave it out."
    if solution.shaky:
        yield (
            "TD may be unstable on these data, so the values of rare levels whose episodes are "
            "censored can be far off. Use a larger --ridge, a smaller gamma or a --horizon."
        )
    if not solution.intervals_converged:
        yield "The solves for the intervals did not settle, so those are rough. Raise the --ridge."
    gap = solution.gaps[-1]
    is_close = gap <= max(solution.tolerance * solution.tightening, ROUNDING)
    if solution.converged if pooled.is_wide else is_close:
        return
    distance = f"{100 * gap / solution.tightening:.2g}% from the pooled solution"
    unfinished = f"Training had not converged after {solution.rounds:,} rounds"
    if solution.converged:
        yield f"{pooled.method} settled {distance}."
    elif pooled.is_wide:
        yield f"{unfinished}, and may be {distance}. Allow more --rounds, or raise the --ridge."
    else:
        yield f"{unfinished}, and is {distance}. Allow more --rounds, or use --method lstd."


def silence_warnings(silent_sites: list[str]) -> Iterator[str]:
    if silent_sites:
        names = listing(silent_sites)
        yield f"Intervals and comparisons leave out the sites that did not answer: {names}."


def holdout_warnings(holdout: HoldoutResult | None) -> Iterator[str]:
    if holdout and not holdout.groups[-1].rows:
        yield "No held-out episode has a return to compare with. Hold out more episodes."
    elif holdout and (censored := holdout.censored_episodes):
        yield (
            f"Held-out episodes that are censored, and so not scored: {censored:,}. "
            "The rest may be shorter than is typical."
        )


def what_intervals_cover(pooled: Pooled) -> str:
    shrinkage = ", nor the ridge's shrinkage" if pooled.ridge else ""
    return (
        "Intervals cover sampling noise. "
        f"They do not cover the bias of the chosen features{shrinkage}."
    )


def notes(
    pooled: Pooled, solution: Solution, estimates: Estimates, all_bytes: int
) -> Iterator[str]:
    yield what_intervals_cover(pooled)
    if pooled.is_wide:
        more_sets = len(estimates.named_sets) >= MOST_SOLVED_SETS
        of_sets = f", and of all but the {MOST_SOLVED_SETS - 1} largest sites and groups,"
        yield (
            f"Standard errors of coefficients and predictions{of_sets * more_sets} come from "
            f"{REPLICATES} resamples. Each may be off by an eighth, which its interval allows for."
        )
    if (site := pooled.options.site) in pooled.options.feature_columns:
        yield (
            "The model has each site's own effect, so excesses do not compare the sites. "
            f"For that, leave out '{site}', and what belongs to one site alone."
        )
    censored = pooled.description.censored_episodes
    if censored and pooled.options.stop:
        yield f"Episodes that are censored, and count up to their last stop: {censored:,}."
    elif censored:
        yield f"Last rows of censored episodes, used only as next states: {censored:,}."
    yield from _missing_mean_returns(estimates)
    everyone = estimates.everyone
    unseen = pooled.everyone.by_step.share_unseen
    if unseen * abs(everyone.mean_return or 0) > (everyone.mean_return_se or 0):
        yield (
            f"The mean return leaves out what follows the longest episode, about "
            f"{100 * unseen:.2g}% of it, which its interval does not cover. Give a --horizon."
        )
    if solution.training_bytes and not pooled.is_wide:
        lstd_bytes = all_bytes - solution.training_bytes
        yield (
            f"lstd would have sent fewer bytes: {lstd_bytes:,} against {all_bytes:,} "
            f"for {pooled.method}."
        )


def _missing_mean_returns(estimates: Estimates) -> Iterator[str]:
    # A site that fell silent has no clusters, and a warning of its own.
    sets = {name: own for name, own in estimates.named_sites.items() if own.clusters}
    sets |= estimates.named_groups
    if estimates.everyone.mean_return is None:
        sets = {"all episodes together": estimates.everyone}
    if missing := [name for name, own in sets.items() if own.mean_return is None]:
        yield (
            f"There is no mean return for {listing(missing)}, since more than 1% of it may lie "
            "beyond the longest episode. Give a --horizon that the episodes reach."
        )
