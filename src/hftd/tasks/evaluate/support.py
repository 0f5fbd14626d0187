"""Which of a candidate's estimates the data support, and which of those leads.

`benchmarks/verdicts.py` measures how often that gives a wrong verdict, or none.
"""

import math
from dataclasses import dataclass

from hftd.errors import listing
from hftd.inference.comparisons import SetFigures
from hftd.inference.estimate import SetKey
from hftd.inference.small_samples import interval_factor
from hftd.results.evaluation.rows import Estimator
from hftd.results.model import Model
from hftd.tasks.evaluate.estimates import CandidateEstimates
from hftd.tasks.evaluate.multi_step import (
    SPOILING_IN_ERRORS,
    MultiStep,
    affordable_lags,
    fewest_lags,
)

# Shares of a candidate's decisions that the logs never show.
SOME_UNSUPPORTED = 0.02
MUCH_UNSUPPORTED = 0.05
SUPPORT_IN_ERRORS = 3
FEW_EFFECTIVE_DECISIONS = 20
# With fewer effective episodes, an estimate's own standard error is no guide.
FEWEST_FOR_DOUBLY_ROBUST = 20
FEWEST_FOR_IMPORTANCE_SAMPLING = 150
EVEN_SHARE = 0.4
# Heavy tails leave fewer degrees of freedom only where one or two episodes decide an estimate.
FEWEST_DEGREES = 4
# A standard error includes the bias, which at this share is as large as the noise.
BIAS_IN_ERRORS = 0.7
# Further out, either the model is wrong, or the candidate has returns unlike any in the logs.
BEYOND_IN_ERRORS = 3
# A check that is so far from TD contradicts it.
GAP_IN_OWN_HALF_WIDTHS = 1.5
# Up to this factor on the standard error, it is worth not relying on the features.
AFFORDABLE_NOISE = 2.0

MISSED_STATE = "the features miss part of the state"


@dataclass(frozen=True)
class Supported:
    """What the data support of one candidate.

    Attributes:
        estimators: Those whose intervals can be trusted.
        headline: The one that leads, if there is one.
        stepped: The figures of `td` or `multi_step`, if one of them is supported.
        flaw_of_td: Why TD is not among them, in a few words.
        cause: Why none is, likewise.
    """

    estimators: list[Estimator]
    headline: Estimator | None
    stepped: MultiStep | None
    flaw_of_td: str | None
    cause: str | None

    @property
    def correction(self) -> float:
        return self.stepped.correction if self.stepped else 0.0

    @property
    def doubt(self) -> float:
        return self.stepped.doubt if self.stepped else 0.0


def supported(estimates: CandidateEstimates, logged: Model) -> Supported:
    """Return what is supported. The `logged` policy's model knows the range of the returns."""
    if cause := _flaw_of_ratios(estimates):
        return Supported([], None, None, cause, cause)
    checks = _trusted_checks(estimates)
    flaw = _flaw_of_model(estimates, logged)
    stepped = None if flaw else fewest_lags(estimates)
    if stepped and not stepped.lags and not _is_contradicted(estimates, checks):
        prefers_check = "doubly_robust" in checks and _prefers_doubly_robust(estimates)
        if not prefers_check and (cautious := _cautious(estimates)):
            return Supported(["td", "multi_step", *checks], "multi_step", cautious, None, None)
        headline: Estimator = "doubly_robust" if prefers_check else "td"
        return Supported(["td", *checks], headline, stepped, None, None)
    flaw = flaw or MISSED_STATE
    if "doubly_robust" in checks:
        return Supported(checks, "doubly_robust", None, flaw, None)
    if stepped and stepped.lags:
        return Supported(
            ["multi_step", *checks], "multi_step", _cautious(estimates) or stepped, flaw, None
        )
    return Supported([], None, None, flaw, f"{flaw}, and too few episodes follow it throughout")


def unsupported(estimates: CandidateEstimates) -> tuple[float, list[str]]:
    """Return the share of its decisions that the logs clearly never show, and such levels.

    The share is negative if the ratios are too large to be true.
    """
    support = estimates.fitted.support
    share = support.unsupported_share
    share *= abs(share) > SUPPORT_IN_ERRORS * support.unsupported_share_se
    levels, share_of_levels = _unseen_levels(estimates)
    return (share, []) if share < -SOME_UNSUPPORTED else (max(share, share_of_levels), levels)


def is_withheld(estimates: CandidateEstimates, key: SetKey) -> bool:
    """Tell whether a study's small cells keep too much of what it would do from a set's figures."""
    return estimates.fitted.support.withheld_share(key.label) > SOME_UNSUPPORTED


def disagrees(figures: SetFigures, factor: float, rounding: float) -> bool:
    """Tell whether a check is more than so many of its standard errors from TD, and matters."""
    if figures.excess is None or figures.excess_se is None:
        return False
    spoiling = SPOILING_IN_ERRORS * (figures.start_value_se or 0.0)
    return abs(figures.excess) > max(factor * figures.excess_se, spoiling, 1e3 * rounding)


def _flaw_of_ratios(estimates: CandidateEstimates) -> str | None:
    """Return why no estimate holds, if the ratios are at fault."""
    support = estimates.fitted.support
    share, levels = unsupported(estimates)
    if not estimates.propensities.converged:
        return "the model of the propensities did not converge"
    if -share > MUCH_UNSUPPORTED:
        return f"its ratios average {1 - share:.3g}, so some probabilities are wrong"
    if share > MUCH_UNSUPPORTED:
        where = f", as with {listing(levels, 3)}" if levels else ""
        return f"the logs never show about {share:.0%} of what it would do{where}"
    if (withheld := support.withheld_share()) > SOME_UNSUPPORTED:
        return f"the sites' min_cell withholds about {withheld:.0%} of what it would do"
    # A row that outweighs the others is fitted exactly, so it shows in no standard error.
    if support.effective_decisions < min(FEW_EFFECTIVE_DECISIONS, support.count / 4):
        return f"as few as {support.effective_decisions:.2g} decisions would decide its value"
    return None


def _unseen_levels(estimates: CandidateEstimates) -> tuple[list[str], float]:
    """Return the unseen levels of the term in which they have the most rows, and their share."""
    pooled = estimates.pooled
    design = pooled.design
    if design.has_ridge:
        return [], 0.0  # It is there for rare levels.
    shares = pooled.moments.td.mean_row * estimates.fitted.unseen
    by_term = [span for term, span in design.features_by_term() if term.groups and not term.numbers]
    features = max(by_term, key=lambda span: shares[span].sum(), default=range(0))
    names = design.names()
    largest_first = sorted(features, key=lambda feature: -shares[feature])
    levels = [names[feature] for feature in largest_first if shares[feature]]
    return levels, float(shares[features].sum())


def _trusted_checks(estimates: CandidateEstimates) -> list[Estimator]:
    """Both multiply an episode's ratios, which a sample can bear only if they vary little."""
    support = estimates.fitted.support
    episodes = estimates.pooled.description.episodes
    # True products average 1. If these fall short, the sample lacks the episodes that count most.
    mean = support.products / episodes
    error = math.sqrt(max(0.0, support.product_squares / episodes - mean**2) / episodes)
    if not support.clipped and 1 - mean > max(MUCH_UNSUPPORTED, SUPPORT_IN_ERRORS * error):
        return []
    overall = estimates.everyone
    checks: list[Estimator] = []
    # A huge weight on the way counts even if later ratios bring it down again.
    effective = min(support.effective_episodes, episodes**2 / (support.peak_squares or math.inf))
    difference = overall.difference
    is_dominated = difference.degrees < min(FEWEST_DEGREES, (difference.clusters - 1) / 2)
    if is_enough(effective, episodes) and difference.mean_return is not None and not is_dominated:
        checks.append("doubly_robust")
    # Without a model, nothing stands in for long episodes that the sample happens to lack.
    expected = min(support.effective_episodes, episodes**2 / support.expected_squares)
    is_even = support.effective_episodes >= EVEN_SHARE * episodes
    if is_even or expected >= FEWEST_FOR_IMPORTANCE_SAMPLING:
        checks.append("importance_sampling")
    return checks


def is_enough(effective_episodes: float, episodes: int) -> bool:
    """Tell whether the doubly robust estimate of so many episodes has an interval that holds."""
    return effective_episodes >= min(FEWEST_FOR_DOUBLY_ROBUST, episodes / 3)


def _flaw_of_model(estimates: CandidateEstimates, logged: Model) -> str | None:
    fitted = estimates.fitted
    if fitted.solution.unstable:
        return "TD is unstable under its ratios"
    if estimates.pooled.solver.flaw(fitted.solution) or not fitted.sensitivity.converged:
        return "its model did not converge"
    value = estimates.everyone.doubly_robust
    beyond = abs(value.start_value - logged.nearest_start_value(value.start_value))
    if beyond > max(BEYOND_IN_ERRORS * (value.start_value_se or math.inf), estimates.rounding):
        return "its model's value lies far outside the range of the logged returns"
    error = estimates.everyone.difference.start_value_se or math.inf
    is_biased = abs(estimates.bias) > max(BIAS_IN_ERRORS * error, estimates.rounding)
    if is_biased and not _has_given_trace(estimates):
        return "the features are too many for their rows, or the ridge too large"
    return None


def _is_contradicted(estimates: CandidateEstimates, checks: list[Estimator]) -> bool:
    """Where a few episodes decide the check, a gap says more about them than about TD."""
    overall = estimates.everyone
    return (
        "doubly_robust" in checks
        and not overall.difference.lopsided
        and any(
            disagrees(
                each, GAP_IN_OWN_HALF_WIDTHS * interval_factor(each.degrees), estimates.rounding
            )
            for each in (overall.doubly_robust, overall.difference)
        )
    )


def _prefers_doubly_robust(estimates: CandidateEstimates) -> bool:
    """The tests miss a small bias, so the estimate that needs none leads where it costs little."""
    pooled = estimates.pooled
    difference = estimates.everyone.difference
    if _has_given_trace(estimates) or not (difference.mean_return_se and difference.start_value_se):
        return False
    cost = difference.mean_return_se / difference.start_value_se
    if estimates.propensities.sites_differ:
        return cost <= 2 * AFFORDABLE_NOISE
    # With one step to an episode, TD is doubly robust itself.
    has_later_steps = pooled.description.has_several_rows or bool(pooled.options.stop)
    return has_later_steps and cost <= AFFORDABLE_NOISE


def _cautious(estimates: CandidateEstimates) -> MultiStep | None:
    """Return a learned rule's estimate with all earlier ratios that cost little.

    It may lead far from the logged states. Values that are only roughly right then bias TD by more
    than the tests can see.
    """
    pooled = estimates.pooled
    design = pooled.design
    is_table = len(design.column_kinds) == len(design.levels) == 1 and not design.clock
    has_later_steps = pooled.description.has_several_rows
    if not (estimates.is_learned and has_later_steps) or is_table or _has_given_trace(estimates):
        return None
    lags = affordable_lags(estimates, AFFORDABLE_NOISE)
    return fewest_lags(estimates, lags) if lags else None


def _has_given_trace(estimates: CandidateEstimates) -> bool:
    return estimates.pooled.options.trace != "auto"
