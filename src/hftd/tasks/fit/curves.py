"""A fit's curves and causes, as its result has them."""

import math
from typing import TypedDict

from hftd.inference.comparisons import SetFigures
from hftd.inference.curves import SetCurve
from hftd.inference.estimate import SetKey
from hftd.results.fit.curves import CauseResult, Curve
from hftd.site.curves import OF_RETURN, OF_SURVIVAL, Curves
from hftd.tasks.fit.estimates import FitEstimates
from hftd.types import Floats


class OverTime(TypedDict):
    """The fields that a result and each of its groups have."""

    curve: Curve | None
    causes: list[CauseResult]


def over_time(estimates: FitEstimates, key: SetKey, figures: SetFigures) -> OverTime:
    query = estimates.curve_query
    if query is None or key.label not in query.sets:
        return OverTime(curve=None, causes=[])
    sums = estimates.answers.total(Curves)[key.label]
    found = SetCurve.of(query, key.label, sums, figures, estimates.pooled)
    by_cause = dict(zip(estimates.pooled.options.causes or (), found.by_cause, strict=False))
    curve = Curve(
        time=[float(f"{time:.12g}") for time in query.times],
        mean_return=_listed(found.values[OF_RETURN]),
        mean_return_se=_listed(found.errors[OF_RETURN]),
        survival=_listed(found.values[OF_SURVIVAL]),
        survival_se=_listed(found.errors[OF_SURVIVAL]),
        at_risk=list(map(round, sums.at_risk.tolist())),
        incidence={name: _listed(values) for name, (values, _) in by_cause.items()},
        incidence_se={name: _listed(errors) for name, (_, errors) in by_cause.items()},
    )
    causes = [
        CauseResult(name=name, incidence=values[-1], incidence_se=curve.incidence_se[name][-1])
        for name, values in curve.incidence.items()
    ]
    return OverTime(curve=curve, causes=causes)


def _listed(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
