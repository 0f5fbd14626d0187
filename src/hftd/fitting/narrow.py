"""The narrow path, from the pooled matrices to a `Solution`: at once, or in rounds."""

import math
from functools import partial

from hftd.fitting.estimands import NarrowSandwich
from hftd.fitting.pooling import Pooled
from hftd.fitting.sharing import NarrowSharing
from hftd.fitting.solution import Solution, tightening
from hftd.fitting.training import Training
from hftd.methods import choice
from hftd.protocol.sites import Sites
from hftd.storage.checkpoints import Checkpoint
from hftd.types import Progress

# A level whose episodes never end gets the sum of their TD errors, divided by the ridge.
SMALL_RIDGE = 1.0


def solve_narrow(
    sites: Sites,
    pooled: Pooled,
    checkpoint: Checkpoint,
    seconds: float | None,
    progress: Progress | None,
) -> Solution:
    system = pooled.system
    theta = system.solution
    state = None
    if not choice.solves_at_once(pooled.method):
        rounds = Training(sites, pooled, checkpoint, seconds)
        rounds.run(progress)
        theta = rounds.theta
        state = rounds.state
    elif progress:
        progress(1.0, 1.0)
    training = pooled.training.td.system(pooled.setup, pooled.ridge) if pooled.training else None
    products = pooled.start_products
    mean_start = pooled.everyone.mean_start.to_array()
    return Solution(
        theta=theta,
        gaps=state.gaps if state else [1.0, 0.0],
        converged=state.converged if state else True,
        tolerance=pooled.options.stopping_gap,
        tightening=tightening(pooled, system.solution, system.value_norm(system.solution)),
        training_bytes=state.bytes_sent if state else 0,
        value_norm=system.value_norm(theta),
        start_norm=None if products is None else math.sqrt(abs(theta @ products @ theta)),
        training=training.solution if training else None,
        sharing=NarrowSharing.of(pooled, theta, training) if pooled.personalizes else None,
        score_basis=None,
        start_sensitivity=system.solve_transposed(mean_start) / pooled.weight,
        sandwich=partial(NarrowSandwich, system, theta, pooled.weight),
        shaky=0 < pooled.ridge < SMALL_RIDGE
        and bool(system.never_ending[pooled.design.kept].any()),
    )
