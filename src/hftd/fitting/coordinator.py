"""A whole fit, from the coordinator's side: pool, train, evaluate. It never sees a row."""

import numpy as np

from hftd.design.coding import base_levels, level_shares
from hftd.design.design import Design
from hftd.fitting import remarks
from hftd.fitting.comparisons import group_rows
from hftd.fitting.doubts import doubts
from hftd.fitting.estimands import Estimand
from hftd.fitting.estimates import Estimates
from hftd.fitting.evaluation import Evaluate, SiteFindings, evaluate
from hftd.fitting.holdout import holdout_result
from hftd.fitting.model import Model
from hftd.fitting.options import FitOptions
from hftd.fitting.pooling import Pooled, pool
from hftd.fitting.results import Findings, HoldoutResult, SiteResult
from hftd.fitting.training import Training
from hftd.protocol.sites import Sites
from hftd.storage.checkpoints import Checkpoint
from hftd.types import Floats, Progress


def coordinate(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    progress: Progress | None = None,
    seconds: float | None = None,
) -> Findings:
    """`seconds` is each site's time budget for a round, if it has one."""
    pooled = pool(sites, options, with_checksum=checkpoint.path is not None)
    pooling_bytes = sites.bytes_sent

    theta = pooled.system.solution
    state = None
    if not options.algorithm.solves:
        training = Training(sites, pooled, checkpoint, seconds)
        training.run(progress)
        theta = training.theta
        state = training.state

    bytes_before = sites.bytes_sent
    query = Evaluate.of(pooled, theta)
    evaluation, findings = evaluate(sites, pooled, query)
    lstd_bytes = pooling_bytes + sites.bytes_sent - bytes_before
    all_bytes = lstd_bytes + (state.bytes_sent if state else 0)

    estimates = Estimates.of(pooled, query, evaluation.sum, findings)
    everyone = estimates.everyone
    coefficients = _coefficients(pooled.design, theta)
    errors = zip(coefficients, estimates.sandwich.standard_errors(coefficients), strict=True)
    model = _model(pooled, estimates, findings)
    holdout = _holdout(pooled, findings)
    silent_sites = sorted(set(sites.members) - set(evaluation.counted))
    return Findings(
        start_value=everyone.start_value,
        start_value_se=everyone.start_value_se,
        mean_return=everyone.mean_return,
        mean_return_se=everyone.mean_return_se,
        interval_factor=model.interval_factor,
        coefficients={own.name: own.value for own in coefficients},
        coefficient_se={own.name: error for own, error in errors if error is not None},
        base_levels=base_levels(pooled.design),
        episodes=pooled.description.episodes,
        transitions=pooled.description.transitions,
        censored_rows=pooled.description.censored_episodes,
        rounds=state.rounds if state else 1,
        converged=state.converged if state else True,
        gaps=state.gaps if state else [],
        bytes_sent=all_bytes,
        lstd_bytes=lstd_bytes,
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
            *remarks.training_warnings(state, pooled),
            *remarks.silence_warnings(silent_sites),
            *remarks.holdout_warnings(holdout),
            *sites.problems,
            *doubts(pooled, estimates),
        ],
        notes=list(remarks.notes(pooled, estimates, lstd_bytes, all_bytes)),
        options=options.as_json(),
        deployment=None,
        model=model,
    )


def _coefficients(design: Design, theta: Floats) -> list[Estimand]:
    """Of the features that are kept, in the columns' own units; with a clock, at the start."""
    kept = np.flatnonzero(design.kept[: design.static_size])
    names = design.names()
    gradients = design.to_own_units()[kept].toarray()
    return [
        Estimand.linear(names[feature], gradient, theta)
        for feature, gradient in zip(kept, gradients, strict=True)
    ]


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


def _holdout(pooled: Pooled, findings: dict[str, SiteFindings]) -> HoldoutResult | None:
    if pooled.holdout is None:
        return None
    errors = {name: own.held_out for name, own in findings.items() if own.held_out}
    shrinkages = {name: own.shrinkage for name, own in findings.items()}
    return holdout_result(errors, shrinkages, pooled.census)


def _model(pooled: Pooled, estimates: Estimates, findings: dict[str, SiteFindings]) -> Model:
    sandwich = estimates.sandwich
    personalized = {name: own.personalized for name, own in findings.items()}
    typical_row = pooled.everyone.mean_start if pooled.design.clock else pooled.mean_row
    return Model(
        design=pooled.design,
        theta=sandwich.theta,
        covariance=sandwich.covariance,
        clusters=0 if sandwich.covariance is None else sandwich.clusters,
        degrees_of_freedom=estimates.degrees,
        unseen=np.flatnonzero(pooled.system.mean_squares == 0).tolist(),
        level_shares=level_shares(pooled.design, typical_row),
        return_range=estimates.return_range,
        imputes=pooled.options.missing == "impute",
        site_column=pooled.options.site,
        personalized={name: own for name, own in personalized.items() if own is not None},
    )
