"""Solves wide systems by exchanges with whoever holds the rows.

In one exchange, the rows multiply some directions by A, and take local TD steps from the current
residual. For each system, the directions are the move on the block, the scaled residual of the
other features, and the local steps' change of the exchange before. A `Subspace` finds their best
combination. Several systems with one A, the lanes, share their exchanges.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hftd.td.gap_estimate import CAUTIOUS_FALL, Milestones
from hftd.td.subspace import Subspace
from hftd.td.wide_system import WideSystem
from hftd.types import Arrays, Floats

# A residual this small, relative to the first, is rounding.
SOLVED = 1e-13
# An indefinite system can hide a large error behind any but a tiny residual.
SOLVED_IF_INDEFINITE = 1e-8
BLOWN_UP = 1e8
PATIENCE = 60
MEASURED = 2
NUMBERS_IN_CACHE = 2**15


@dataclass(frozen=True)
class Request:
    """What the rows are asked. Each array has a row per feature.

    Attributes:
        transposed: Whether A's transpose is meant.
        models: The directions, which are to be multiplied by A. Two more columns follow, whose
            squared values are to be summed.
        pulls: For each lane that wants local steps, its residual over D.
        decays: For each of those lanes, ρ over D.
    """

    transposed: bool
    models: Floats
    pulls: Floats
    decays: Floats


@dataclass(frozen=True)
class Response:
    """`changes` holds Σ DᵢΔᵢ over the sites, for each lane with local steps."""

    products: Floats
    value_squares: Floats
    changes: Floats


@dataclass(frozen=True)
class Effort:
    """How hard to try.

    Attributes:
        tolerance: The gap to stop at.
        most_exchanges: Where to stop otherwise.
        window: The directions that each lane remembers.
        local_steps: Whether to ask for them.
        fall: The gap is judged from when the residual was so many times as large.
        confirms: Whether to spend one more exchange on measuring the last solution.
    """

    tolerance: float
    most_exchanges: int
    window: int
    local_steps: bool
    fall: float = CAUTIOUS_FALL
    confirms: bool = False


class WideSolver:
    """A lane for each of `systems`, with its row of `rights`.

    `tightening` gives a factor on the tolerance, from a solution and its sum of squared values.

    Attributes:
        gaps: At the start and after each exchange, the estimated distance of the values from the
            exact ones, relative to their size. It is that of a blend of the lanes.
    """

    def __init__(
        self,
        systems: Sequence[WideSystem],
        rights: Sequence[Floats],
        effort: Effort,
        transposed: bool = False,
        tightening: Callable[[Floats, float], float] = lambda *_: 1.0,
    ) -> None:
        self.systems = systems
        self.effort = effort
        self.transposed = transposed
        self.lanes = [Subspace(right, effort.window) for right in rights]
        self.gaps = [1.0]
        self.converged = False
        self._tightening = tightening
        self._size = len(rights[0])
        self._changes = np.zeros((0, self._size))
        self._asked: list[tuple[int, Floats]] = []
        self._measured: Floats = np.zeros(self._size)
        self._milestones = Milestones(self._size, effort.fall)
        first_residuals = self._residuals()
        self._per_first_residual = 1 / np.where(first_residuals > 0, first_residuals, np.inf)
        self._residual = self._relative_residual()

    @property
    def exchanges(self) -> int:
        return len(self.gaps) - 1

    @property
    def indefinite(self) -> bool:
        return any(lane.indefinite for lane in self.lanes)

    @property
    def diverged(self) -> bool:
        """Whether it has blown up, or wanders about in an indefinite system."""
        is_stuck = self.exchanges - self._milestones.latest.exchange > PATIENCE
        return (self.indefinite and is_stuck) or not self._residual < BLOWN_UP

    @property
    def finished(self) -> bool:
        return self.converged or self.exchanges >= self.effort.most_exchanges or self.diverged

    @property
    def solutions(self) -> Floats:
        """A row for each lane."""
        return np.array([lane.solution for lane in self.lanes])

    def request(self) -> Request:
        """For the next exchange, whose response goes to `absorb`."""
        self._asked = []
        for index, (system, lane) in enumerate(zip(self.systems, self.lanes, strict=True)):
            self._asked.append((index, system.off_block(lane.residual)))
            self._asked.append((index, system.on_block(lane.residual, self.transposed)))
            self._asked += [(index, change.copy()) for change in self._changes[index : index + 1]]
        blend = self._measured = self._blend()
        earlier = self._milestones.passing(self.exchanges, self._residual, blend)
        stepping = list(zip(self.systems, self.lanes, strict=True)) * self.effort.local_steps
        return Request(
            transposed=self.transposed,
            models=self._as_columns([*(own for _, own in self._asked), blend, blend - earlier]),
            pulls=self._as_columns([lane.residual * own.per_square for own, lane in stepping]),
            decays=self._as_columns([own.ridge * own.per_square for own, _ in stepping]),
        )

    def absorb(self, response: Response) -> None:
        # These are the values from before this exchange.
        size, distance = response.value_squares
        gap = math.sqrt(distance / size) if size else 1.0
        tolerance = self.effort.tolerance * self._tightening(self._measured, size)
        # A move can overshoot. So to confirm a solution is to measure it, and move no further.
        is_confirmed = self.effort.confirms and max(gap, self.gaps[-1]) <= tolerance
        is_confirmed &= self._residual <= self._milestones.latest.residual
        if not (is_confirmed and self._can_trust_gaps()):
            self._move(response)
        is_solved = self._residual <= SOLVED
        is_close = is_confirmed if self.effort.confirms else gap <= tolerance
        self.converged = is_solved or (is_close and self._can_trust_gaps())
        self.gaps.append(self._residual if is_solved else gap)

    def _move(self, response: Response) -> None:
        products = _as_vectors(response.products)
        for (index, direction), product in zip(self._asked, products, strict=True):
            product += self.systems[index].ridge * direction
            self.lanes[index].extend(direction, product)
        changes = zip(self.systems, _as_vectors(response.changes), strict=False)
        self._changes = np.array([system.per_square * own for system, own in changes])
        self._residual = self._relative_residual()

    def _can_trust_gaps(self) -> bool:
        return not self.indefinite or self._residual <= SOLVED_IF_INDEFINITE

    def to_arrays(self) -> Arrays:
        arrays = {"gaps": np.array(self.gaps), "converged": np.array(self.converged)}
        for prefix, part in self._parts().items():
            arrays |= prefixed(prefix, part.to_arrays())
        return arrays | {"changes": self._changes}

    def restore(self, arrays: Arrays) -> None:
        self.gaps = arrays["gaps"].tolist()
        self.converged = bool(arrays["converged"])
        self._changes = arrays["changes"]
        for prefix, part in self._parts().items():
            part.restore(under(prefix, arrays))
        self._residual = self._relative_residual()

    def _parts(self) -> dict[str, Subspace | Milestones]:
        lanes = {f"lane{index}": lane for index, lane in enumerate(self.lanes)}
        return {**lanes, "milestones": self._milestones}

    def _residuals(self) -> Floats:
        pairs = zip(self.systems, self.lanes, strict=True)
        return np.sqrt([lane.residual @ (own.scales * lane.residual) for own, lane in pairs])

    def _relative_residual(self) -> float:
        return float(np.sqrt(np.mean(np.square(self._residuals() * self._per_first_residual))))

    def _blend(self) -> Floats:
        """The lanes' solutions, about alike in size, with factors that let no two cancel."""
        if len(self.lanes) == 1:
            return self.lanes[0].solution.copy()
        lanes = np.arange(len(self.lanes))
        # Signs alternate, or what the lanes have in common would hide the rest.
        factors = (-1.0) ** lanes * (1 + lanes * math.sqrt(0.5) % 1)
        return np.asarray(factors * self._per_first_residual @ self.solutions)

    def _as_columns(self, vectors: list[Floats]) -> Floats:
        """Like `_as_vectors`, in pieces that fit the cache, which is several times as fast."""
        matrix = np.empty((self._size, len(vectors)))
        for rows in _pieces(matrix):
            matrix[rows] = np.transpose([vector[rows] for vector in vectors])
        return matrix


def _as_vectors(matrix: Floats) -> list[Floats]:
    """Its columns, each in memory of its own, so that none keeps the others alive."""
    vectors: list[Floats] = [np.empty(len(matrix)) for _ in range(matrix.shape[1])]
    for rows in _pieces(matrix):
        for vector, piece in zip(vectors, matrix[rows].T, strict=True):
            vector[rows] = piece
    return vectors


def _pieces(matrix: Floats) -> list[slice]:
    if not matrix.size:
        return []
    stride = max(1024, NUMBERS_IN_CACHE // matrix.shape[1])
    return [slice(first, first + stride) for first in range(0, len(matrix), stride)]


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Undoes `prefixed`."""
    own = (name for name in arrays if name.startswith(f"{prefix}."))
    return {name.removeprefix(f"{prefix}."): arrays[name] for name in own}
