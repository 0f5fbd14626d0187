"""A site's personalised model: its own LSTD solution, with κ transitions of the pooled data added.

It is θ + (Aᵢ + κA)⁻¹(bᵢ − Aᵢθ), where θ and A are the shared ones, and Aᵢ and bᵢ the site's sums.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.setup import PerFeature
from hftd.fitting.site import Site
from hftd.protocol.fields import Shape
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import dense_system
from hftd.types import Bools, Floats, Ints

SHRINKAGES = np.geomspace(10, 1e6, 11)
FOLDS = 5
FEWEST_EPISODES = 10


@dataclass(frozen=True)
class SharedModel:
    """A model, with the whitened system that it comes from."""

    theta: PerFeature
    basis: Annotated[Floats, Shape("features", None)]
    whitened_A: Annotated[Floats, Shape(None, None)]

    @classmethod
    def of(cls, theta: Floats, system: LinearSystem) -> "SharedModel":
        return cls(theta, system.basis, system.whitened_A)

    def personalized(self, own: LinearSystem, shrinkage: float) -> Floats:
        """With infinite shrinkage κ, it is the shared model."""
        if shrinkage == math.inf:
            return self.theta
        pooled_A = self.whitened_A + 1e-10 * np.eye(len(self.whitened_A))
        A = self.basis.T @ own.apply(self.basis) + shrinkage * pooled_A
        move = np.linalg.solve(A, self.basis.T @ own.residual(self.theta))
        return np.asarray(self.theta + self.basis @ move)


def own_system(site: Site, rows: Bools | None = None) -> LinearSystem:
    """The site's plain sums over these rows, or over all."""
    return dense_system(site.td_rows.features, site.counted_transitions(rows))


def chosen_shrinkage(
    site: Site, training: LinearSystem, shared: SharedModel, completes: bool
) -> float:
    """By cross-validation over episodes. It must beat the shared model by a standard error."""
    log = site.log
    if ((log.complete | completes) & ~log.held).sum() < FEWEST_EPISODES:
        return math.inf
    phi = site.phi
    usable = ~site.held_rows
    fold = (np.cumsum(~log.held) % FOLDS)[log.episode]
    predicted = np.zeros((log.rows, len(SHRINKAGES)))
    for index in range(FOLDS):
        rows = usable & (fold == index)
        rest = training - own_system(site, rows)
        models = [shared.personalized(rest, shrinkage) for shrinkage in SHRINKAGES]
        predicted[rows] = phi[np.flatnonzero(rows)] @ np.transpose(models)

    values = phi @ shared.theta
    returns = site.completed_returns(values) if completes else site.returns
    scored = usable & ~np.isnan(returns)
    shared_squares = np.square(returns - values)[scored, None]
    gains = shared_squares - np.square(returns[scored, None] - predicted[scored])
    best = int(gains.sum(axis=0).argmax())
    gain, standard_error = clustered_total(gains[:, best], log.episode[scored])
    return float(SHRINKAGES[best]) if gain > standard_error else math.inf


def clustered_total(values: Floats, cluster: Ints) -> tuple[float, float]:
    """The sum of the rows' values, and its standard error over the clusters."""
    totals = np.bincount(np.unique(cluster, return_inverse=True)[1], values)
    standard_error = totals.std(ddof=1) * len(totals) ** 0.5 if len(totals) > 1 else 0.0
    return float(totals.sum()), float(standard_error)
