"""From the candidates' estimates to an evaluation: its rows, verdicts, models and notes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hftd.design.building import natural_order
from hftd.inference.comparisons import FEW_EPISODES
from hftd.inference.estimate import EVERYONE, SetKey
from hftd.inference.pooling import Pooled
from hftd.inference.propensities import Propensities
from hftd.inference.sensitivity import MOST_SOLVED_SETS
from hftd.results.evaluation.result import Evaluation
from hftd.results.evaluation.rows import (
    ASSUMPTION,
    Estimator,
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
from hftd.tasks.evaluate.estimates import CandidateEstimates
from hftd.tasks.evaluate.set_rows import SetRows
from hftd.tasks.evaluate.support import MISSED_STATE, Supported, is_withheld, supported
from hftd.tasks.evaluate.warnings import policy_warnings
from hftd.tasks.fit.interval_warnings import FEW_EFFECTIVE_CLUSTERS
from hftd.types import Json


def evaluation(
    pooled: Pooled, fit: FitResult, candidates: Sequence[CandidateEstimates]
) -> Evaluation:
    """Return the result, given the `fit` of the logged policy."""
    policies = []
    models = {}
    for estimates in candidates:
        support = supported(estimates, fit.model)
        models[estimates.fitted.name] = model = _model(fit, estimates, support)
        policies.append(_policy_result(estimates, support, model))
    warnings = [
        *(warning for policy in policies for warning in policy.warnings),
        *fit.warnings,
    ]
    notes = _notes(pooled, candidates[0].propensities)
    common_fields: Json = {name: getattr(fit, name) for name in LogResult.model_fields} | {
        "exchanges": pooled.sites.exchanges,
        "bytes_sent": pooled.sites.bytes_sent,
        "warnings": list(dict.fromkeys(warnings)),
        "notes": [*notes, *pooled.withheld.notes()],
    }
    logged = (fit.start_value, fit.start_value_se)
    rests_on_td = not fit.trace and all(policy.headline == "td" for policy in policies)
    if fit.mean_return is not None and pooled.options.chooses_trace and not rests_on_td:
        logged = (fit.mean_return, fit.mean_return_se)
    return Evaluation(
        **common_fields,
        logged_value=logged[0],
        logged_value_se=logged[1],
        policies=policies,
        assumption=ASSUMPTION,
        actions=pooled.setup.agreed_actions.names,
        candidate_models=models,
    )


def _policy_result(estimates: CandidateEstimates, support: Supported, model: Model) -> PolicyResult:
    pooled = estimates.pooled
    name = estimates.fitted.name
    coverage = estimates.fitted.support
    share = coverage.effective_episodes / pooled.description.episodes
    has_check = "doubly_robust" in support.estimators
    sets = len(pooled.sites.members) + sum(map(len, pooled.groups.values()))
    set_rows = SetRows(
        model,
        support.headline,
        share * has_check,
        support.stepped,
        estimates.rounding,
        sets,
        estimates.dependence / pooled.description.episodes,
        estimates.is_learned,
    )
    without_figures = replace(set_rows, headline=None, effective_share=0.0, stepped=None)
    rows = {
        key: (without_figures if is_withheld(estimates, key) else set_rows).row(key, checks)
        for key, checks in estimates.sets.items()
    }
    overall = rows[EVERYONE]
    objection = support.cause
    if not objection and estimates.effective_clusters < FEW_EFFECTIVE_CLUSTERS:
        objection = "too few episodes are independent"
    figures = _estimates(estimates, support, overall)
    is_lopsided = (
        estimates.everyone.difference.lopsided
        if support.headline == "doubly_robust"
        else estimates.tails.lopsided
    )
    return PolicyResult(
        **overall.model_dump(exclude={"column", "name", "episodes", "logged_value"}),
        name=name,
        rule=pooled.setup.policies.candidates[name],
        verdict="unclear" if objection else _verdict(overall),
        objection=objection,
        effective_episodes=coverage.effective_episodes,
        unsupported_share=coverage.unsupported_share,
        clipped_share=coverage.clipped / coverage.count,
        estimates={key: set_rows.possible(value) for key, (value, _) in figures.items()},
        estimates_se={key: error for key, (_, error) in figures.items()},
        overlap=_overlap(coverage),
        sites=[row for key, row in rows.items() if key.is_site],
        groups=[
            rows[SetKey(column, level)]
            for column, levels in pooled.groups.items()
            for level in sorted(levels, key=natural_order)
        ],
        warnings=list(
            policy_warnings(estimates, support, is_lopsided and overall.episodes >= FEW_EPISODES)
        ),
    )


def _estimates(
    estimates: CandidateEstimates, support: Supported, overall: PolicySetResult
) -> dict[Estimator, tuple[float | None, float | None]]:
    """Return each estimate of the value with its standard error, or None if it is not trusted."""
    checked = estimates.everyone.doubly_robust
    sampled = estimates.everyone.importance_sampling
    figures: dict[Estimator, tuple[float | None, float | None]] = {
        "td": (checked.start_value, checked.start_value_se),
        "doubly_robust": (checked.mean_return, checked.mean_return_se),
        "importance_sampling": (sampled.mean_return, sampled.mean_return_se),
    }
    if overall.headline:
        figures[overall.headline] = (overall.value, overall.value_se)
    # Whoever names a trace gets TD's estimate for it, though no verdict may rest on it.
    shown = {*support.estimators, *["td"] * (estimates.pooled.options.trace != "auto")}
    return {key: pair if key in shown else (None, None) for key, pair in figures.items()}


def _model(fit: FitResult, estimates: CandidateEstimates, support: Supported) -> Model:
    model = estimates.fitted.model
    root = estimates.sandwich.roots[model.policy]
    unseen = np.flatnonzero(estimates.fitted.unseen).tolist()
    flaw = MISSED_STATE if fit.trace != model.problem.trace else support.flaw_of_td
    return fit.model.for_candidate(model.theta, root, estimates.tails.degrees, unseen, flaw)


def _verdict(overall: PolicySetResult) -> Verdict:
    difference = overall.difference
    error = overall.difference_se
    if difference is None or error is None or abs(difference) <= overall.interval_factor * error:
        return "unclear"
    return "better" if difference > 0 else "worse"


def _overlap(support: Support) -> list[OverlapBin]:
    lows = (0.0, *OVERLAP_EDGES[:-1])
    shares = (support.decisions / support.count, support.ratios / support.count)
    return [
        OverlapBin(low=low, high=high, logged_share=logged, candidate_share=candidate)
        for low, high, logged, candidate in zip(lows, OVERLAP_EDGES, *shares, strict=True)
    ]


def _notes(pooled: Pooled, propensities: Propensities) -> Iterator[str]:
    if not pooled.setup.policies.propensity:
        own = ", and each site has its own" if propensities.sites_differ else ""
        yield (
            f"The propensities are estimated from the features{own}. Intervals allow for that "
            "where it widens them, and not where it would narrow them."
        )
    if len(pooled.census) + sum(map(len, pooled.groups.values())) >= MOST_SOLVED_SETS:
        yield (
            f"Standard errors of all but the {MOST_SOLVED_SETS - 1} largest sites and groups come "
            f"from {REPLICATES} resamples."
        )
