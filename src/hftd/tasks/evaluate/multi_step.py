"""TD with as many earlier ratios as it takes for its errors to be uncorrelated with what is left.

With no earlier ratio it is `td`. With all it would be the doubly robust estimate.
"""

import math
from dataclasses import dataclass

import numpy as np

from hftd.display.blocks import LIMIT_95
from hftd.inference.estimate import EVERYONE
from hftd.site.policies.aftereffects import LAGS, TRACES
from hftd.site.resampling import REPLICATES
from hftd.tasks.evaluate.estimates import CandidateEstimates
from hftd.types import Floats

CHANCE_OF_A_FALSE_ALARM = 0.005
# A smaller effect, in the estimate's standard errors, would not spoil its interval.
SPOILING_IN_ERRORS = 0.6
# An effect of so many of its own standard errors is no proof, but too likely to be left out.
SUSPICIOUS_IN_ERRORS = 2.7
FEWEST_EFFECTIVE_DECISIONS = 200


@dataclass(frozen=True)
class MultiStep:
    """A candidate's figures over all episodes.

    Attributes:
        lags: How many earlier ratios each TD error is multiplied by.
        correction: What that adds to TD's value and to its difference.
        doubt: A standard error for an effect that it may lack. The other two include it.
    """

    lags: int
    correction: float
    doubt: float
    value_se: float | None
    difference_se: float | None


def affordable_lags(estimates: CandidateEstimates, factor: float) -> int:
    """Return the most lags that make the difference at most so many times as noisy as TD's."""
    of_td = estimates.everyone.difference.start_value_se or 0.0
    for lags in range(1, LAGS):
        _, error = _standard_errors(estimates, estimates.aftereffects[:lags, 1:].sum(axis=0))
        if not (0 < error <= factor * of_td and _has_enough_runs(estimates, lags)):
            return lags - 1
    return LAGS - 1


def _has_enough_runs(estimates: CandidateEstimates, lags: int) -> bool:
    support = estimates.fitted.support
    effective = support.count * (support.effective_decisions / support.count) ** (lags + 1)
    return effective >= FEWEST_EFFECTIVE_DECISIONS


def fewest_lags(estimates: CandidateEstimates, least: int = 0) -> MultiStep | None:
    """Return the first estimate that leaves no clear effect out, if the data can bear one."""
    from scipy.special import stdtrit

    degrees = min(REPLICATES, estimates.effective_clusters - 1)
    overall = estimates.everyone
    if overall.difference.start_value_se is None or degrees < 1:
        return MultiStep(0, 0.0, 0.0, overall.doubly_robust.start_value_se, None)
    for lags in range(least, LAGS):
        if lags and not _has_enough_runs(estimates, lags):
            break
        added = estimates.aftereffects[:lags].sum(axis=0)
        value_se, difference_se = _standard_errors(estimates, added[1:])
        left = _left_out(estimates.aftereffects, lags)
        effects = left[:, 0] * (abs(left[:, 0]) > SPOILING_IN_ERRORS * difference_se)
        effects *= abs(effects) > 1e3 * estimates.rounding
        errors = np.sqrt(np.square(left[:, 1:]).mean(axis=1))
        if (
            abs(effects) > -stdtrit(degrees, CHANCE_OF_A_FALSE_ALARM / 2 / len(left)) * errors
        ).any():
            continue
        is_suspicious = abs(effects) > SUSPICIOUS_IN_ERRORS * errors
        # However noisy, the sum of all late effects must not reverse a clear difference.
        difference = overall.difference.start_value + added[0]
        is_clear = abs(difference) > LIMIT_95 * difference_se
        is_suspicious[-1] |= is_clear and (difference + effects[-1]) * difference <= 0
        # The interval then reaches as far as that of the estimate with the effect added.
        doubt = float((abs(effects) / LIMIT_95 + errors)[is_suspicious].max(initial=0.0))
        widened = (math.hypot(error, doubt) for error in (value_se, difference_se))
        return MultiStep(lags, float(added[0]), doubt, *widened)
    return None


def _left_out(tests: Floats, lags: int) -> Floats:
    """Return the tests of what follows the first so many lags."""
    with_ratios, of_actions, over_all_lags = np.split(tests, [LAGS, 2 * LAGS])
    covered = np.power.outer(TRACES, np.arange(lags)) @ of_actions[:lags]
    return np.vstack([with_ratios[lags:], of_actions[lags:], over_all_lags - covered])


def _standard_errors(estimates: CandidateEstimates, added: Floats) -> tuple[float, float]:
    """Return those of the value and of the difference, given the replicates of what is added."""
    mean_start = estimates.episode_sets[EVERYONE].mean_start
    of_value = mean_start @ estimates.fitted.sensitivity.replicates
    of_difference = of_value - mean_start @ estimates.logged.sensitivity.replicates
    overall = estimates.everyone

    def with_added(error: float | None, replicates: Floats) -> float:
        if not added.any():
            return error or 0.0
        # What the replicates lack of TD's own variance, such as the draw of the first states.
        lacking = (error or 0.0) ** 2 - np.square(replicates).mean()
        return math.sqrt(np.square(replicates + added).mean() + max(0.0, lacking))

    return (
        with_added(overall.doubly_robust.start_value_se, of_value),
        with_added(overall.difference.start_value_se, of_difference),
    )
