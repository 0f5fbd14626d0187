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
    """A model, with the inverse of the A that it comes from."""

    theta: PerFeature
    inverse: Annotated[Floats, Shape("features", "features")]

    @classmethod
    def of(cls, theta: Floats, system: LinearSystem) -> "SharedModel":
        regular_A = system.whitened_A + 1e-10 * np.eye(len(system.whitened_A))
        return cls(theta, system.basis @ np.linalg.solve(regular_A, system.basis.T))

    def personalized(self, own: LinearSystem, shrinkage: float) -> Floats:
        """With infinite shrinkage κ, it is the shared model."""
        if shrinkage == math.inf:
            return self.theta
        return self.personalized_for_each(own, np.array([shrinkage]))[:, 0]

    def personalized_for_each(self, own: LinearSystem, shrinkages: Floats) -> Floats:
        """A column for each. (Aᵢ + κA)⁻¹ is A⁻¹(AᵢA⁻¹ + κ)⁻¹, on the site's features alone."""
        seen = np.flatnonzero(own.mean_squares > 0)
        inverse = self.inverse[:, seen]
        relative_A = own.A[seen] @ inverse
        residual = own.residual(self.theta)[seen]
        identity = np.eye(len(seen))
        moves = [np.linalg.solve(relative_A + kappa * identity, residual) for kappa in shrinkages]
        return np.asarray(self.theta[:, None] + inverse @ np.transpose(moves))


def own_system(site: Site, rows: Bools | None = None) -> LinearSystem:
    """The site's plain sums over these rows, or over all."""
    return dense_system(site.td_rows.features, site.counted_transitions(rows))


def has_enough_episodes(site: Site, completes: bool) -> bool:
    """To choose a shrinkage on."""
    log = site.log
    return bool(((log.complete | completes) & ~log.held).sum() >= FEWEST_EPISODES)


def chosen_shrinkage(
    site: Site, training: LinearSystem, shared: SharedModel, completes: bool
) -> float:
    """By cross-validation over episodes."""
    log = site.log
    if not has_enough_episodes(site, completes):
        return math.inf
    phi = site.phi
    usable = ~site.held_rows
    fold = (np.cumsum(~log.held) % FOLDS)[log.episode]
    predicted = np.zeros((log.rows, len(SHRINKAGES)))
    for index in range(FOLDS):
        rows = usable & (fold == index)
        rest = training - own_system(site, rows)
        predicted[rows] = phi[np.flatnonzero(rows)] @ shared.personalized_for_each(rest, SHRINKAGES)
    return best_shrinkage(site, usable, phi @ shared.theta, predicted, SHRINKAGES, completes)


def best_shrinkage(
    site: Site,
    rows: Bools,
    shared_values: Floats,
    predicted: Floats,
    shrinkages: Floats,
    completes: bool,
) -> float:
    """`predicted` has a column for each. It must beat the shared model by a standard error."""
    returns = site.completed_returns(shared_values) if completes else site.returns
    scored = rows & ~np.isnan(returns)
    shared_squares = np.square(returns - shared_values)[scored, None]
    gains = shared_squares - np.square(returns[scored, None] - predicted[scored])
    best = int(gains.sum(axis=0).argmax())
    gain, standard_error = clustered_total(gains[:, best], site.log.episode[scored])
    return float(shrinkages[best]) if gain > standard_error else math.inf


def clustered_total(values: Floats, cluster: Ints) -> tuple[float, float]:
    """The sum of the rows' values, and its standard error over the clusters."""
    totals = np.bincount(np.unique(cluster, return_inverse=True)[1], values)
    standard_error = totals.std(ddof=1) * len(totals) ** 0.5 if len(totals) > 1 else 0.0
    return float(totals.sum()), float(standard_error)
