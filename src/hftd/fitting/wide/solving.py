"""The wide path, from the pooled sums to a `Solution`."""

import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hftd.errors import DivergenceError
from hftd.fitting.estimands import EVERYONE, SetKey, group_key, is_site, site_key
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
    starts = mean_starts(pooled)
    lanes = interval_lanes(exchanges, pooled, pooled.sums, resampled.scores)
    found, intervals_converged = exchanges.solve("errors", lanes)
    basis = basis_of_sets(found)
    solved = Solved(list(starts), trained.residual @ basis, found["replicates"])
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
        score_basis=basis,
        start_sensitivity=np.eye(len(starts))[0],
        sandwich=partial(WideSandwich, solved, theta, pooled.weight),
        intervals_converged=intervals_converged,
        shaky=trained.indefinite,
        contributions=resampled.contributions,
        solved=solved,
    )


def interval_lanes(
    exchanges: Exchanges, pooled: Pooled, sums: TDSums, scores: Scattered
) -> dict[str, Lanes]:
    """Under "sets" and "sites", A⁻ᵀg for the `mean_starts`; under "replicates", A⁻¹ of `scores`.

    The sites have a solver of their own, so that no other figure depends on who shares its own.
    """
    starts = mean_starts(pooled)
    system = sums.wide_system(pooled.setup, pooled.ridge)
    for_sets = efforts.for_sets(pooled.options, exchanges.workload)
    for_replicates = efforts.for_replicates(pooled.options, exchanges.workload)
    each_replicate = [Scattered.whole(own) for own in scores.to_array().T]
    lanes = {"replicates": Lanes([system] * len(each_replicate), each_replicate, for_replicates)}
    for name, of_sites in (("sets", False), ("sites", True)):
        if rights := [own for key, own in starts.items() if is_site(key) == of_sites]:
            lanes[name] = Lanes([system] * len(rights), rights, for_sets, transposed=True)
    return lanes


def basis_of_sets(found: Mapping[str, Floats], prefix: str = "") -> Floats:
    """From the solutions of the `interval_lanes`: a column for each of the `mean_starts`."""
    names = (f"{prefix}sets", f"{prefix}sites")
    return np.hstack([found[name] for name in names if name in found])


def model_solver(pooled: Pooled, sums: TDSums) -> WideSolver:
    def tightened(theta: Floats, value_squares: float) -> float:
        return tightening(pooled, theta, math.sqrt(value_squares / sums.weight))

    system = sums.wide_system(pooled.setup, pooled.ridge)
    return WideSolver([system], [sums.b], efforts.for_model(pooled.options), tightening=tightened)


def _trained(
    exchanges: Exchanges,
    pooled: Pooled,
    sums: TDSums,
    subset: Subset,
    progress: Progress | None = None,
) -> Trained:
    def tell_progress() -> None:
        if progress:
            share = share_done(solver.gaps, solver.effort.tolerance, solver.effort.most_exchanges)
            progress(TRAINING_SHARE_OF_WORK * share, 1.0)

    solver = model_solver(pooled, sums)
    exchanges.run(subset, {"model": solver}, subset, tell_progress)
    if solver.diverged:
        raise DivergenceError(
            "TD is unstable on these data: censored episodes leave some values undetermined. "
            "Use a larger --ridge, a smaller gamma or a --horizon."
        )
    (lane,) = solver.lanes
    return Trained(lane.solution, lane.residual, solver.gaps, solver.converged, solver.indefinite)


def mean_starts(pooled: Pooled) -> dict[SetKey, Scattered]:
    """Of the sets that get a solve of their own, with the sites last."""
    largest = itertools.islice(all_mean_starts(pooled).items(), MOST_SOLVED_SETS)
    return dict(sorted(largest, key=lambda pair: is_site(pair[0])))


def all_mean_starts(pooled: Pooled) -> dict[SetKey, Scattered]:
    """Of all episodes first, and then of the groups and sites, from the largest down."""
    sets = {
        group_key(column, level): (sums.episodes, sums.start_features)
        for column, levels in pooled.groups.items()
        for level, sums in levels.items()
    }
    for name, counts in pooled.census.items():
        if counts.episodes:
            sets[site_key(name)] = (counts.episodes, counts.start_features)
    largest = sorted(sets, key=lambda key: -sets[key][0])
    starts = {key: sets[key][1] / sets[key][0] for key in largest}
    return {EVERYONE: pooled.everyone.mean_start, **starts}
