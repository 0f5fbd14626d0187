"""A site's own propensities: the pooled model, plus coefficients that never leave the site."""

from typing import Any

import numpy as np

from hftd.logs.site_log import SiteLog
from hftd.site.policies.actions import Actions
from hftd.types import Floats


def own_coefficients(log: SiteLog, phi: Any, actions: Actions) -> Floats:
    """Return the most probable ones. They have no rows if sites act alike."""
    pooled = actions.coefficients
    variances = actions.own_variances
    if pooled is None or variances is None:
        return np.zeros((0, len(actions.names)))

    from scipy.optimize import minimize

    shape = (len(variances), len(actions.names))
    features = phi[:, actions.own_features]
    squares = np.append(log.rows, (features * features).sum(axis=0))
    # In these units, each coefficient has about the same curvature.
    units = (squares / shape[1] + 1 / variances)[:, None] ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        own = units * scaled.reshape(shape)
        gradient = own / variances[:, None]
        total = float(np.vdot(own, gradient)) / 2
        for rows, logarithms, was_taken in actions.log_probabilities(log, phi, pooled, own):
            total -= float(logarithms[was_taken].sum())
            errors: Floats = was_taken - np.exp(logarithms)
            gradient -= np.vstack([errors.sum(axis=0), features[rows].T @ errors])
        return total, (units * gradient).ravel()

    found = minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B")
    return np.asarray(units * found.x.reshape(shape))
