"""A whole fit, from the coordinator's side: pool, solve, evaluate. It never sees a row."""

import numpy as np

from hftd.design.coding import base_levels, level_shares
from hftd.fitting import remarks
from hftd.fitting.agreement import column_sentences
from hftd.fitting.coefficients import Coefficients
from hftd.fitting.comparisons import group_rows
from hftd.fitting.doubts import doubts
from hftd.fitting.estimates import Estimates
from hftd.fitting.evaluation import Evaluate, evaluate
from hftd.fitting.holdout import holdout_result
from hftd.fitting.model import Model, SiteChange
from hftd.fitting.narrow import solve_narrow
from hftd.fitting.options import FitOptions
from hftd.fitting.pooling import Pooled, pool
from hftd.fitting.results import Findings, HoldoutResult, Reading, SiteResult
from hftd.fitting.sharing import OwnResults
from hftd.fitting.solution import Solution
from hftd.fitting.wide.exchanges import Exchanges
from hftd.fitting.wide.solving import solve_wide
from hftd.protocol.sites import Sites
from hftd.storage.checkpoints import Checkpoint
from hftd.types import Progress


def coordinate(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    progress: Progress | None = None,
    seconds: float | None = None,
) -> Findings:
    """`seconds` is each site's time budget for a round, if it has one."""
    pooled, exchanges = pool(sites, options, checkpoint, seconds)
    return findings_of(sites, pooled, solve(exchanges, pooled, progress, seconds))


def solve(
    exchanges: Exchanges, pooled: Pooled, progress: Progress | None, seconds: float | None
) -> Solution:
    if pooled.is_wide:
        return solve_wide(exchanges, pooled, progress)
    return solve_narrow(exchanges.sites, pooled, exchanges.checkpoint, seconds, progress)


def findings_of(sites: Sites, pooled: Pooled, solution: Solution) -> Findings:
    """The last exchange, and all that follows from it."""
    options = pooled.options
    query = Evaluate.of(pooled, solution)
    evaluation, findings = evaluate(sites, pooled, solution, query)

    estimates = Estimates.of(pooled, solution, query, evaluation.sum, findings)
    everyone = estimates.everyone
    coefficients = Coefficients(pooled.design, estimates.sandwich)
    own_results = {name: own.own for name, own in findings.items() if own.own}
    model = _model(pooled, estimates, own_results)
    holdout = _holdout(pooled, own_results)
    silent_sites = sorted(set(sites.members) - set(evaluation.counted))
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
        sites=_site_table(pooled, estimates),
        groups=[
            row
            for column, levels in estimates.groups.items()
            for row in group_rows(column, levels, options.reference)
        ],
        holdout=holdout,
        calibration=evaluation.sum.calibration.bins(),
        warnings=[
            *remarks.data_warnings(pooled),
            *remarks.training_warnings(solution, pooled),
            *remarks.silence_warnings(silent_sites),
            *remarks.holdout_warnings(holdout),
            *sites.problems,
            *doubts(pooled, estimates),
        ],
        notes=list(remarks.notes(pooled, solution, estimates, sites.bytes_sent)),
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


def _site_table(pooled: Pooled, estimates: Estimates) -> list[SiteResult]:
    rows = []
    for name, counts in pooled.census.items():
        own = estimates.sites.get(name)
        figures = own.fields() if own else dict.fromkeys(estimates.everyone.fields())
        if not (own and own.clusters):
            figures["interval_factor"] = None
        rows.append(
            SiteResult(
                name=name, episodes=counts.episodes, transitions=counts.transitions, **figures
            )
        )
    return rows


def _holdout(pooled: Pooled, results: dict[str, OwnResults]) -> HoldoutResult | None:
    if pooled.training is None:
        return None
    errors = {name: own.held_out for name, own in results.items() if own.held_out}
    shrinkages = {name: own.shrinkage for name, own in results.items()}
    return holdout_result(errors, shrinkages, pooled.census)


def _model(pooled: Pooled, estimates: Estimates, results: dict[str, OwnResults]) -> Model:
    sandwich = estimates.sandwich
    design = pooled.design
    personalized = {name: own.personalized for name, own in results.items()}
    changes = {name: SiteChange.of(own.change) for name, own in results.items() if pooled.is_wide}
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
        personalized={name: own for name, own in personalized.items() if own is not None},
        site_changes=changes,
        decimal_marks=pooled.description.writing.decimal_marks,
        missing_values=pooled.options.missing_values,
        time_unit=pooled.options.time_unit,
    )
