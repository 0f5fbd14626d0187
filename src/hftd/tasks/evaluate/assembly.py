"""From the candidates' estimates to an evaluation: its rows, verdicts, models and notes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hftd.design.building import natural_order
from hftd.errors import listing
from hftd.inference.comparisons import SetFigures
from hftd.inference.estimate import EVERYONE, SetKey
from hftd.inference.pooling import Pooled
from hftd.inference.sensitivity import MOST_SOLVED_SETS
from hftd.inference.small_samples import interval_factor
from hftd.options.fit import TRAINING_OPTIONS
from hftd.results.evaluation.result import Evaluation
from hftd.results.evaluation.rows import (
    ASSUMPTION,
    OverlapBin,
    PolicyResult,
    PolicySetResult,
    Verdict,
)
from hftd.results.fit.result import FitResult
from hftd.results.log_result import LogResult
from hftd.results.model import Model
from hftd.site.policies.weighing import OVERLAP_EDGES, Support
from hftd.site.resampling import REPLICATES
from hftd.site.small_cells import account
from hftd.site.statistics import DOUBLY_ROBUST, IMPORTANCE_SAMPLING
from hftd.tasks.evaluate.estimates import CandidateEstimates, Checks
from hftd.tasks.evaluate.warnings import policy_warnings
from hftd.tasks.fit import remarks
from hftd.tasks.fit.interval_warnings import FEW_EFFECTIVE_CLUSTERS
from hftd.types import Json

TD = "td"


def evaluation(
    pooled: Pooled,
    fit: FitResult,
    candidates: Sequence[CandidateEstimates],
    further_warnings: Iterable[str],
    silent_sites: set[str],
) -> Evaluation:
    """Return the result, given the `fit` of the logged policy."""
    policies = list(map(_policy_result, candidates))
    warnings = [
        *(warning for policy in policies for warning in policy.warnings),
        *further_warnings,
        *fit.warnings,
        *remarks.silence_warnings(silent_sites),
        *pooled.sites.problems,
    ]
    common_fields: Json = {name: getattr(fit, name) for name in LogResult.model_fields} | {
        "exchanges": pooled.sites.exchanges,
        "bytes_sent": pooled.sites.bytes_sent,
        "warnings": list(dict.fromkeys(warnings)),
        "notes": [*_notes(pooled), *account.notes(pooled.moments.withheld)],
    }
    return Evaluation(
        **common_fields,
        logged_value=fit.start_value,
        logged_value_se=fit.start_value_se,
        policies=policies,
        assumption=ASSUMPTION,
        actions=pooled.setup.agreed_actions.names,
        candidate_models={each.fitted.name: _model(fit.model, each) for each in candidates},
    )


def set_row(
    key: SetKey, checks: Checks[SetFigures], degrees: float, rounding: float
) -> PolicySetResult:
    """Return the row of one set of episodes. `degrees` and `rounding` are the candidate's."""

    def beyond_rounding(number: float | None) -> float | None:
        return number if number is None or abs(number) > rounding else 0.0

    value = checks.doubly_robust
    difference = checks.difference
    if key != EVERYONE:
        degrees = min(degrees, max(1.0, value.clusters - 1))
    return PolicySetResult(
        column=key.column,
        name=key.name or "",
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


def _policy_result(estimates: CandidateEstimates) -> PolicyResult:
    pooled = estimates.pooled
    name = estimates.fitted.name
    support = estimates.fitted.support
    warnings = list(policy_warnings(estimates))
    objection = next((warning.objection for warning in warnings if warning.objection), None)
    if estimates.effective_clusters < FEW_EFFECTIVE_CLUSTERS:
        # The fit of the logged policy has warned of that.
        objection = "too few episodes are independent"

    rows = {
        key: set_row(key, checks, estimates.tails.degrees, estimates.rounding)
        for key, checks in estimates.sets.items()
    }
    overall = rows[EVERYONE]
    checks = {
        DOUBLY_ROBUST: estimates.everyone.doubly_robust,
        IMPORTANCE_SAMPLING: estimates.everyone.importance_sampling,
    }
    return PolicyResult(
        **overall.model_dump(exclude={"column", "name", "episodes", "logged_value"}),
        name=name,
        rule=pooled.setup.policies.policy[name],
        verdict="unclear" if objection else _verdict(overall),
        objection=objection,
        effective_episodes=support.effective_episodes,
        unsupported_share=support.unsupported_share,
        clipped_share=support.clipped / support.count,
        estimates={TD: overall.value} | {key: check.mean_return for key, check in checks.items()},
        estimates_se={TD: overall.value_se}
        | {key: check.mean_return_se for key, check in checks.items()},
        overlap=_overlap(support),
        sites=[row for key, row in rows.items() if key.is_site],
        groups=[
            rows[SetKey(column, level)]
            for column, levels in pooled.groups.items()
            for level in sorted(levels, key=natural_order)
        ],
        warnings=[warning.text for warning in warnings],
    )


def _model(logged: Model, estimates: CandidateEstimates) -> Model:
    model = estimates.fitted.model
    root = estimates.sandwich.roots[model.policy]
    unseen = np.flatnonzero(estimates.fitted.unseen).tolist()
    return logged.for_candidate(model.theta, root, estimates.tails.degrees, unseen)


def _verdict(overall: PolicySetResult) -> Verdict:
    error = overall.difference_se
    if error is None or abs(overall.difference) <= overall.interval_factor * error:
        return "unclear"
    return "better" if overall.difference > 0 else "worse"


def _overlap(support: Support) -> list[OverlapBin]:
    lows = (0.0, *OVERLAP_EDGES[:-1])
    shares = (support.decisions / support.count, support.ratios / support.count)
    return [
        OverlapBin(low=low, high=high, logged_share=logged, candidate_share=candidate)
        for low, high, logged, candidate in zip(lows, OVERLAP_EDGES, *shares, strict=True)
    ]


def _notes(pooled: Pooled) -> Iterator[str]:
    options = pooled.options
    yield remarks.what_intervals_cover(pooled)
    if not pooled.setup.policies.propensity:
        yield (
            "The propensities are estimated from the features. Intervals allow for that where it "
            "widens them, and not where it would narrow them."
        )
    if len(pooled.census) + sum(map(len, pooled.groups.values())) >= MOST_SOLVED_SETS:
        yield (
            f"Standard errors of all but the {MOST_SOLVED_SETS - 1} largest sites and groups come "
            f"from {REPLICATES} resamples."
        )
    unused = (key for key in TRAINING_OPTIONS if key not in pooled.solver.options_used)
    idle = ["holdout", "personalize", *unused]
    flags = [options.flag(key) for key in idle if key in options.changes()]
    if options.method != pooled.solver.method and "method" in options.changes():
        flags.append(f"--method {options.method}")
    if flags:
        yield f"An evaluation solves for shared models on all episodes, without {listing(flags)}."
