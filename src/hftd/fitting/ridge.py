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

TRIED_RIDGES = np.geomspace(1e6, 0.1, 8)
# The smaller the ridge, the longer a wide solve. So after these, each is tried only if need be.
ALWAYS_TRIED = 5


@dataclass(frozen=True)
class ValidationErrors(Part):
    """The rows that were scored, and each model's sum of squared errors."""

    rows: Count
    squares: Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Validate(Query[ValidationErrors]):
    """If it `completes` censored returns, then by the median model, which favours no extreme."""

    models: Annotated[Floats, Shape("features", None)]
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

    def fault_in(self, part: ValidationErrors) -> str | None:
        return None if len(part.squares) == self.models.shape[1] else "it scores other models"


def chosen_ridge(exchanges: Exchanges, setup: Setup, tuning: TDSums, completes: bool) -> float:
    """`tuning` has the sums of the episodes that are neither held out nor set aside."""
    if not tuning.weight:
        raise _too_few_episodes()
    first = TRIED_RIDGES[:ALWAYS_TRIED] if setup.is_wide else TRIED_RIDGES
    models = _models(exchanges, setup, tuning, first)
    while True:
        errors = exchanges.sites.complete_total(Validate(models, completes))
        if not errors.rows:
            raise _too_few_episodes()
        tried = models.shape[1]
        if tried == len(TRIED_RIDGES) or np.argmin(errors.squares) < tried - 1:
            return _lowest_point(errors.squares)
        further = _models(exchanges, setup, tuning, TRIED_RIDGES[tried : tried + 1])
        models = np.hstack([models, further])


def _too_few_episodes() -> InputError:
    return InputError(
        "There are too few episodes for --ridge auto, which sets some aside. "
        "Give a number, such as --ridge 10."
    )


def _models(exchanges: Exchanges, setup: Setup, tuning: TDSums, ridges: Floats) -> Floats:
    """A column for each ridge."""
    if not setup.is_wide:
        return np.column_stack([tuning.system(setup, ridge).solution for ridge in ridges])
    systems = [tuning.wide_system(setup, ridge) for ridge in ridges]
    right = Scattered.whole(tuning.b)
    lanes = Lanes(systems, [right] * len(systems), efforts.for_comparison(exchanges.workload))
    found, _ = exchanges.solve(f"tuning-{ridges[0]:.0e}", {"models": lanes}, "tuning")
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
