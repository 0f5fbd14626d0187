"""A whole fit, from the coordinator's side: pool, solve, evaluate. It never sees a row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.design.coding import base_levels, level_shares
from hftd.fitting import remarks
from hftd.fitting.agreement import column_sentences
from hftd.fitting.coefficients import Coefficients
from hftd.fitting.comparisons import SetEstimates, group_rows
from hftd.fitting.doubts import doubts
from hftd.fitting.estimates import Estimates
from hftd.fitting.evaluation import Evaluate, EvaluationSums, Profile, SiteFindings
from hftd.fitting.handout import ErrorTerms, Handout, TakeHandout
from hftd.fitting.holdout import HeldOutSums, holdout_result
from hftd.fitting.model import Model, SiteChange
from hftd.fitting.moments import SiteCounts
from hftd.fitting.narrow import solve_narrow
from hftd.fitting.options import FitOptions
from hftd.fitting.pooling import Pooled, pool
from hftd.fitting.results import Findings, HoldoutResult, Reading, SiteResult
from hftd.fitting.sharing import OwnResults
from hftd.fitting.small_cells import account
from hftd.fitting.solution import Solution
from hftd.fitting.wide.exchanges import Exchanges
from hftd.fitting.wide.solving import solve_wide
from hftd.protocol.parts import sum_of
from hftd.protocol.sites import Sites, Total
from hftd.storage.checkpoints import Checkpoint
from hftd.types import Progress


def coordinate(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    progress: Progress | None = None,
    seconds: float | None = None,
    hand_out: TakeHandout | None = None,
) -> Findings:
    """`seconds` is each site's time budget for a round, if it has one."""
    pooled, exchanges = pool(sites, options, checkpoint, seconds)
    last = last_exchange(sites, pooled, solve(exchanges, pooled, progress, seconds))
    if hand_out:
        sensitivities = None
        if sites.secure and not pooled.is_wide:
            sensitivities = pooled.system.solve_transposed(np.eye(pooled.design.size))
            sensitivities /= pooled.weight
        hand_out(Handout(findings_of(sites, last.without_sites), ErrorTerms(sensitivities)))
    return findings_of(sites, last)


def solve(
    exchanges: Exchanges, pooled: Pooled, progress: Progress | None, seconds: float | None
) -> Solution:
    if pooled.is_wide:
        return solve_wide(exchanges, pooled, progress)
    return solve_narrow(exchanges.sites, pooled, exchanges.checkpoint, seconds, progress)


@dataclass(frozen=True)
class LastExchange:
    """All that a fit's findings follow from. `at_sites` has what sites have shared of their own."""

    pooled: Pooled
    solution: Solution
    query: Evaluate
    total: Total[EvaluationSums]
    at_sites: dict[str, SiteFindings]

    @property
    def without_sites(self) -> "LastExchange":
        return replace(self, pooled=self.pooled.without_sites, at_sites={})


def last_exchange(sites: Sites, pooled: Pooled, solution: Solution) -> LastExchange:
    query = Evaluate.of(pooled, solution)
    profile = Profile.of(solution)
    if sites.secure and pooled.training:
        query = replace(query, holdout=profile)
    sites.announce(replace(pooled.setup, basis=solution.score_basis))
    total, at_sites = sites.total_and_each(query, profile)
    if pooled.training and not sites.secure:
        results = (own.own for own in at_sites.values() if own.own)
        held_out = sum_of([None, *(own.held_out.sums for own in results if own.held_out)])
        total = replace(total, sum=replace(total.sum, held_out=held_out))
    return LastExchange(pooled, solution, query, total, at_sites)


def findings_of(sites: Sites, last: LastExchange) -> Findings:
    pooled = last.pooled
    solution = last.solution
    options = pooled.options
    sums = last.total.sum
    estimates = Estimates.of(pooled, solution, last.query, sums, last.at_sites)
    everyone = estimates.everyone
    coefficients = Coefficients(pooled.design, estimates.sandwich)
    own_results = {name: own.own for name, own in last.at_sites.items() if own.own}
    model = with_personalized(_model(pooled, estimates), own_results, pooled.is_wide)
    holdout = _holdout(pooled, sums.held_out, own_results)
    silent_sites = sorted(set(sites.members) - set(last.total.counted))
    return Findings(
        start_value=everyone.start_value,
        start_value_se=everyone.start_value_se,
        mean_return=everyone.mean_return,
        mean_return_se=everyone.mean_return_se,
        interval_factor=model.interval_factor,
        coefficients=coefficients.values(),
        coefficient_se=coefficients.standard_errors(),
        base_levels=base_levels(pooled.design),
        terms=coefficients.terms(solution.contributions),
        episodes=pooled.description.episodes,
        transitions=pooled.description.transitions,
        censored_rows=pooled.description.censored_episodes,
        features=int(pooled.design.kept.sum()),
        ridge=pooled.ridge,
        method=pooled.method,
        rounds=solution.rounds,
        exchanges=sites.exchanges,
        converged=solution.converged,
        gaps=solution.gaps,
        bytes_sent=sites.bytes_sent,
        lstd_bytes=sites.bytes_sent - solution.training_bytes,
        sites=[
            site_row(name, counts, estimates.sites.get(name))
            for name, counts in pooled.census.items()
        ],
        groups=[
            row
            for column, levels in estimates.groups.items()
            for row in group_rows(column, levels, options.reference)
        ],
        holdout=holdout,
        calibration=sums.calibration.bins(),
        warnings=[
            *remarks.data_warnings(pooled),
            *remarks.training_warnings(solution, pooled),
            *remarks.silence_warnings(silent_sites),
            *remarks.holdout_warnings(holdout),
            *sites.problems,
            *doubts(pooled, estimates),
        ],
        notes=[
            *remarks.notes(pooled, solution, estimates, sites.bytes_sent),
            *account.notes(pooled.withheld, sums.calibration.withheld),
        ],
        reading=_reading(pooled),
        options=options.as_json(),
        deployment=None,
        model=model,
    )


def _reading(pooled: Pooled) -> Reading:
    written = pooled.description.written_levels
    return Reading(
        files=["Each site read its own file, and showed its operator how."],
        columns=list(column_sentences(pooled.design, written, pooled.setup.level_names)),
    )


def site_row(name: str, counts: SiteCounts, own: SetEstimates | None) -> SiteResult:
    """A site without episodes has no estimates."""
    figures = own.fields() if own else dict.fromkeys(SetEstimates(0, 0.0).fields())
    if not (own and own.clusters):
        figures["interval_factor"] = None
    return SiteResult(
        name=name, episodes=counts.episodes, transitions=counts.transitions, **figures
    )


def _holdout(
    pooled: Pooled, total: HeldOutSums | None, results: dict[str, OwnResults]
) -> HoldoutResult | None:
    if total is None:
        return None
    errors = {name: own.held_out for name, own in results.items() if own.held_out}
    shrinkages = {name: own.shrinkage for name, own in results.items()}
    return holdout_result(total, errors, shrinkages, pooled.census)


def with_personalized(model: Model, results: Mapping[str, OwnResults], is_wide: bool) -> Model:
    """`results` is by site."""
    if is_wide:
        changes = {name: SiteChange.of(own.change) for name, own in results.items()}
        return model.model_copy(update={"site_changes": changes})
    thetas = {name: own.personalized for name, own in results.items()}
    return model.model_copy(update={"personalized": thetas})


def _model(pooled: Pooled, estimates: Estimates) -> Model:
    sandwich = estimates.sandwich
    design = pooled.design
    typical_row = pooled.everyone.mean_start.to_array() if design.clock else pooled.mean_row
    return Model(
        design=design,
        theta=sandwich.theta,
        covariance=sandwich.covariance,
        covariance_root=sandwich.covariance_root,
        clusters=sandwich.clusters if sandwich.has_errors else 0,
        degrees_of_freedom=estimates.degrees,
        unseen=np.flatnonzero(pooled.sums.squares == 0).tolist(),
        level_shares=level_shares(design, typical_row),
        return_range=estimates.return_range,
        imputes=pooled.options.missing == "impute",
        site_column=pooled.options.site,
        personalized={},
        decimal_marks=pooled.description.writing.decimal_marks,
        missing_values=pooled.options.missing_values,
        time_unit=pooled.options.time_unit,
    )
