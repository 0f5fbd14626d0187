"""From a candidate's estimates to its result: its rows, its verdict and its model."""

from collections.abc import Sequence

import numpy as np

from hftd.design.building import natural_order
from hftd.fitting.doubts import FEW_EFFECTIVE_CLUSTERS
from hftd.fitting.estimands import EVERYONE, SetKey, group_key, site_key
from hftd.fitting.model import Model, interval_factor
from hftd.fitting.off_policy.checks import DIFFERENCE, DOUBLY_ROBUST, IMPORTANCE_SAMPLING, TD
from hftd.fitting.off_policy.doubts import doubts
from hftd.fitting.off_policy.estimates import CandidateEstimates, Checked
from hftd.fitting.off_policy.results import OverlapBin, PolicyResult, PolicySetResult, Verdict
from hftd.fitting.off_policy.weighing import OVERLAP_EDGES, Support
from hftd.fitting.pooling import Pooled


def policy_result(pooled: Pooled, estimates: CandidateEstimates) -> PolicyResult:
    name = estimates.evidence.name
    support = estimates.evidence.support
    found = list(doubts(pooled, estimates))
    objection = next((own.objection for own in found if own.objection), None)
    if estimates.sandwich.effective_clusters < FEW_EFFECTIVE_CLUSTERS:
        # The fit of the logged policy has warned of that.
        objection = "too few episodes are independent"
    overall = _row(estimates, EVERYONE)
    checks = {check: estimates.everyone[check] for check in (DOUBLY_ROBUST, IMPORTANCE_SAMPLING)}
    groups = [
        group_key(column, level)
        for column, levels in pooled.groups.items()
        for level in sorted(levels, key=natural_order)
    ]
    return PolicyResult(
        **overall.model_dump(exclude={"column", "name", "episodes", "logged_value"}),
        name=name,
        rule=pooled.setup.policies.policy[name],
        verdict="unclear" if objection else _verdict(overall),
        objection=objection,
        effective_episodes=support.effective_episodes,
        unsupported_share=support.unsupported_share,
        clipped_share=support.clipped / support.count,
        estimates={TD: overall.value} | {key: own.mean_return for key, own in checks.items()},
        estimates_se={TD: overall.value_se}
        | {key: own.mean_return_se for key, own in checks.items()},
        overlap=_overlap(support),
        sites=_rows(estimates, [site_key(site) for site in pooled.census]),
        groups=_rows(estimates, groups),
        warnings=[own.warning for own in found],
    )


def candidate_model(logged: Model, estimates: CandidateEstimates) -> Model:
    sandwich = estimates.sandwich
    unseen = np.flatnonzero(estimates.evidence.unseen).tolist()
    return logged.for_candidate(sandwich.theta, sandwich.covariance_root, estimates.degrees, unseen)


def _verdict(overall: PolicySetResult) -> Verdict:
    error = overall.difference_se
    if error is None or abs(overall.difference) <= overall.interval_factor * error:
        return "unclear"
    return "better" if overall.difference > 0 else "worse"


def _rows(estimates: CandidateEstimates, keys: Sequence[SetKey]) -> list[PolicySetResult]:
    return [_row(estimates, key) for key in keys if key in estimates.sets]


def _row(estimates: CandidateEstimates, key: SetKey) -> PolicySetResult:
    return set_row(key, estimates.sets[key], estimates.degrees, estimates.rounding)


def set_row(key: SetKey, checked: Checked, degrees: float, rounding: float) -> PolicySetResult:
    """`degrees` and `rounding` are the candidate's."""

    def beyond_rounding(number: float | None) -> float | None:
        return number if number is None or abs(number) > rounding else 0.0

    value = checked[DOUBLY_ROBUST]
    difference = checked[DIFFERENCE]
    if key != EVERYONE:
        degrees = min(degrees, max(1.0, value.clusters - 1))
    return PolicySetResult(
        column=key[0] if len(key) > 1 else None,
        name=key[-1] if key else "",
        episodes=value.episodes,
        logged_value=value.start_value - difference.start_value,
        value=value.start_value,
        value_se=value.start_value_se,
        difference=beyond_rounding(difference.start_value) or 0.0,
        difference_se=beyond_rounding(difference.start_value_se),
        interval_factor=interval_factor(degrees),
        doubly_robust_difference=beyond_rounding(difference.mean_return),
        doubly_robust_difference_se=beyond_rounding(difference.mean_return_se),
    )


def _overlap(support: Support) -> list[OverlapBin]:
    lows = (0.0, *OVERLAP_EDGES[:-1])
    shares = (support.decisions / support.count, support.ratios / support.count)
    return [
        OverlapBin(low=low, high=high, logged_share=logged, candidate_share=candidate)
        for low, high, logged, candidate in zip(lows, OVERLAP_EDGES, *shares, strict=True)
    ]
