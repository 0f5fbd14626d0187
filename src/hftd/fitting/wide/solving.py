"""The wide path, from the pooled sums to a `Solution`."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hftd.errors import DivergenceError
from hftd.fitting.estimands import EVERYONE, SetKey, group_key, site_key
from hftd.fitting.moments import TDSums
from hftd.fitting.pooling import Pooled
from hftd.fitting.solution import Solution, share_done, tightening
from hftd.fitting.subsets import Subset
from hftd.fitting.wide import efforts
from hftd.fitting.wide.exchanges import Exchanges, Lanes
from hftd.fitting.wide.resampling import Resample
from hftd.fitting.wide.sandwich import Solved, WideSandwich
from hftd.fitting.wide.sharing import WideSharing
from hftd.protocol.parts import Scattered
from hftd.td.wide_solver import WideSolver
from hftd.types import Floats, Progress

# Each costs a solve. Further sets get their standard errors from the replicates.
MOST_SOLVED_SETS = 64
TRAINING_SHARE_OF_WORK = 0.6


class Trained(NamedTuple):
    """What is kept of a solver, whose directions are large."""

    theta: Floats
    residual: Floats
    gaps: list[float]
    converged: bool
    indefinite: bool


def solve_wide(exchanges: Exchanges, pooled: Pooled, progress: Progress | None) -> Solution:
    sites = exchanges.sites
    bytes_before = sites.bytes_sent
    trained = _trained(exchanges, pooled, pooled.sums, "all", progress)
    training_bytes = sites.bytes_sent - bytes_before
    theta = trained.theta
    training = None
    if pooled.training:
        training = _trained(exchanges, pooled, pooled.training.td, "training").theta

    resampled = sites.complete_total(Resample(theta))
    starts = _mean_starts(pooled)
    found, intervals_converged = _solve_for_intervals(exchanges, pooled, starts, resampled.scores)
    solved = Solved(list(starts), trained.residual @ found["sets"], found["replicates"])
    if progress:
        progress(1.0, 1.0)

    value_norm = math.sqrt(resampled.value_squares / pooled.weight)
    start_norm = math.sqrt(resampled.start_squares / pooled.description.episodes)
    return Solution(
        theta=theta,
        gaps=trained.gaps,
        converged=trained.converged,
        tolerance=efforts.for_model(pooled.options).tolerance,
        tightening=tightening(pooled, theta, value_norm),
        training_bytes=training_bytes,
        value_norm=value_norm,
        start_norm=start_norm if pooled.options.horizon else None,
        training=training,
        sharing=WideSharing.of(pooled, theta, training) if pooled.personalizes else None,
        score_basis=found["sets"],
        start_sensitivity=np.eye(len(starts))[0],
        sandwich=partial(WideSandwich, solved, theta, pooled.weight),
        intervals_converged=intervals_converged,
        shaky=trained.indefinite,
        contributions=resampled.contributions,
    )


def _solve_for_intervals(
    exchanges: Exchanges, pooled: Pooled, starts: dict[SetKey, Scattered], scores: Scattered
) -> tuple[dict[str, Floats], bool]:
    system = pooled.sums.wide_system(pooled.setup, pooled.ridge)
    for_sets = efforts.for_sets(pooled.options, exchanges.workload)
    for_replicates = efforts.for_replicates(pooled.options, exchanges.workload)
    each_replicate = [Scattered.whole(own) for own in scores.to_array().T]
    wanted = {
        "sets": Lanes([system] * len(starts), list(starts.values()), for_sets, transposed=True),
        "replicates": Lanes([system] * len(each_replicate), each_replicate, for_replicates),
    }
    return exchanges.solve("intervals", wanted)


def _trained(
    exchanges: Exchanges,
    pooled: Pooled,
    sums: TDSums,
    subset: Subset,
    progress: Progress | None = None,
) -> Trained:
    def tightened(theta: Floats, value_squares: float) -> float:
        return tightening(pooled, theta, math.sqrt(value_squares / sums.weight))

    def tell_progress() -> None:
        if progress:
            share = share_done(solver.gaps, effort.tolerance, effort.most_exchanges)
            progress(TRAINING_SHARE_OF_WORK * share, 1.0)

    effort = efforts.for_model(pooled.options)
    system = sums.wide_system(pooled.setup, pooled.ridge)
    solver = WideSolver([system], [sums.b], effort, tightening=tightened)
    exchanges.run(subset, {"model": solver}, subset, tell_progress)
    if solver.diverged:
        raise DivergenceError(
            "TD is unstable on these data: censored episodes leave some values undetermined. "
            "Use a larger --ridge, a smaller gamma or a --horizon."
        )
    (lane,) = solver.lanes
    return Trained(lane.solution, lane.residual, solver.gaps, solver.converged, solver.indefinite)


def _mean_starts(pooled: Pooled) -> dict[SetKey, Scattered]:
    """Of all episodes first, and then of the largest groups and sites."""
    sets = {
        group_key(column, level): (sums.episodes, sums.start_features)
        for column, levels in pooled.groups.items()
        for level, sums in levels.items()
    }
    for name, counts in pooled.census.items():
        if counts.episodes:
            sets[site_key(name)] = (counts.episodes, counts.start_features)
    largest = sorted(sets, key=lambda key: -sets[key][0])[: MOST_SOLVED_SETS - 1]
    starts = {key: sets[key][1] / sets[key][0] for key in largest}
    return {EVERYONE: pooled.everyone.mean_start, **starts}
