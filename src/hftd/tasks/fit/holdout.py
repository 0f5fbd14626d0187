"""Does sharing help? Models from the training episodes, against the held-out returns."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hftd.inference.fitted import LoggedModel
from hftd.inference.pooling import Pooled
from hftd.protocol.parts import sum_of
from hftd.results.fit.rows import HeldOut, HoldoutResult
from hftd.site.moments import SiteCounts
from hftd.site.personalization import HELD_OUT_MODELS, HeldOutSums, SharedFit, SiteModel
from hftd.solvers.equations import Equations

CLEAR_AT_STANDARD_ERRORS = 2
MOST_SITES_NAMED = 6


def shared_fit(pooled: Pooled, logged: LoggedModel) -> SharedFit | None:
    """Return what sites need for their own models, if any are wanted. A holdout takes a solve.

    A model that is no answer is not scored.
    """
    training = pooled.moments.training
    if not (training or pooled.options.personalize):
        return None
    shared = SharedFit(
        problem=pooled.problem,
        theta=logged.model.theta,
        mean_squares=pooled.moments.td.mean_squares,
        training=None,
        constant=0.0,
    )
    if training is None:
        return shared
    problem = replace(pooled.problem, episodes="training")
    solution = pooled.solver.model(Equations(problem, training.td, pooled.setup))
    if pooled.solver.flaw(solution):
        return shared
    theta = solution.theta
    constant = training.returns / max(1, training.rows_with_returns)
    if pooled.description.censored_episodes:
        constant = float(training.td.mean_row @ theta)
    return replace(shared, training=theta, constant=constant)


def holdout_result(
    total: HeldOutSums, site_models: Mapping[str, SiteModel], census: Mapping[str, SiteCounts]
) -> HoldoutResult:
    """Return the table. The last two arguments are by site, for those that have shared them."""
    sums = {name: model.held_out.sums for name, model in site_models.items() if model.held_out}
    by_size = sorted(sums, key=lambda name: census[name].transitions)
    smallest = sorted(by_size[: math.ceil(len(by_size) / 4)])
    groups = []
    if len(smallest) > 1:
        named = f" ({', '.join(smallest)})" if len(smallest) <= MOST_SITES_NAMED else ""
        title = f"the {len(smallest)} smallest{named}"
        groups.append(_row(title, sum_of(sums[name] for name in smallest)))
    return HoldoutResult(
        sites=[site_holdout(name, site_models[name]) for name in sums],
        groups=[*groups, _row("all sites", total)],
        censored_episodes=0,
        completed_episodes=total.completed_episodes,
    )


def site_holdout(name: str, model: SiteModel) -> HeldOut:
    assert model.held_out is not None
    gain = model.held_out.sharing_gain
    verdict = "helps" if gain > 0 else "hurts"
    sharing = verdict if abs(gain) > CLEAR_AT_STANDARD_ERRORS else "unclear"
    return _row(name, model.held_out.sums, sharing, model.shrinkage)


def _row(
    name: str, sums: HeldOutSums, sharing: str = "", shrinkage: float | None = None
) -> HeldOut:
    errors: dict[str, float | None] = dict.fromkeys(HELD_OUT_MODELS)
    if sums.rows:
        errors |= zip(HELD_OUT_MODELS, np.sqrt(sums.squared_errors / sums.rows), strict=True)
    if sums.without_own_model:
        errors["own"] = None
    return HeldOut(name=name, rows=sums.rows, sharing=sharing, shrinkage=shrinkage, **errors)
