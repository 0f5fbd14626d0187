"""`SiteSystem`: a batch's part of a problem's equations. `OwnSystem`: a site's by themselves."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from hftd.protocol.parts import Scattered
from hftd.site.problem import Accuracy, TDProblem
from hftd.site.rows import Rows
from hftd.types import Floats


class PlainSums(NamedTuple):
    """Sums in which each transition counts once. A and C are among the block's features."""

    A: Any
    b: Floats
    C: Any
    squares: Floats
    row_features: Floats


class SiteSystem(ABC):
    """Aᵢ and bᵢ of some rows.

    Attributes:
        transitions: How many of them the problem learns from.
        episodes: Likewise.
    """

    transitions: int
    episodes: int

    def __init__(self, rows: Rows, problem: TDProblem) -> None:
        self.rows = rows
        self.problem = problem

    @property
    def weight(self) -> float:
        """What these transitions count for in the pooled sums."""
        return self.rows.weight_of(self.problem.episodes, self.transitions, self.episodes)

    @property
    def row_weight(self) -> float:
        """Likewise for each of them."""
        return self.weight / max(1, self.transitions)

    @abstractmethod
    def sums(self) -> PlainSums: ...

    @abstractmethod
    def start_products(self) -> Any:
        """Return Σ φφᵀ over the episodes' first rows, or None if that is too large to form."""

    @abstractmethod
    def signed_sums(self, errors: Floats, signs: Floats) -> Scattered:
        """Return Σ φδξ for each column of `signs`. Each row has its δ, and each cluster its ξ."""


class OwnSystem(ABC):
    """Aᵢ and bᵢ of all a site's batches, from which its own models come."""

    @abstractmethod
    def corrections(
        self, theta: Floats, shrinkages: Floats, scales: Floats, accuracy: Accuracy
    ) -> Scattered | None:
        """Return (Aᵢ + ρ + κD)⁻¹(bᵢ − Aᵢθ), with a column for each shrinkage κ > 0.

        D is diagonal, and holds the `scales`. It is None if the solve fails.
        """

    @abstractmethod
    def solution(self) -> Floats | None:
        """Return the model that its rows give by themselves, if they determine one."""
