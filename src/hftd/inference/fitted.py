"""The logged policy's model, with all that its standard errors need."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.errors import DivergenceError
from hftd.inference.estimate import EVERYONE, EpisodeSet, SetKey
from hftd.inference.pooling import Pooled
from hftd.inference.sensitivity import ExactSensitivity, Resampling, Sensitivity
from hftd.inference.spread import ValueSpread, spread_from_matrices, spread_from_squares
from hftd.options.fit import TRAINING_OPTIONS, FitOptions
from hftd.protocol.parts import Scattered
from hftd.site.mean_return import StepSums
from hftd.site.resampling import Resample, Values
from hftd.site.scores import ValueModel
from hftd.site.setup import model_key
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.solvers.solver import Solution
from hftd.types import Progress

# If no more of the mean return is unseen, a start value can be moved to its level.
NEGLIGIBLE_UNSEEN = 1e-4


@dataclass(frozen=True)
class FittedModel:
    """A model of any policy, how it was solved for, and how it moves with the scores."""

    model: ValueModel
    solution: Solution
    sensitivity: Sensitivity


@dataclass(frozen=True)
class LoggedModel(FittedModel):
    """The model of what was done. Training it has sent `training_bytes`.

    Attributes:
        flaw: Why it is no answer, if so.
    """

    spread: ValueSpread
    training_bytes: int
    flaw: str | None


def episode_sets(
    pooled: Pooled, outcomes: Mapping[str, Mapping[str, StepSums]] | None = None
) -> dict[SetKey, EpisodeSet]:
    """Return the set of all episodes, each group, and each site that has shared its counts.

    With an answer to `Outcomes`, the sets that span the sites have those mean returns too.
    """
    sums_by_key = {EVERYONE: pooled.moments.everyone}
    for column, levels in pooled.groups.items():
        sums_by_key |= {SetKey(column, level): sums for level, sums in levels.items()}
    sets = []
    for key, sums in sums_by_key.items():
        by_step = {str(Statistic(MEAN_RETURN)): sums.by_step, **(outcomes or {}).get(key.label, {})}
        sets.append(EpisodeSet(key, sums.episodes, sums.mean_start, by_step))
    sites = pooled.census.items()
    sets += [EpisodeSet.of_site(name, counts) for name, counts in sites if counts.episodes]
    return {episodes.key: episodes for episodes in sets}


def any_site(pooled: Pooled) -> EpisodeSet:
    """Return a set that stands for each site in a request, also for those that share nothing."""
    return EpisodeSet(SetKey(name=""), 0, Scattered.whole(np.zeros(pooled.design.size)))


def fit_model(pooled: Pooled, progress: Progress = lambda done, total: None) -> LoggedModel:
    """Train the logged policy's model, and prepare its standard errors."""
    bytes_before = pooled.sites.bytes_sent
    solution = pooled.solver.train(pooled.equations, progress)
    training_bytes = pooled.sites.bytes_sent - bytes_before
    model = ValueModel(pooled.problem, solution.theta)
    sensitivity: Sensitivity
    if (inverse := pooled.solver.inverse(pooled.equations)) is not None:
        sensitivity = ExactSensitivity.given(inverse, solution.residual)
        spread = spread_from_matrices(pooled.equations, pooled.moments, model.theta)
    else:
        sensitivity, spread = _resampled(pooled, model, solution)
        progress(1.0, 1.0)
    tightening = pooled.solver.tightening(pooled.design, model.theta, spread.value_norm)
    flaw = pooled.solver.flaw(solution, tightening)
    was_asked_for = {"method", *TRAINING_OPTIONS} & pooled.options.changes().keys()
    if flaw and not was_asked_for:
        raise DivergenceError(flaw)
    flaw = flaw or _lack_of_data(pooled)
    return LoggedModel(model, solution, sensitivity, spread, training_bytes, flaw)


def _lack_of_data(pooled: Pooled) -> str | None:
    """Where no episode was seen the model's values are 0, though some episodes go on there."""
    design = pooled.design
    moments = pooled.moments
    by_step = moments.everyone.by_step
    options = pooled.options
    starts_with_event = options.time and not (options.start or options.history or options.horizon)
    if starts_with_event and by_step.share_unseen > NEGLIGIBLE_UNSEEN:
        return (
            "Nothing tells an episode's first event, and what follows it, from later times. Give "
            "--history, or a --horizon."
        )
    if design.clock is None or by_step.mean_return is not None:
        return None
    if by_step.unbroken_steps < by_step.steps:
        return "For some time after the origin, no episode is at risk. Choose a later --origin."
    if moments.td.squares[design.clock.levels(design.static_size)[-1]]:
        return None
    return (
        f"No episode is followed up to the horizon of {design.clock.horizon:g}, so nothing shows "
        f"what comes later. {shorter_horizon(options)}"
    )


def shorter_horizon(options: FitOptions) -> str:
    """Return the advice for a horizon that the episodes do not reach."""
    return f"Choose a shorter --horizon{', or give --history' if options.time else ''}."


def _resampled(
    pooled: Pooled, model: ValueModel, solution: Solution
) -> tuple[Sensitivity, ValueSpread]:
    answers = pooled.sites.ask(Resample([model]), Values(model.theta))
    signed_scores = answers.total(Resample)[model_key(model.policy)]
    resampling = Resampling(pooled.equations, list(episode_sets(pooled).values()), signed_scores)
    values = answers.total(Values)
    del answers, signed_scores  # With a million features, they take hundreds of megabytes.
    solutions = pooled.solver.solve("errors", resampling.solves)
    value_norm = math.sqrt(values.value_squares / pooled.moments.td.weight)
    spread = spread_from_squares(
        pooled.equations, pooled.moments, model.theta, value_norm, values.centred_squares
    )
    spread = replace(spread, contributions=values.contributions)
    return resampling.sensitivity(solutions, solution.residual), spread
