"""Whether a site acts as the pooled model of the propensities says. The site tests that itself."""

import numpy as np

from hftd.fitting.off_policy.actions import log_probabilities
from hftd.fitting.site import Site

# The normal approximation holds for a count with this variance.
SMALLEST_VARIANCE = 10
SMALLEST_GAP = 0.02
CHANCE_OF_A_FALSE_ALARM = 1e-4


def propensity_gap(site: Site) -> float:
    """How much more or less often the site takes some action than predicted, beyond chance.

    It is the largest gap in probability along any one feature, or 0 if none is clear.
    """
    actions = site.setup.agreed_actions
    if actions.coefficients is None:
        return 0.0
    taken, decides = actions.decisions(site.log)
    surpluses, variances = np.zeros((2, *actions.coefficients.shape))
    sizes = np.zeros(len(surpluses))
    decisions = np.flatnonzero(decides)
    for rows, logarithms in log_probabilities(site.phi, decisions, actions.coefficients):
        phi = site.phi[rows]
        errors = (taken[rows, None] == np.arange(len(actions.names))) - np.exp(logarithms)
        surpluses += phi.T @ errors
        variances += (phi * phi).T @ np.square(errors)
        sizes += abs(phi).T @ np.ones(len(rows))
    tested = variances >= SMALLEST_VARIANCE
    # Each test may be a false alarm, so the more there are, the more it takes.
    limit = 2 * np.log(max(1, tested.sum()) / CHANCE_OF_A_FALSE_ALARM)
    features, clear = np.nonzero(tested & (np.square(surpluses) > limit * variances))
    gap = float((abs(surpluses[features, clear]) / sizes[features]).max(initial=0.0))
    return min(1.0, gap) if gap > SMALLEST_GAP else 0.0
