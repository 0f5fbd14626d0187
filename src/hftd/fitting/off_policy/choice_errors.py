"""Sums of y − p under estimated propensities, where y is 1 for the action that was taken."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hftd.fitting.off_policy.actions import latest_decisions
from hftd.fitting.site import Site
from hftd.protocol.parts import Scattered
from hftd.types import Floats, Ints

# The normal approximation holds for a count with this variance.
SMALLEST_VARIANCE = 10
SMALLEST_GAP = 0.02
CHANCE_OF_A_FALSE_ALARM = 1e-4


def propensity_gap(site: Site) -> float:
    """How much more or less often the site takes some action than predicted, beyond chance.

    It is the largest gap in probability along any one feature, or 0 if none is clear.
    """
    coefficients = site.setup.agreed_actions.coefficients
    if coefficients is None:
        return 0.0
    surpluses, variances = np.zeros((2, *coefficients.shape))
    sizes = np.zeros(len(surpluses))
    for rows, phi, errors in _choice_errors(site, coefficients):
        surpluses += phi.T @ errors
        variances += (phi * phi).T @ np.square(errors)
        sizes += abs(phi).T @ np.ones(len(rows))
    tested = variances >= SMALLEST_VARIANCE
    # Each test may be a false alarm, so the more there are, the more it takes.
    limit = 2 * np.log(max(1, tested.sum()) / CHANCE_OF_A_FALSE_ALARM)
    features, clear = np.nonzero(tested & (np.square(surpluses) > limit * variances))
    gap = float((abs(surpluses[features, clear]) / sizes[features]).max(initial=0.0))
    return min(1.0, gap) if gap > SMALLEST_GAP else 0.0


def with_choices(site: Site, coefficients: Floats, influences: Floats) -> Scattered:
    """Σ tφ(y − p), where t is each transition's influence on some figure."""
    decision = latest_decisions(site.ratios.decides)[site.transitions.state]
    by_decision = np.bincount(decision, influences, site.log.rows)
    sums = np.zeros(coefficients.shape)
    for rows, phi, errors in _choice_errors(site, coefficients):
        sums += phi.T @ (by_decision[rows, None] * errors)
    occurring = np.flatnonzero(sums.any(axis=1))
    return Scattered.at(len(sums), occurring, sums[occurring])


def _choice_errors(site: Site, coefficients: Floats) -> Iterator[tuple[Ints, Any, Floats]]:
    """Some decisions at a time: their rows, their features and their y − p."""
    choices = site.setup.agreed_actions.log_probabilities(site.log, site.phi, coefficients)
    for rows, logarithms, was_taken in choices:
        yield rows, site.phi[rows], was_taken - np.exp(logarithms)
