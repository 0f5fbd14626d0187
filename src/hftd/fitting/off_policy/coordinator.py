"""A whole evaluation, from the coordinator's side: the logged policy, and then the candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hftd.errors import InputError
from hftd.fitting import remarks
from hftd.fitting.coordinator import findings_of, last_exchange, solve
from hftd.fitting.handout import CandidateErrors, ErrorTerms, Handout, TakeHandout
from hftd.fitting.model import Model
from hftd.fitting.off_policy import estimates
from hftd.fitting.off_policy.checks import Check
from hftd.fitting.off_policy.doubts import propensity_warnings
from hftd.fitting.off_policy.estimates import CandidateEstimates, Evidence
from hftd.fitting.off_policy.influences import Contrast, OwnContrast
from hftd.fitting.off_policy.notes import notes
from hftd.fitting.off_policy.propensities import Propensities, find_propensities
from hftd.fitting.off_policy.ratios import SMALLEST_WEIGHT
from hftd.fitting.off_policy.results import ASSUMPTION, PolicyFindings, PolicyResult
from hftd.fitting.off_policy.solving import NarrowCandidates, WideCandidates, candidates_at_once
from hftd.fitting.off_policy.verdicts import candidate_model, policy_result
from hftd.fitting.off_policy.weighing import Weigh, WeightedSums
from hftd.fitting.options import FitOptions
from hftd.fitting.pooling import Pooled, pool
from hftd.fitting.results import Findings
from hftd.fitting.small_cells import account
from hftd.fitting.solution import Solution
from hftd.fitting.wide.exchanges import Exchanges
from hftd.methods import choice
from hftd.protocol.sites import Sites
from hftd.storage.checkpoints import Checkpoint
from hftd.types import Progress

# The fields that an evaluation has from the fit of the logged policy.
FROM_THE_FIT = (
    *("interval_factor", "mean_return", "mean_return_se", "episodes", "transitions"),
    *("censored_rows", "features", "ridge", "method", "reading", "options", "deployment", "model"),
)


class Turn(NamedTuple):
    """What the exchanges for some candidates have given.

    Attributes:
        counted: The sites that answered to the end.
        gaps: The `propensity_gap` of each site that shares it.
        unlike_sites: How many of all sites have one.
    """

    candidates: list[CandidateEstimates]
    counted: list[str]
    gaps: dict[str, float]
    unlike_sites: int


def coordinate_evaluation(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    progress: Progress | None = None,
    seconds: float | None = None,
    hand_out: TakeHandout | None = None,
) -> PolicyFindings:
    """`seconds` is each site's time budget for a round, if it has one."""
    pooled, exchanges = pool(sites, options, checkpoint, seconds)
    names = list(pooled.setup.policies.policy)

    def tell_progress(policies_done: float, _: float = 1.0) -> None:
        if progress:
            progress(policies_done, 1.0 + len(names))

    # A difference of two models needs both as exact as they can be.
    pooled = replace(pooled, method=choice.most_exact(pooled.method), training=None)
    logged = replace(solve(exchanges, pooled, tell_progress, seconds), sharing=None)
    last = last_exchange(sites, pooled, logged)
    fit = findings_of(sites, last)
    propensities = find_propensities(exchanges, pooled.setup)
    pooled = replace(pooled, setup=propensities.setup)

    policies = []
    without_sites = []
    models: dict[str, Model] = {}
    errors: dict[str, CandidateErrors] = {}
    silent_sites: set[str] = set()
    for positions in _turns(names, candidates_at_once(pooled)):
        turn = _turn(exchanges, pooled, logged, propensities, positions)
        for own in turn.candidates:
            policies.append(policy_result(pooled, own))
            models[own.evidence.name] = candidate_model(fit.model, own)
            if hand_out:
                without_sites.append(policy_result(pooled.without_sites, own.without_sites))
                errors[own.evidence.name] = own.errors
        silent_sites |= set(sites.members) - set(turn.counted)
        tell_progress(1 + len(policies))

    def findings(
        fit: Findings, policies: list[PolicyResult], gaps: dict[str, float]
    ) -> PolicyFindings:
        warnings = [
            *(warning for policy in policies for warning in policy.warnings),
            *propensity_warnings(gaps, turn.unlike_sites, propensities.converged),
            *fit.warnings,
            *remarks.silence_warnings(sorted(silent_sites)),
            *sites.problems,
        ]
        return PolicyFindings(
            **{field: getattr(fit, field) for field in FROM_THE_FIT},
            logged_value=fit.start_value,
            logged_value_se=fit.start_value_se,
            policies=policies,
            assumption=ASSUMPTION,
            actions=pooled.setup.agreed_actions.names,
            exchanges=sites.exchanges,
            bytes_sent=sites.bytes_sent,
            warnings=list(dict.fromkeys(warnings)),
            notes=[*notes(pooled), *account.notes(pooled.withheld)],
            candidate_models=models,
        )

    if hand_out:
        shared = findings(findings_of(sites, last.without_sites), without_sites, {})
        hand_out(Handout(shared, ErrorTerms(candidates=errors)))
    return findings(fit, policies, turn.gaps)


def _turns(names: list[str], most: int) -> Iterator[dict[str, int]]:
    """Some candidates' positions at a time, by their names."""
    for first in range(0, len(names), most):
        yield {name: position for position, name in enumerate(names[first : first + most], first)}


def _turn(
    exchanges: Exchanges,
    pooled: Pooled,
    logged: Solution,
    propensities: Propensities,
    positions: dict[str, int],
) -> Turn:
    sites = exchanges.sites
    by_step = pooled.description.needs_sums_by_step
    kind = WideCandidates if pooled.is_wide else NarrowCandidates
    solver = kind(exchanges, pooled, logged, positions)

    sites.announce(pooled.setup)
    sums = sites.complete_total(Weigh(positions))
    _require_support(sums)
    trained = solver.models(sums)
    candidates = {name: own.candidate for name, own in trained.items()}

    checks = sites.complete_total(Check(logged.theta, candidates, by_step))
    of_logged, sensitivities = solver.sensitivities(checks)
    figures = {
        name: estimates.figures(pooled, checks.candidates[name], own.theta, logged.theta)
        for name, own in candidates.items()
    }

    bases = {name: own.basis for name, own in sensitivities.items()}
    sites.announce(replace(pooled.setup, basis=of_logged.basis, candidate_bases=bases))
    replicates = {name: own.solved.replicates for name, own in sensitivities.items()}
    contrast = Contrast(
        logged.theta, candidates, figures, of_logged.solved.replicates, replicates, by_step
    )
    influences, at_sites = sites.total_and_each(contrast, OwnContrast(logged.theta, candidates))
    explained = propensities.explained_variance(influences.sum.with_choices)
    found = []
    for name, own in influences.sum.candidates.items():
        evidence = Evidence(
            name=name,
            support=sums[name].support,
            unseen=sums[name].squares <= 2 * SMALLEST_WEIGHT * pooled.sums.squares,
            trained=trained[name],
            checks=checks.candidates[name],
            sensitivity=sensitivities[name],
            influences=own,
            bias=own.bias - influences.sum.bias,
            hidden_variance=max(0.0, explained - propensities.explained_variance(own.with_choices)),
        )
        found.append(CandidateEstimates.of(pooled, logged, of_logged, evidence, at_sites))
    gaps = {name: own.propensity_gap for name, own in at_sites.items()}
    return Turn(found, influences.counted, gaps, influences.sum.unlike_sites)


def _require_support(sums: Mapping[str, WeightedSums]) -> None:
    for name, own in sums.items():
        if not own.support.ratios.any():
            raise InputError(
                f"The policy '{name}' has no support: in no row would it take the action that was "
                "taken, so the logs cannot tell what it does. Check its rule, or leave it out."
            )
