"""The true values of a task: those of the mixture of its environments, without any features.

The gridworld's features are its states, so its true values are those of θ*. Mountain Car's are
solved for on a far finer grid than its tiles, from rollouts of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from hftd.environments.catalogue import MountainCar
from hftd.environments.common_settings import EnvironmentSettings
from hftd.td.federation import Federation
from hftd.td.transitions import transition_matrix
from hftd.types import Floats, Ints

CELLS_PER_TILE = 16
# With so many, a distance from the true values moves by about 3% from seed to seed.
FINE_STEPS = 4_000_000


@dataclass(frozen=True)
class TrueValues:
    """For features of which one is 1 at a time.

    Attributes:
        shares: How often each feature is the active one.
        means: The mean true value while it is.
        scatter: The mean squared distance of the true values from those means.
    """

    shares: Floats
    means: Floats
    scatter: float

    def errors(self, models: Floats) -> Floats:
        """The mean squared distance of each model's values from the true ones."""
        return np.asarray(np.square(models - self.means) @ self.shares + self.scatter)


def true_values(environment: EnvironmentSettings, federation: Federation) -> TrueValues:
    """`federation` is the one that `environment` makes."""
    size = federation.features.size
    if not isinstance(environment, MountainCar):
        return _by_feature(federation, np.arange(size), size)
    side = environment.tiles * CELLS_PER_TILE
    finer = {
        **(federation.found or {}),
        "kappa2": None,
        "tiles": side,
        "seed": environment.seed + 1,
        "reference_steps": FINE_STEPS // federation.agents,
    }
    fine = environment.model_copy(update=finer).federation()
    assert fine.features.columns is not None
    column, row = np.divmod(fine.features.columns[:, 0], side)
    tile = column // CELLS_PER_TILE * environment.tiles + row // CELLS_PER_TILE
    return _by_feature(fine, tile, size)


def _by_feature(fine: Federation, feature_of_state: Ints, size: int) -> TrueValues:
    pooled = fine.pooled
    visits = fine.occupancy
    states = len(visits)
    rewards = np.bincount(pooled.state, pooled.weight * pooled.reward, states)
    bellman = sparse.eye_array(states) - transition_matrix(pooled, states, pooled.discount)
    values = spsolve(bellman.tocsc(), rewards / np.where(visits > 0, visits, 1))
    shares = np.bincount(feature_of_state, visits, size).astype(float)
    means = np.bincount(feature_of_state, visits * values, size) / np.where(shares > 0, shares, 1)
    return TrueValues(shares, means, float(visits @ np.square(values - means[feature_of_state])))
