"""`analyze`: everything that can be said about a configuration without running it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import Field

from hftd.analysis import theorems
from hftd.analysis.constants import constants, statistical_limit
from hftd.analysis.mixing import Mixing, mixing
from hftd.analysis.prediction import NoPredictionError, Prediction
from hftd.analysis.rounds import mean_radius, settling_point
from hftd.analysis.system import System, linear_system
from hftd.analysis.theorems import Bound
from hftd.core.chains import transition_matrix
from hftd.core.errors import TooCostlyError, listing
from hftd.core.federation import Federation
from hftd.core.results import Array, Result
from hftd.core.types import Json
from hftd.methods.schedule import Schedule, recorded_rounds
from hftd.runs.config import ConfigSource, checked_config, config_values
from hftd.runs.problem import Problem, make_problem
from hftd.runs.results import Curve

LARGEST_SHOWN_MIXTURE = 200


class Analysis(Result):
    """A field is None where it is undefined or too costly, and `notes` says which."""

    target: Array
    local_targets: Array
    target_start_value: float | None
    mixture: Json | None = Field(repr=False)
    rank: int
    lambda_: float = Field(alias="lambda")
    dissimilarity: float
    kappa2: float
    beta2: float
    sigma2: float | None
    mixing: list[Json] | None
    statistical_limit: float | None
    stable: bool | None = None
    spectral_radius: float | None = None
    limit: Array | None = None
    limit_error: float | None = None
    predicted_error: float | None = None
    prediction_exact: bool | None = None
    predicted_curve: Curve | None = Field(None, repr=False)
    theorem: Bound
    theorems: list[Bound] = Field(repr=False)
    notes: list[str]
    config: Json


def analyze(config: ConfigSource = None, overrides: Mapping[str, Any] | None = None) -> Analysis:
    """The exact solutions, constants, predicted error and theorems of a configured run."""
    settings = checked_config(config_values(config, overrides))
    federation, training = settings.environment.federation(), settings.training
    system = linear_system(federation, training.sampling, training.trace)
    problem, notes = make_problem(federation, training), []
    schedule, found = training.schedule(federation.agents), constants(system)
    if system.size < federation.features.size:
        notes.append(
            f"A is singular: {system.size} of {federation.features.size} directions have data. "
            "Solutions have least norm, and all figures hold on that range."
        )
    chains = _mixing(federation, notes)
    setting = theorems.Setting(system, found, problem.schedule, chains)
    markov = training.sampling == "markov"
    pair = (
        (theorems.theorem_2, theorems.corollary_2)
        if markov
        else (theorems.theorem_1, theorems.corollary_1)
    )
    bounds = [statement(setting) for statement in pair]
    if training.trace > 0:
        notes.append("With traces, the noise, stability and the predicted error are not analysed.")
    target = system.outward @ system.target
    return Analysis(
        target=target,
        local_targets=np.array([system.outward @ agent.sums.solution() for agent in system.agents]),
        target_start_value=federation.start_value(target),
        mixture=_mixture(federation),
        rank=system.size,
        **{"lambda": found.lambda_},  # type: ignore[arg-type]
        dissimilarity=found.dissimilarity,
        kappa2=found.kappa2,
        beta2=found.beta2,
        sigma2=None if training.trace else found.sigma2,
        mixing=None if chains is None else [asdict(chain) for chain in chains],
        statistical_limit=limit_of_run(system, schedule),
        **(
            {}
            if training.trace
            else _outlook(trained_system(problem, system), problem.schedule, notes)
        ),
        theorem=bounds[0],
        theorems=bounds,
        notes=notes + problem.warnings,
        config=settings.as_json(),
    )


def limit_of_run(system: System, schedule: Schedule) -> float | None:
    if schedule.trace > 0 or schedule.rounds == 0:
        return None
    return statistical_limit(system, schedule.steps_per_round * schedule.rounds)


def trained_system(problem: Problem, plain: System | None = None) -> System:
    """The system that the run's iterates follow. `plain` saves making the same one twice."""
    if plain and problem.basis is None and problem.schedule.method.name != "central":
        return plain
    return linear_system(problem.federation, problem.schedule.sampling, basis=problem.basis)


def _outlook(system: System, schedule: Schedule, notes: list[str]) -> Json:
    """Whether the configured method settles, where, and how far it gets."""
    with np.errstate(all="ignore"):
        radius = 0.0 if schedule.method.name == "lstd" else mean_radius(system, schedule)
    fields: Json = {"spectral_radius": radius, "stable": radius <= 1 + 1e-10}
    if not fields["stable"]:
        notes.append(f"The run diverges: a round multiplies the miss by up to {radius:.4g}.")
        return fields
    limit = settling_point(system, schedule)
    fields["limit"] = system.outward @ limit
    fields["limit_error"] = (limit - system.target) @ system.metric @ (limit - system.target)
    if schedule.sampling == "markov":
        notes.append("Markov sampling adds a bias of order α to where the method settles.")
    try:
        prediction = Prediction(system, schedule)
    except (NoPredictionError, TooCostlyError) as error:
        notes.append(str(error))
        return fields
    marks = recorded_rounds(schedule.rounds, 60)
    errors = prediction.errors(marks)
    if not prediction.variance_bounded:
        notes.append("The mean settles, but the variance grows without end. Use a smaller step.")
        fields["stable"] = False
    if prediction.approximations:
        notes.append(f"The predicted error is approximate: {listing(prediction.approximations)}.")
    if np.isfinite(errors).all():
        fields["predicted_error"], fields["prediction_exact"] = (
            errors[-1],
            not prediction.approximations,
        )
        fields["predicted_curve"] = Curve(round=marks.tolist(), error=errors.tolist())
    return fields


def _mixing(federation: Federation, notes: list[str]) -> list[Mixing] | None:
    if federation.recorded:
        notes.append("A recording has no mixing rate. Its long-run noise is estimated by episode.")
        return None
    try:
        chains = mixing(federation)
    except TooCostlyError as error:
        notes.append(str(error))
        return None
    if periodic := [
        f"{i} (period {chain.period})" for i, chain in enumerate(chains) if chain.period > 1
    ]:
        notes.append(
            f"These agents' chains are periodic and never mix: {listing(periodic)}. Their "
            "stationary distributions, and so the target, are still unique."
        )
    return chains


def _mixture(federation: Federation) -> Json | None:
    """The environment that θ* solves. Rows of states that are never visited are zero."""
    states, pooled, visits = federation.features.states, federation.pooled, federation.occupancy
    if states > LARGEST_SHOWN_MIXTURE:
        return None
    rewards = np.bincount(pooled.state, pooled.weight * pooled.reward, states)
    return {
        "transitions": transition_matrix(pooled, states).toarray().tolist(),
        "rewards": (rewards / np.where(visits > 0, visits, 1)).tolist(),
        "stationary": visits.tolist(),
    }
