"""Solves wide systems by exchanges with whoever holds the rows.

In one exchange, the rows multiply some directions by A, and take local TD steps from the current
residual. For each system, the directions are the move on the block, the scaled residual of the
other features, and the local steps' change of the exchange before. A `Subspace` finds their best
combination. Several systems with one A share their exchanges.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hftd.td.slowest_mode import SlowestMode
from hftd.td.subspace import CAUTIOUS_FALL, Milestone, Subspace, updated_milestones
from hftd.td.wide_system import WideSystem
from hftd.types import Floats

# A residual this small, relative to the first, is rounding.
SOLVED = 1e-13
# An indefinite system can hide a large error behind any but a tiny residual.
SOLVED_IF_INDEFINITE = 1e-8
# The share by which its residual may be off the true one.
LARGEST_DRIFT = 0.1
BLOWN_UP = 1e8
PATIENCE = 60
# The directions that are remembered hold so many numbers at most, and so do their products.
NUMBERS_IN_WINDOWS = 24_000_000
ALWAYS_AFFORDED = 24
# An indefinite system needs a longer memory.
LONGEST_WINDOW = 600
MEASURED = 2
NUMBERS_IN_CACHE = 2**15


@dataclass(frozen=True)
class Operands:
    """What the rows are asked. Each array has a row per feature.

    Attributes:
        transposed: Whether A's transpose is meant.
        models: The directions, which are to be multiplied by A. Two more columns follow, whose
            squared values are to be summed.
        pulls: For each system that wants local steps, its residual over D.
        decays: For each of those systems, ρ over D.
    """

    transposed: bool
    models: Floats
    pulls: Floats
    decays: Floats


@dataclass(frozen=True)
class Products:
    """`changes` holds Σ DᵢΔᵢ over the sites, for each system with local steps."""

    products: Floats
    value_squares: Floats
    changes: Floats


@dataclass(frozen=True)
class Effort:
    """How hard to try.

    Attributes:
        tolerance: The gap to stop at.
        most_exchanges: Where to stop otherwise.
        window: The directions that each system remembers.
        local_steps: Whether to ask for them.
        fall: The gap is judged from when the residual was so many times as large.
        confirms: Whether to spend one more exchange on measuring the last solution, and any that
            it takes to tell whether TD is stable.
    """

    tolerance: float
    most_exchanges: int
    window: int
    local_steps: bool
    fall: float = CAUTIOUS_FALL
    confirms: bool = False


@dataclass
class SolverState:
    """All that a `WideSolver` carries from one exchange to the next.

    Attributes:
        subspaces: One for each system, by its position.
        changes: For each system, the local steps' change in the last exchange.
        gaps: At the start and after each exchange, the estimated distance of the values from the
            exact ones, relative to their size. It is that of a blend of the solutions.
    """

    subspaces: dict[str, Subspace]
    milestones: list[Milestone]
    changes: Floats
    gaps: list[float]
    converged: bool = False


class WideSolver:
    """Solves each of `systems` for its row of `right_sides`.

    `tightening` gives a factor on the tolerance, from a solution and its sum of squared values.
    """

    def __init__(
        self,
        systems: Sequence[WideSystem],
        right_sides: Sequence[Floats],
        effort: Effort,
        transposed: bool = False,
        tightening: Callable[[Floats, float], float] = lambda *_: 1.0,
    ) -> None:
        self.systems = systems
        self.effort = effort
        self.transposed = transposed
        self._tightening = tightening
        self._right_sides = right_sides
        self._size = len(right_sides[0])
        self.state = SolverState(
            subspaces={str(index): Subspace.starting(b) for index, b in enumerate(right_sides)},
            milestones=[Milestone(0, 1.0, np.zeros(self._size))],
            changes=np.zeros((0, self._size)),
            gaps=[1.0],
        )
        self._asked: list[tuple[int, Floats]] = []
        self._measured: Floats = np.zeros(self._size)
        affordable = NUMBERS_IN_WINDOWS // (self._size * len(systems))
        self._window = min(effort.window, max(ALWAYS_AFFORDED, affordable))
        self._long_window = max(self._window, min(LONGEST_WINDOW, affordable))
        self._modes: dict[int, SlowestMode] = {}
        first_residuals = self._residuals()
        self._per_first_residual = 1 / np.where(first_residuals > 0, first_residuals, np.inf)
        self._residual = self._relative_residual()

    def resume(self, state: SolverState) -> None:
        """Go on from the state of an earlier solver of the same systems."""
        self.state = state
        self._take_stock()

    @property
    def subspaces(self) -> list[Subspace]:
        return list(self.state.subspaces.values())

    @property
    def exchanges(self) -> int:
        return len(self.state.gaps) - 1

    @property
    def indefinite(self) -> bool:
        return any(subspace.indefinite for subspace in self.subspaces)

    @property
    def unstable(self) -> bool:
        """Whether a system is indefinite, and has not been shown to be stable all the same."""
        is_stable = bool(self._modes) and all(mode.rate > 0 for mode in self._modes.values())
        return self.indefinite and not is_stable

    @property
    def diverged(self) -> bool:
        """Whether it has blown up, or wanders about in an indefinite system."""
        patience = max(PATIENCE, self._long_window)
        is_stuck = self.exchanges - self.state.milestones[-1].exchange > patience
        return (self.indefinite and is_stuck) or not self._residual < BLOWN_UP

    @property
    def finished(self) -> bool:
        return self.state.converged or self.exchanges >= self.effort.most_exchanges or self.diverged

    @property
    def solutions(self) -> Floats:
        """A row for each system."""
        return np.array([subspace.solution for subspace in self.subspaces])

    def request(self) -> Operands:
        """Return the request for the next exchange, whose response goes to `absorb`."""
        self._asked = []
        for index, (system, subspace) in enumerate(zip(self.systems, self.subspaces, strict=True)):
            for miss in self._leads(index, subspace):
                self._asked.append((index, system.off_block(miss)))
                self._asked.append((index, system.on_block(miss, self.transposed)))
            self._asked += [
                (index, change.copy()) for change in self.state.changes[index : index + 1]
            ]
        blend = self._measured = self._blend()
        now = Milestone(self.exchanges, self._residual, blend)
        self.state.milestones = updated_milestones(self.state.milestones, now, self.effort.fall)
        earlier = self.state.milestones[0].solution
        checked = [subspace.solution for subspace in self.subspaces if self.indefinite]
        stepping = list(zip(self.systems, self.subspaces, strict=True)) * self.effort.local_steps
        return Operands(
            transposed=self.transposed,
            models=self._as_columns(
                [*(vectors for _, vectors in self._asked), *checked, blend, blend - earlier]
            ),
            pulls=self._as_columns(
                [subspace.residual * direction.per_square for direction, subspace in stepping]
            ),
            decays=self._as_columns(
                [direction.ridge * direction.per_square for direction, _ in stepping]
            ),
        )

    def absorb(self, response: Products) -> None:
        products = _as_vectors(response.products)
        if of_solutions := products[len(self._asked) :]:
            self._check_residuals(of_solutions)
        was_solved = self._residual <= SOLVED
        # These are the values from before this exchange.
        size, distance = response.value_squares
        gap = math.sqrt(distance / size) if size else 1.0
        tolerance = self.effort.tolerance * self._tightening(self._measured, size)
        # A move can overshoot. So to confirm a solution is to measure it, and move no further.
        is_confirmed = self.effort.confirms and max(gap, self.state.gaps[-1]) <= tolerance
        is_confirmed &= self._residual <= self.state.milestones[-1].residual
        if not (is_confirmed and self._can_trust_gaps()):
            self._move(products[: len(self._asked)], response.changes)
        is_solved = self._residual <= SOLVED and (was_solved or not self.indefinite)
        is_close = is_confirmed if self.effort.confirms else gap <= tolerance
        self.state.converged = self._is_decided() and (
            is_solved or (is_close and self._can_trust_gaps())
        )
        self.state.gaps.append(self._residual if is_solved else gap)

    def _leads(self, index: int, subspace: Subspace) -> Sequence[Floats]:
        """Return the vectors that a system's next directions are made from."""
        if (mode := self._modes.get(index)) and not mode.is_decided:
            return mode.misses
        if subspace.indefinite and subspace.directions:
            # A smallest residual can stand still, and would then lead the same way again.
            return subspace.residual, subspace.directions[-1].product
        return [subspace.residual]

    def _check_residuals(self, products: list[Floats]) -> None:
        """Given A times each solution, start afresh where rounding has spoiled the directions."""
        for index, (system, subspace) in enumerate(zip(self.systems, self.subspaces, strict=True)):
            residual = self._right_sides[index] - products[index] - system.ridge * subspace.solution
            drift, size = map(system.size_of, (residual - subspace.residual, residual))
            is_rounding = drift * self._per_first_residual[index] <= SOLVED_IF_INDEFINITE / 10
            if drift > LARGEST_DRIFT * size and not is_rounding:
                subspace.residual = residual
                subspace.directions = []
                self._take_stock()
                first, *later = self.state.milestones
                true = (each for each in later if each.residual >= self._residual)
                self.state.milestones = [first, *true]

    def _move(self, products: list[Floats], local_changes: Floats) -> None:
        subspaces = self.subspaces
        for (index, direction), product in zip(self._asked, products, strict=True):
            system = self.systems[index]
            product += system.ridge * direction
            window = self._long_window if subspaces[index].indefinite else self._window
            subspaces[index].extend(direction, product, window, system.scales)
        if self.indefinite:
            for system, subspace in zip(self.systems, subspaces, strict=True):
                subspace.turn_indefinite(system.scales)
        changes = zip(self.systems, _as_vectors(local_changes), strict=False)
        self.state.changes = np.array([system.per_square * change for system, change in changes])
        self._take_stock()

    def _take_stock(self) -> None:
        self._residual = self._relative_residual()
        is_due = self.effort.confirms and self._residual <= SOLVED_IF_INDEFINITE
        self._modes = {
            index: SlowestMode.among(subspace.directions, self.systems[index].scales)
            for index, subspace in enumerate(self.subspaces)
            if is_due and subspace.indefinite and subspace.directions
        }

    def _can_trust_gaps(self) -> bool:
        return not self.indefinite or (
            self._residual <= SOLVED_IF_INDEFINITE and self._is_decided()
        )

    def _is_decided(self) -> bool:
        """Tell whether it is known if TD is stable, as far as that is asked."""
        if not (self.indefinite and self.effort.confirms):
            return True
        return bool(self._modes) and all(mode.is_decided for mode in self._modes.values())

    def _residuals(self) -> Floats:
        pairs = zip(self.systems, self.subspaces, strict=True)
        return np.array([system.size_of(subspace.residual) for system, subspace in pairs])

    def _relative_residual(self) -> float:
        return float(np.sqrt(np.mean(np.square(self._residuals() * self._per_first_residual))))

    def _blend(self) -> Floats:
        """Return a sum of the solutions, about alike in size, in which no two cancel."""
        if len(self.subspaces) == 1:
            return self.subspaces[0].solution.copy()
        positions = np.arange(len(self.subspaces))
        # Signs alternate, or what the solutions have in common would hide the rest.
        factors = (-1.0) ** positions * (1 + positions * math.sqrt(0.5) % 1)
        return np.asarray(factors * self._per_first_residual @ self.solutions)

    def _as_columns(self, vectors: list[Floats]) -> Floats:
        """Join vectors as columns, in pieces that fit the cache, which is several times as fast."""
        matrix = np.empty((self._size, len(vectors)))
        for rows in _pieces(matrix):
            matrix[rows] = np.transpose([vector[rows] for vector in vectors])
        return matrix


def _as_vectors(matrix: Floats) -> list[Floats]:
    """Return the columns, each in memory of its own, so that none keeps the others alive."""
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
