"""`Solver`: the one interface through which a fit solves its equations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from hftd.design.design import Design
from hftd.errors import DivergenceError
from hftd.options.fit import FitOptions
from hftd.protocol.parts import Scattered
from hftd.protocol.sites import Sites
from hftd.site.description import Description
from hftd.site.moments import MomentSums, SiteCounts
from hftd.site.problem import Accuracy
from hftd.site.systems.effort import NEAR_ENOUGH
from hftd.solvers.equations import Equations
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.files import digest
from hftd.types import Floats, Ints, Progress

# The tolerance is relative to the values' size, but to no more than so many of their deviations.
LARGEST_SIZE_IN_DEVIATIONS = 30
LARGEST_TIGHTENING = 1e-8
# Candidates take turns if their matrices hold more numbers than this together.
NUMBERS_AT_ONCE = 64_000_000
MATRICES_PER_CANDIDATE = 8

# Each solver that has a `method` of its own, by that name.
SOLVERS: dict[str, type["Solver"]] = {}


@dataclass(frozen=True)
class Coordinator:
    """What a solver has to work with: the sites, and what they have said so far.

    Attributes:
        time_budget: Each site's seconds for the local steps of an exchange, if it has a budget.
        census: The counts of each site that shares them. No model depends on them.
    """

    sites: Sites
    options: FitOptions
    checkpoint: Checkpoint
    time_budget: float | None
    description: Description
    moments: MomentSums
    census: dict[str, SiteCounts]

    @property
    def fingerprint(self) -> str:
        """What ties a checkpoint to these options, data and sites."""
        changes = self.options.fingerprinted()
        return digest(changes, self.description.checksum, self.sites.members, self.time_budget)


@dataclass(frozen=True)
class Solve:
    """Some columns to solve for. Their equations differ in nothing but the ridge."""

    equations: Sequence[Equations]
    right_sides: Sequence[Scattered]
    accuracy: Accuracy
    transposed: bool = False

    @classmethod
    def models(cls, equations: Sequence[Equations], accuracy: Accuracy = Accuracy.MODEL) -> "Solve":
        """Ask for θ = A⁻¹b of each of these equations."""
        return cls(equations, [Scattered.whole(each.sums.b) for each in equations], accuracy)

    @classmethod
    def replicates(cls, equations: Equations, right_sides: Sequence[Scattered]) -> "Solve":
        """Ask for A⁻¹ times each right side, where a rough answer will do."""
        return cls([equations] * len(right_sides), right_sides, Accuracy.REPLICATE)

    @classmethod
    def sensitivities(cls, equations: Equations, gradients: Sequence[Scattered]) -> "Solve":
        """Ask for A⁻ᵀ times each gradient."""
        return cls([equations] * len(gradients), gradients, Accuracy.SENSITIVITY, transposed=True)

    @property
    def is_for_models(self) -> bool:
        return self.accuracy in (Accuracy.MODEL, Accuracy.COMPARISON)


@dataclass(frozen=True)
class Solution:
    """What a `Solve` has given.

    Attributes:
        columns: One for each right side.
        residual: What the first column leaves of its right side, or None if it is exact.
        gaps: The relative distance from the exact solution, at the start and after each round.
        converged: Whether the solver stopped by itself.
        unstable: Whether there is a sign that steps of TD would not find this solution.
        diverged: Whether the equations determine none. The columns then mean nothing.
    """

    columns: Floats
    residual: Floats | None = None
    gaps: list[float] = field(default_factory=lambda: [1.0, 0.0])
    converged: bool = True
    unstable: bool = False
    diverged: bool = False

    @property
    def theta(self) -> Floats:
        """The first column, which for a model is the only one."""
        return self.columns[:, 0]

    @property
    def is_sound(self) -> bool:
        """Whether the columns are the solution that was asked for."""
        return self.converged and not self.diverged

    @property
    def rounds(self) -> int:
        return len(self.gaps) - 1


class Solver(ABC):
    """A way to solve. It is chosen once, and needs only `solve`. The rest has defaults.

    Attributes:
        method: The `--method` that chooses it, and that results show.
        remedy: What to do if it has not converged.
        steps_by_size: Whether its sums weigh each site by its own number of rows.
    """

    method: str
    remedy: ClassVar[str] = "Allow more --rounds."
    steps_by_size: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "method" in vars(cls):
            SOLVERS[cls.method] = cls

    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator = coordinator

    @staticmethod
    def block(design: Design, counts: Floats | None) -> Ints | None:
        """Return the features whose part of A the sites are to send, or None for all.

        `counts` has each feature's rows, if the sites have been asked for them.
        """
        return None

    @abstractmethod
    def solve(self, stage: str, wanted: Mapping[str, Solve]) -> dict[str, Solution]:
        """Solve several things at once, by name. `stage` names them all for a checkpoint."""

    def model(self, equations: Equations) -> Solution:
        """Solve for the logged policy's model. Raises `DivergenceError` if there is none."""
        stage = equations.problem.episodes
        solution = self.solve(stage, {"model": Solve.models([equations])})["model"]
        if solution.diverged:
            raise DivergenceError(
                "TD is unstable on these data: censored episodes leave some values undetermined. "
                "Use a larger --ridge, a smaller gamma or a --horizon."
            )
        return solution

    def train(self, equations: Equations, progress: Progress) -> Solution:
        """Solve for the model that a fit reports, and tell how far that has come."""
        solution = self.model(equations)
        progress(1.0, 1.0)
        return solution

    def inverse(self, equations: Equations) -> Floats | None:
        """Return A⁻¹ if it is at hand. Without it, a model's covariance is resampled."""
        return None

    def cheap_ridges(self, ridges: Floats) -> Floats:
        """Return the first of these falling ridges that are worth trying all at once."""
        return ridges

    def candidates_at_once(self, features: int, columns: int) -> int:
        """Return how many candidates may share their exchanges, if each needs so many columns."""
        return max(1, NUMBERS_AT_ONCE // (MATRICES_PER_CANDIDATE * features**2))

    def flaw(self, solution: Solution, tightening: float = 1.0) -> str | None:
        """Return why a model is no answer, and what to do about it; or None if it is one."""
        if solution.unstable:
            return (
                "TD is unstable on these data: the values of rare levels whose episodes are "
                "censored are not determined. Use a larger --ridge, a smaller gamma or a --horizon."
            )
        if solution.converged or solution.gaps[-1] <= NEAR_ENOUGH * tightening:
            return None
        return (
            f"Training had not converged after {solution.rounds:,} rounds, and is about "
            f"{distance_in_words(solution, tightening)}. {self.remedy}"
        )

    def warnings(self, solution: Solution, tightening: float) -> Iterator[str]:
        """Yield what else a user must know of how `train` went."""
        return iter(())

    def notes(self, training_bytes: int) -> Iterator[str]:
        """Yield what else a user may like to know of it, once the fit is done."""
        return iter(())

    def tightening(self, design: Design, theta: Floats, value_norm: float) -> float:
        """Return a factor on the tolerance, where a large mean would hide errors in the effects."""
        if not value_norm or design.kept.sum() == 1:
            return 1.0
        mean = float(self.coordinator.moments.td.mean_row @ theta)
        factor = LARGEST_SIZE_IN_DEVIATIONS * standard_deviation(mean, value_norm**2) / value_norm
        return min(1.0, max(factor, LARGEST_TIGHTENING))


def standard_deviation(mean: float, mean_square: float) -> float:
    return math.sqrt(max(0.0, mean_square - mean**2))


def share_done(gaps: list[float], stopping_gap: float, most_rounds: int) -> float:
    """Return how far training is, by the digits gained or the rounds used, whichever is further."""
    digits_gained = -math.log10(min(1.0, max(gaps[-1], 1e-300)))
    digits_wanted = -math.log10(min(0.5, stopping_gap or 1e-300))
    return min(1.0, max(digits_gained / digits_wanted, (len(gaps) - 1) / most_rounds))


def distance_in_words(solution: Solution, tightening: float) -> str:
    return f"{100 * solution.gaps[-1] / tightening:.2g}% from the pooled solution"
