"""A whole fit, from the coordinator's side: pool, train, evaluate. It never sees a row."""

import numpy as np

from hftd.design.design import Design
from hftd.fitting import remarks
from hftd.fitting.estimands import Estimand, Sandwich
from hftd.fitting.evaluation import SiteFindings, evaluate
from hftd.fitting.holdout import holdout_result
from hftd.fitting.model import Model
from hftd.fitting.options import FitOptions
from hftd.fitting.pooling import Pooled, pool
from hftd.fitting.results import FitResult, HoldoutResult, SiteResult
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
) -> FitResult:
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
    evaluation, findings = evaluate(sites, pooled, theta)
    lstd_bytes = pooling_bytes + sites.bytes_sent - bytes_before
    all_bytes = lstd_bytes + (state.bytes_sent if state else 0)

    sums = evaluation.sum
    sandwich = Sandwich(pooled.system, theta, sums.scores, pooled.description.weight)
    start = Estimand.linear("start value", pooled.mean_start, theta, sums.start_influence)
    coefficients = _coefficients(pooled.design, theta)
    errors = zip(coefficients, sandwich.standard_errors(coefficients), strict=True)
    model = _model(pooled, theta, sandwich, findings)
    holdout = _holdout(pooled, findings)
    silent_sites = sorted(set(sites.members) - set(evaluation.counted))
    return FitResult(
        start_value=start.value,
        start_value_se=sandwich.standard_errors([start])[0],
        interval_factor=model.interval_factor,
        coefficients={own.name: own.value for own in coefficients},
        coefficient_se={own.name: error for own, error in errors if error is not None},
        episodes=pooled.description.episodes,
        transitions=pooled.description.transitions,
        censored_rows=pooled.description.censored_episodes,
        rounds=state.rounds if state else 1,
        converged=state.converged if state else True,
        gaps=state.gaps if state else [],
        bytes_sent=all_bytes,
        lstd_bytes=lstd_bytes,
        sites=_site_table(pooled, theta, sandwich, findings),
        holdout=holdout,
        calibration=sums.calibration.bins(),
        warnings=[
            *remarks.data_warnings(pooled),
            *remarks.training_warnings(state, options),
            *remarks.interval_warnings(sandwich, silent_sites),
            *remarks.holdout_warnings(holdout),
            *sites.problems,
        ],
        notes=list(remarks.notes(pooled, lstd_bytes, all_bytes)),
        options=options.as_json(),
        model=model,
    )


def _coefficients(design: Design, theta: Floats) -> list[Estimand]:
    """Of the features that are kept, in the columns' own units."""
    kept = np.flatnonzero(design.kept)
    names = design.names()
    gradients = design.to_own_units()[kept].toarray()
    return [
        Estimand.linear(names[feature], gradient, theta)
        for feature, gradient in zip(kept, gradients, strict=True)
    ]


def _site_table(
    pooled: Pooled, theta: Floats, sandwich: Sandwich, findings: dict[str, SiteFindings]
) -> list[SiteResult]:
    starts = {}
    for name, counts in pooled.census.items():
        if counts.episodes:
            influence = findings[name].start_influence if name in findings else None
            mean_start = counts.start_features / counts.episodes
            starts[name] = Estimand.linear(name, mean_start, theta, influence)
    answered = [name for name in starts if name in findings]
    standard_errors = sandwich.standard_errors([starts[name] for name in answered])
    errors = dict(zip(answered, standard_errors, strict=True))
    return [
        SiteResult(
            name=name,
            episodes=counts.episodes,
            transitions=counts.transitions,
            start_value=starts[name].value if name in starts else None,
            start_value_se=errors.get(name),
        )
        for name, counts in pooled.census.items()
    ]


def _holdout(pooled: Pooled, findings: dict[str, SiteFindings]) -> HoldoutResult | None:
    if pooled.holdout is None:
        return None
    errors = {name: own.held_out for name, own in findings.items() if own.held_out}
    shrinkages = {name: own.shrinkage for name, own in findings.items()}
    return holdout_result(errors, shrinkages, pooled.census)


def _model(
    pooled: Pooled, theta: Floats, sandwich: Sandwich, findings: dict[str, SiteFindings]
) -> Model:
    personalized = {name: own.personalized for name, own in findings.items()}
    return Model(
        design=pooled.design,
        theta=theta,
        covariance=sandwich.covariance,
        clusters=0 if sandwich.covariance is None else sandwich.clusters,
        unseen=np.flatnonzero(pooled.system.mean_squares == 0).tolist(),
        imputes=pooled.options.missing == "impute",
        site_column=pooled.options.site,
        personalized={name: own for name, own in personalized.items() if own is not None},
    )
