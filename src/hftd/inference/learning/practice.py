"""The model of the logged practice, which gives a rule the chance of every action in a state."""

import numpy as np

from hftd.inference.learning.shrinkage import Shrinkage
from hftd.inference.pooling import Pooled
from hftd.inference.propensities import (
    PRIOR_WIDENING,
    RIDGE_ON_LEVELS,
    Propensities,
    estimate_propensities,
)
from hftd.site.learning.advantages import ContrastSums
from hftd.site.policies.choices import Choices
from hftd.site.setup import Setup

# With this, a level has next to no effect.
LARGEST_RIDGE = 1e4


def model_of_practice(pooled: Pooled, setup: Setup) -> Propensities:
    """Fit it. Under a ridge, a term's is as large as the term has little to do with the actions.

    Thousands of levels that do not matter would each fit their own rows, and then make every rule
    look as if the logs lacked some of its actions.
    """
    coordinator = pooled.solver.coordinator
    design = pooled.design
    if not design.has_ridge:
        return estimate_propensities(coordinator, setup)
    plain = estimate_propensities(coordinator, setup, LARGEST_RIDGE, "propensities-plain")
    coefficients = plain.setup.agreed_actions.coefficients
    assert coefficients is not None
    choices = pooled.sites.total(Choices(coefficients))
    by_action = choices.squares.to_array()
    shrinkage = Shrinkage.of(design, pooled.moments.td.mean_squares, by_action)
    # A score of the logistic model has its curvature as its variance.
    curvatures = by_action * (1 - shrinkage.shares)
    sums = ContrastSums(choices.gradient.to_array(), curvatures, curvatures, curvatures, 1.0, 1.0)
    finding = shrinkage.finding(sums, coefficients)
    variances = (finding.variances * (finding.evidence > shrinkage.least_evidence))[shrinkage.kinds]
    widened = np.clip(PRIOR_WIDENING * variances, 1 / LARGEST_RIDGE, 1 / RIDGE_ON_LEVELS)
    return estimate_propensities(coordinator, setup, 1 / widened)
