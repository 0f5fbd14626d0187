"""How a model moves with the pooled scores s. To first order, θ̂ − θ = A⁻¹ Σ s.

So a start value with the mean start features g moves by uᵀ Σ s, where u = A⁻ᵀg is its sensitivity.
With A⁻¹ at hand, every set has its u. Without it, the largest sets get a solve each, and all other
numbers get their variance from replicates of θ's error.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hftd.inference.covariance import covariance_root
from hftd.inference.estimate import EpisodeSet, SetKey
from hftd.inference.small_samples import interval_factor
from hftd.protocol.parts import Scattered
from hftd.site.resampling import REPLICATES
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Solution, Solve
from hftd.types import Floats

# Each costs a solve.
MOST_SOLVED_SETS = 64


class Sensitivity(ABC):
    """The sensitivities of one model, in the coordinates in which sites give its scores.

    Attributes:
        basis: The scores are multiplied by this. Without it, they stay in the features.
        misses: Times a sensitivity, it is how far the solver has left that start value off.
        converged: Whether the solves behind them did.
    """

    basis: Floats | None
    misses: Floats
    converged: bool

    @abstractmethod
    def of(self, episodes: EpisodeSet) -> Floats | None:
        """Return the sensitivity of the set's start value, if it is known."""

    @abstractmethod
    def covariance_root(self, meat: Floats, small_sample_factor: float) -> Floats:
        """Return a root of θ's covariance, given that of the sum of its scores."""

    def notes(self, sets: int) -> Iterator[str]:
        """Yield what a reader should know of the standard errors of a fit with so many sets."""
        return iter(())


@dataclass(frozen=True, eq=False)
class ExactSensitivity(Sensitivity):
    inverse: Floats
    misses: Floats
    basis: None = None
    converged: bool = True

    @classmethod
    def given(cls, inverse: Floats, residual: Floats | None = None) -> "ExactSensitivity":
        return cls(inverse, np.zeros(len(inverse)) if residual is None else residual)

    def of(self, episodes: EpisodeSet) -> Floats:
        return np.asarray(episodes.mean_start @ self.inverse)

    def covariance_root(self, meat: Floats, small_sample_factor: float) -> Floats:
        # What training left undone counts as error.
        miss = self.inverse @ self.misses
        return covariance_root(self.inverse @ meat @ self.inverse.T + np.outer(miss, miss))


@dataclass(frozen=True, eq=False)
class ResampledSensitivity(Sensitivity):
    """The basis has the u of each of the `sets`. Each column of `replicates` is an error of θ."""

    sets: list[SetKey]
    basis: Floats
    misses: Floats
    replicates: Floats
    converged: bool

    def of(self, episodes: EpisodeSet) -> Floats | None:
        if episodes.key not in self.sets:
            return None
        return np.asarray(np.eye(len(self.sets))[self.sets.index(episodes.key)])

    def covariance_root(self, meat: Floats, small_sample_factor: float) -> Floats:
        # A variance from so few replicates is noisy, and Student's t says how much that costs.
        widening = interval_factor(REPLICATES) / interval_factor(math.inf)
        return self.replicates * (widening * math.sqrt(small_sample_factor / REPLICATES))

    def notes(self, sets: int) -> Iterator[str]:
        of_sets = f", and of all but the {MOST_SOLVED_SETS - 1} largest sites and groups,"
        yield (
            f"Standard errors of coefficients and predictions{of_sets * (sets > len(self.sets))} "
            f"come from {REPLICATES} resamples. Each may be off by an eighth, which its interval "
            "allows for."
        )


class Resampling:
    """The solves that give a model its `ResampledSensitivity`, under names with one `prefix`.

    The first of the `sets` is that of all episodes. `signed_scores` is the answer to `Resample`.
    """

    def __init__(
        self,
        equations: Equations,
        sets: Sequence[EpisodeSet],
        signed_scores: Scattered,
        prefix: str = "",
    ) -> None:
        largest = sorted(sets, key=lambda episodes: -episodes.episodes)[:MOST_SOLVED_SETS]
        pooled = [episodes for episodes in largest if not episodes.key.is_site]
        sites = [episodes for episodes in largest if episodes.key.is_site]
        self._sets = [episodes.key for episodes in [*pooled, *sites]]
        columns = [Scattered.whole(column) for column in signed_scores.to_array().T]
        self.solves = {f"{prefix}replicates": Solve.replicates(equations, columns)}
        # The sites have a solve of their own, so that no other figure depends on who shares.
        for name, chosen in (("sets", pooled), ("sites", sites)):
            if chosen:
                gradients = [episodes.mean_start for episodes in chosen]
                self.solves[prefix + name] = Solve.sensitivities(equations, gradients)

    def sensitivity(
        self, solutions: Mapping[str, Solution], residual: Floats | None
    ) -> ResampledSensitivity:
        """Return it from the solutions of the `solves`, and from the model's own residual."""
        replicates, *of_sets = (solutions[name] for name in self.solves)
        basis = np.hstack([solution.columns for solution in of_sets])
        return ResampledSensitivity(
            sets=self._sets,
            basis=basis,
            misses=np.zeros(len(self._sets)) if residual is None else residual @ basis,
            replicates=replicates.columns,
            converged=all(solution.converged for solution in [replicates, *of_sets]),
        )
