"""When not to trust a candidate's figures. `benchmarks/off_policy.py` measures how often."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hftd.errors import listing
from hftd.inference.comparisons import SetFigures
from hftd.inference.estimate import EVERYONE
from hftd.inference.pooling import Pooled
from hftd.inference.small_samples import CONFIDENCE, interval_factor
from hftd.tasks.evaluate.estimates import CandidateEstimates
from hftd.tasks.fit.interval_warnings import FEW_EPISODES

FEW_EFFECTIVE_EPISODES = 100
FEW_EFFECTIVE_DECISIONS = 20
# A standard error includes the bias, which at this share is as large as the noise.
BIAS_IN_ERRORS = 0.7
# With fewer, the checks' own standard errors are no guide.
FEWEST_FOR_A_CHECK = 30
# With more uneven weights, a sample lacks the long episodes, and its standard error hides that.
SMALLEST_SHARE_FOR_IMPORTANCE_SAMPLING = 0.5
# Shares of a candidate's decisions that the logs never show.
SOME_UNSUPPORTED = 0.02
MUCH_UNSUPPORTED = 0.05
SUPPORT_IN_ERRORS = 3
# A gap must be beyond chance, and large enough to spoil the headline's interval.
GAP_IN_OWN_HALF_WIDTHS = 1.4
GAP_IN_HEADLINE_ERRORS = 0.6
CHANCE_OF_A_FALSE_ALARM_AMONG_SETS = (1 - CONFIDENCE) / 20


class PolicyWarning(NamedTuple):
    """A warning. With an `objection`, which is its cause in a few words, there is no verdict."""

    text: str
    objection: str | None = None


def policy_warnings(estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    """Yield the warnings about one candidate, the gravest first."""
    pooled = estimates.pooled
    about_support = list(_support(pooled, estimates))
    yield from about_support
    yield from _training(estimates)
    # Without support the checks fail too, and for that reason.
    if not any(warning.objection for warning in about_support):
        yield from _disagreement(pooled, estimates)
    yield from _few_effective_decisions(estimates)
    yield from _overfitting(estimates)
    yield from _few_effective_episodes(pooled, estimates)
    yield from _lopsided(estimates)
    yield from _clipping(pooled, estimates)


def _support(pooled: Pooled, estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    name = estimates.fitted.name
    support = estimates.fitted.support
    share = support.unsupported_share
    is_clear = abs(share) > max(SOME_UNSUPPORTED, SUPPORT_IN_ERRORS * support.unsupported_share_se)
    if is_clear and share < 0:
        remedy = "Add features that explain the actions, or give --propensity."
        if pooled.setup.policies.propensity:
            remedy = "Check that each is the probability of the action that was taken."
        yield PolicyWarning(
            f"The ratios of '{name}' average {1 - share:.3g}, but true ones average at most 1, so "
            f"the propensities or its probabilities are wrong. {remedy}",
            "the probabilities do not add up" if -share > MUCH_UNSUPPORTED else None,
        )
        return
    levels, share_of_levels = _unseen_levels(pooled, estimates)
    share = max(share * is_clear, share_of_levels)
    if share > SOME_UNSUPPORTED:
        where = f", as with {listing(levels, 3)}" if levels else ""
        yield PolicyWarning(
            f"The logs never show about {share:.0%} of what '{name}' would do{where}. There, its "
            "value rests on other states and actions. Let it keep to actions that were tried.",
            "the logs never show some of what it does" if share > MUCH_UNSUPPORTED else None,
        )


def _unseen_levels(pooled: Pooled, estimates: CandidateEstimates) -> tuple[list[str], float]:
    """Return the unseen levels of the term in which they have the most rows, and their share."""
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


def _training(estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    fitted = estimates.fitted
    if fitted.solution.unstable:
        yield PolicyWarning(
            f"TD is unstable under the weights of '{fitted.name}', so its value can be far off. "
            "Use levels or --bins as features, a --ridge, a smaller gamma or a --horizon.",
            "TD is unstable for it",
        )
    if not (fitted.solution.converged and fitted.sensitivity.converged):
        yield PolicyWarning(
            f"The solves for '{fitted.name}' did not settle, so its figures are rough. "
            "Allow more --rounds, or raise the --ridge."
        )


def _disagreement(pooled: Pooled, estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    name = estimates.fitted.name
    effective_episodes = estimates.fitted.support.effective_episodes
    if effective_episodes < FEWEST_FOR_A_CHECK:
        return
    effective_share = effective_episodes / pooled.description.episodes
    overall = estimates.everyone
    checks = {
        "the doubly robust value": overall.doubly_robust,
        "importance sampling": overall.importance_sampling,
        "the doubly robust difference": overall.difference,
    }
    if effective_share < SMALLEST_SHARE_FOR_IMPORTANCE_SAMPLING:
        del checks["importance sampling"]
    gaps = [
        f"{check} is {figures.mean_return:.4g} against {figures.start_value:.4g}"
        for check, figures in checks.items()
        if _disagrees(figures, GAP_IN_OWN_HALF_WIDTHS * interval_factor(figures.degrees), estimates)
    ]
    sets = listing(_disagreeing_sets(estimates, effective_share))
    if gaps:
        yield PolicyWarning(
            f"For '{name}', the checks disagree with td beyond their noise: {'; '.join(gaps)}. "
            + f"It shows for {sets}. " * bool(sets)
            + "The features miss part of the state, or the propensities are wrong. Add features, "
            "or rely on the doubly robust figures.",
            None if _is_confirmed(estimates.everyone.difference) else "the checks disagree",
        )
    elif sets:
        yield PolicyWarning(
            f"For '{name}', the doubly robust figures disagree with td for {sets}. The policy may "
            "work in another way there. Rely on the doubly robust figures for these, or add "
            "features and --interactions that tell them apart."
        )


def _disagrees(figures: SetFigures, factor: float, estimates: CandidateEstimates) -> bool:
    if figures.excess is None or figures.excess_se is None:
        return False
    spoiling = GAP_IN_HEADLINE_ERRORS * (figures.start_value_se or 0.0)
    return abs(figures.excess) > max(factor * figures.excess_se, spoiling, 1e3 * estimates.rounding)


def _is_confirmed(difference: SetFigures) -> bool:
    """Tell whether the doubly robust difference is clear by itself, and has the headline's sign."""
    if difference.mean_return is None or difference.mean_return_se is None:
        return False
    half_width = interval_factor(difference.degrees) * difference.mean_return_se
    return bool(difference.mean_return * np.sign(difference.start_value) > half_width)


def _disagreeing_sets(estimates: CandidateEstimates, effective_share: float) -> list[str]:
    """Better outcomes throughout move the value alone, and other practice the difference alone."""
    from scipy.special import stdtrit

    sets = {
        key: [checks.doubly_robust, checks.difference]
        for key, checks in estimates.sets.items()
        if key != EVERYONE and checks.difference.episodes * effective_share >= FEWEST_FOR_A_CHECK
    }
    tail = CHANCE_OF_A_FALSE_ALARM_AMONG_SETS / max(1, len(sets)) / 2
    return [
        str(key)
        for key, both in sets.items()
        if all(_disagrees(figures, -stdtrit(figures.degrees, tail), estimates) for figures in both)
    ]


def _few_effective_decisions(estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    """A row that outweighs the others is fitted exactly, so it shows in no standard error."""
    support = estimates.fitted.support
    if support.effective_decisions < min(FEW_EFFECTIVE_DECISIONS, support.count / 4):
        yield PolicyWarning(
            f"The value of '{estimates.fitted.name}' rests on as little as "
            f"{support.effective_decisions:.2g} of {support.count:,.0f} decisions, so its interval "
            "does not hold. Check the smallest propensities, or gather more episodes.",
            "a few rows decide its value",
        )


def _overfitting(estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    bias = estimates.bias
    error = estimates.everyone.difference.start_value_se
    if error and abs(bias) > max(BIAS_IN_ERRORS * error, estimates.rounding):
        yield PolicyWarning(
            f"The model has many features for the rows that bear on '{estimates.fitted.name}', "
            f"which biases its value by about {bias:+.2g}. Its intervals are widened for that. "
            "Use fewer features, or a larger --ridge."
        )


def _few_effective_episodes(
    pooled: Pooled, estimates: CandidateEstimates
) -> Iterator[PolicyWarning]:
    fitted = estimates.fitted
    effective = fitted.support.effective_episodes
    episodes = pooled.description.episodes
    if effective < min(FEW_EFFECTIVE_EPISODES, episodes / 2):
        yield PolicyWarning(
            f"'{fitted.name}' has only {effective:.3g} effective episodes of {episodes:,}, too "
            "few for the checks, so its value rests on the features alone. Bring it closer to "
            "what was done, choose a shorter --horizon, or gather more episodes."
        )


def _lopsided(estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    if estimates.tails.lopsided and estimates.everyone.difference.episodes >= FEW_EPISODES:
        yield PolicyWarning(
            f"A few episodes with rare actions or extreme returns decide the result for "
            f"'{estimates.fitted.name}', so its intervals may be too narrow on that side. "
            "Gather more episodes, or cap the ratios with --clip."
        )


def _clipping(pooled: Pooled, estimates: CandidateEstimates) -> Iterator[PolicyWarning]:
    fitted = estimates.fitted
    if clipped := fitted.support.clipped:
        yield PolicyWarning(
            f"--clip {pooled.setup.policies.clip:g} has clipped the ratios of '{fitted.name}' "
            f"in {clipped:,} of {fitted.support.count:,.0f} decisions. That biases it towards "
            "what was done, which its intervals do not cover. Compare with a run without --clip."
        )


def propensity_warnings(
    gaps: Mapping[str, float], unlike_sites: int = 0, converged: bool = True
) -> Iterator[str]:
    """Warn of each known `PropensityGap`. So many `unlike_sites` have one in all."""
    remedy = "Give --propensity, or put the site among the features and their --interactions."
    if sites := sorted(filter(gaps.__getitem__, gaps), key=lambda name: -gaps[name]):
        yield (
            f"These sites act differently from the pooled model of the propensities: "
            f"{listing(sites)}. An action's probability is off by up to {max(gaps.values()):.2f}. "
            f"{remedy}"
        )
    if (unnamed := unlike_sites - len(sites)) > 0:
        yield (
            f"Sites that act differently from the pooled model of the propensities, as their own "
            f"results show: {unnamed}. {remedy}"
        )
    if not converged:
        yield (
            "The model of the propensities had not converged, so the ratios are rough. Use fewer "
            "features, or give --propensity."
        )
