"""Start values that can be true: on the level of what happened, and in the range of the returns.

Where the features cannot tell first rows from later ones, a model that is right for rows in general
is off for first rows. No trace mends that, so all start values are moved by what they miss overall.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hftd.inference.comparisons import SetFigures
from hftd.inference.fitted import LoggedModel
from hftd.inference.pooling import Pooled
from hftd.inference.small_samples import interval_factor
from hftd.results.model import ReturnRange
from hftd.site.bounds import ALWAYS_TRIED, SMALLEST_SHARE_IN_A_PILE, BoundCounts
from hftd.types import Floats

SMALLEST_PILE = 5
# A misfit must be beyond chance, and large enough to spoil the start value's interval.
MISFIT_IN_OWN_HALF_WIDTHS = 1.3
MISFIT_IN_START_ERRORS = 0.6
MISFIT_IN_DEVIATIONS = 0.005
ROUNDING = 1e-6


def has_misfit(
    pooled: Pooled,
    logged: LoggedModel,
    everyone: SetFigures,
    sites: Iterable[SetFigures],
    degrees: float,
) -> bool:
    """Tell whether the model's start value is clearly not the mean return."""
    excess = everyone.excess
    if pooled.options.weights == "sites":
        # The model is then right for the average site, and not for the average episode.
        excesses = [site.excess for site in sites if site.excess is not None]
        excess = float(np.mean(excesses)) if excesses else None
    if excess is None or everyone.mean_return is None or everyone.excess_se is None:
        return False
    start_error = everyone.start_value_se or 0.0
    smallest_misfit = max(
        MISFIT_IN_OWN_HALF_WIDTHS * interval_factor(degrees) * everyone.excess_se,
        MISFIT_IN_START_ERRORS * start_error,
        MISFIT_IN_DEVIATIONS * start_error * math.sqrt(everyone.episodes),
        ROUNDING * abs(everyone.mean_return),
    )
    # The mean return lacks what follows the longest episode, and the model does not.
    unseen = pooled.moments.everyone.by_step.share_unseen * logged.spread.value_norm
    return abs(excess) > smallest_misfit + 2 * unseen


def may_shift(pooled: Pooled) -> bool:
    """Tell whether a misfit is the features' fault, in a fit that is free to mend it."""
    options = pooled.options
    is_free = options.chooses_trace and options.weights != "sites" and not options.horizon
    # Where the features hold the state, it is censoring that has biased the mean return.
    return is_free and bool(pooled.problem.trace or not pooled.description.censored_episodes)


def is_kaplan_meier(pooled: Pooled) -> bool:
    """Tell whether the model has nothing but its clock, and so is the mean return on a grid."""
    options = pooled.options
    has_only_a_clock = options.has_periods and pooled.design.clock and not options.feature_columns
    is_censored = pooled.description.censored_episodes > 0 or options.origin is not None
    return bool(has_only_a_clock and is_censored and options.weights != "sites")


def shifted(figures: SetFigures, shift: float, shift_error: float) -> SetFigures:
    error = figures.start_value_se
    error = None if error is None else math.hypot(error, shift_error)
    return replace(figures, start_value=figures.start_value + shift, start_value_se=error)


def within(figures: SetFigures, possible: ReturnRange) -> SetFigures:
    return replace(figures, start_value=float(possible.nearest(np.array(figures.start_value))))


def return_range(pooled: Pooled, bounds: Floats, counts: BoundCounts) -> ReturnRange:
    """Return the range that returns can have, from the counts at some candidate `bounds`."""
    options = pooled.options
    terminated = pooled.description.episodes - pooled.description.censored_episodes
    pile = max(SMALLEST_PILE, SMALLEST_SHARE_IN_A_PILE * terminated)
    is_binary = counts.returns_at[: len(ALWAYS_TRIED)].sum() == terminated
    plausible = (bounds == 0) | (counts.returns_at >= (1 if is_binary else pile))
    # Returns that are all alike bound nothing but their sign.
    floors = plausible & (counts.returns_below == 0) & (counts.returns_above > 0)
    ceilings = plausible & (counts.returns_above == 0) & (counts.returns_below > 0)
    if options.has_windows:
        # A window may hold any part of a return, or none of it.
        floors &= bounds <= 0
        ceilings &= bounds >= 0
    rate = options.rate if options.has_periods and not options.reward else None
    return ReturnRange(
        low=max(bounds[floors].tolist(), default=None),
        high=min(bounds[ceilings].tolist(), default=None),
        rate=None if isinstance(rate, str) else rate,
        gamma=options.gamma,
    )
