"""`--ridge auto`: the ridge whose model best predicts the returns of episodes that it never saw."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.errors import InputError
from hftd.fitting.moments import TDSums
from hftd.fitting.setup import Setup
from hftd.fitting.site import Site
from hftd.fitting.wide import efforts
from hftd.fitting.wide.exchanges import Exchanges, Lanes
from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Query
from hftd.types import Floats

TRIED_RIDGES = np.geomspace(0.1, 1e6, 8)


@dataclass(frozen=True)
class ValidationErrors(Part):
    """The rows that were scored, and each model's sum of squared errors."""

    rows: Count
    squares: Annotated[Floats, Shape(len(TRIED_RIDGES))]


@dataclass(frozen=True)
class Validate(Query[ValidationErrors]):
    """If it `completes` censored returns, then by the median model, which favours no extreme."""

    models: Annotated[Floats, Shape("features", len(TRIED_RIDGES))]
    completes: bool

    def answer(self, site: Site) -> ValidationErrors:
        values = site.phi @ self.models
        returns = site.returns
        if self.completes:
            returns = site.completed_returns(np.median(values, axis=1))
        scored = site.rows_set_aside & ~np.isnan(returns)
        weight = site.options.row_weight(len(site.transitions), site.log.episodes)
        errors = returns[scored, None] - values[scored]
        return ValidationErrors(int(scored.sum()), weight * np.square(errors).sum(axis=0))


def chosen_ridge(exchanges: Exchanges, setup: Setup, tuning: TDSums, completes: bool) -> float:
    """`tuning` has the sums of the episodes that are neither held out nor set aside."""
    if not tuning.weight:
        raise _too_few_episodes()
    errors = exchanges.sites.complete_total(Validate(_models(exchanges, setup, tuning), completes))
    if not errors.rows:
        raise _too_few_episodes()
    return _lowest_point(errors.squares)


def _too_few_episodes() -> InputError:
    return InputError(
        "There are too few episodes for --ridge auto, which sets some aside. "
        "Give a number, such as --ridge 10."
    )


def _models(exchanges: Exchanges, setup: Setup, tuning: TDSums) -> Floats:
    if setup.block is None:
        return np.column_stack([tuning.system(setup, ridge).solution for ridge in TRIED_RIDGES])
    systems = [tuning.wide_system(setup, ridge) for ridge in TRIED_RIDGES]
    lanes = Lanes(systems, [Scattered.whole(tuning.b)] * len(systems))
    effort = efforts.for_comparison(exchanges.workload)
    found, _ = exchanges.solve("tuning", {"models": lanes}, effort, "tuning")
    return found["models"]


def _lowest_point(errors: Floats) -> float:
    """Of the parabola through the best ridge and its neighbours, to two digits."""
    best = int(np.argmin(errors))
    if best in (0, len(errors) - 1):
        return float(f"{TRIED_RIDGES[best]:.2g}")
    below, lowest, above = errors[best - 1 : best + 2]
    shift = (below - above) / (below - 2 * lowest + above) / 2
    ridge = TRIED_RIDGES[best] * (TRIED_RIDGES[1] / TRIED_RIDGES[0]) ** shift
    return float(f"{ridge:.2g}")
