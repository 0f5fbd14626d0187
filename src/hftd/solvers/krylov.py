"""The solver for models that are too wide for matrices. Sites send products and local steps."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.design.design import Design
from hftd.methods import catalogue
from hftd.site.multiplication import Multiply, ProductRequest
from hftd.site.problem import Accuracy
from hftd.site.systems.effort import Workload, effort_for
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Coordinator, Solution, Solve, Solver, share_done
from hftd.storage.arrays import from_arrays, to_arrays
from hftd.storage.checkpoints import EarlierFormat, Schema
from hftd.td.wide_solver import SolverState, WideSolver
from hftd.td.wide_system import choose_block
from hftd.types import Arrays, Floats, Ints, Progress

# Columns times features. More columns take turns, which bounds memory and messages.
NUMBERS_AT_ONCE = 6_000_000
# The smaller the ridge, the longer a solve takes.
SMALLEST_CHEAP_RIDGE = 50
# The rest of a fit's work goes into the solves for its intervals.
TRAINING_SHARE_OF_WORK = 0.6


@dataclass(frozen=True)
class _Saved:
    """A checkpoint: the exchanges and bytes that were `spent`, and each solve by its name."""

    spent: Ints
    solves: dict[str, SolverState]


class KrylovSolver(Solver):
    """All that it solves at once shares its exchanges. It goes on from its checkpoints."""

    method = catalogue.WIDE
    remedy = "Allow more --rounds, or raise the --ridge."

    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._workload = Workload.of(
            coordinator.options,
            coordinator.moments.td.transitions,
            coordinator.description.episodes,
            coordinator.time_budget,
        )
        fingerprint = coordinator.fingerprint
        self._schema = Schema(fingerprint, [EarlierFormat(lambda: fingerprint, _from_format_1)])
        self._progress: Progress | None = None

    @staticmethod
    def block(design: Design, counts: Floats | None) -> Ints:
        assert counts is not None
        # The curves of --auto overlap too much for anything but an exact solve.
        found = design.found_features
        return np.union1d(choose_block(counts * ~found, design.penalized), np.flatnonzero(found))

    def solve(self, stage: str, wanted: Mapping[str, Solve]) -> dict[str, Solution]:
        features = next(iter(wanted.values())).right_sides[0].length
        is_traced = any(solve.equations[0].problem.trace for solve in wanted.values())
        if is_traced and self.coordinator.options.chooses_trace:
            stage += "-traced"  # The same stage may have been solved without a trace.
        most = _columns_at_once(features)
        if sum(len(solve.right_sides) for solve in wanted.values()) <= most:
            return self._solve_together(stage, 0, wanted)
        # A turn's checkpoint fits only turns of its own size.
        return {
            name: self._solve_in_turns(f"{stage}-{place}-by-{most}", solve, most)
            for place, (name, solve) in enumerate(wanted.items())
        }

    def train(self, equations: Equations, progress: Progress) -> Solution:
        self._progress = progress
        try:
            return self.model(equations)
        finally:
            self._progress = None

    def cheap_ridges(self, ridges: Floats) -> Floats:
        return ridges[ridges >= SMALLEST_CHEAP_RIDGE]

    def candidates_at_once(self, features: int, columns: int) -> int:
        return max(1, _columns_at_once(features) // columns)

    def warnings(self, solution: Solution, tightening: float) -> Iterator[str]:
        if not self.coordinator.options.automatic_step:
            yield (
                "--step-size has no effect, since a wide fit has one for each feature. "
                "Leave it out."
            )

    def _solve_in_turns(self, stage: str, solve: Solve, most: int) -> Solution:
        columns = np.empty((solve.right_sides[0].length, len(solve.right_sides)))
        turns = []
        for first in range(0, len(solve.right_sides), most):
            some = slice(first, first + most)
            turn = replace(
                solve, equations=solve.equations[some], right_sides=solve.right_sides[some]
            )
            (solution,) = self._solve_together(stage, first, {"turn": turn}).values()
            columns[:, some] = solution.columns
            turns.append(
                replace(solution, columns=columns, residual=None if first else solution.residual)
            )
        return replace(turns[0], converged=all(each.converged for each in turns))

    def _solve_together(
        self, stage: str, turn: int, wanted: Mapping[str, Solve]
    ) -> dict[str, Solution]:
        sites = self.coordinator.sites
        solvers = {name: self._solver(solve) for name, solve in wanted.items()}
        before = sites.spent
        checkpoint = self.coordinator.checkpoint.part(f"{stage}-{turn}")
        # Format 1 gave the files of models, which never take turns, no number.
        unnumbered = self.coordinator.checkpoint.part(stage)
        if arrays := checkpoint.load(self._schema) or unnumbered.load(self._schema):
            saved = from_arrays(_Saved, arrays)
            sites.count_earlier(*saved.spent.tolist())
            for name, solver in solvers.items():
                solver.resume(saved.solves[name])
        while unfinished := {name: each for name, each in solvers.items() if not each.finished}:
            self._exchange(unfinished, wanted)
            if checkpoint.due:
                states = {name: solver.state for name, solver in solvers.items()}
                checkpoint.save(self._schema, to_arrays(_Saved(sites.spent - before, states)))
            self._tell_progress(next(iter(solvers.values())))
        return {name: _solution(solver) for name, solver in solvers.items()}

    def _solver(self, solve: Solve) -> WideSolver:
        first = solve.equations[0]

        def tightening(theta: Floats, value_squares: float) -> float:
            if solve.accuracy is not Accuracy.MODEL:
                return 1.0
            value_norm = math.sqrt(value_squares / first.sums.weight)
            return self.tightening(first.design, theta, value_norm)

        return WideSolver(
            systems=[equations.preconditioner for equations in solve.equations],
            right_sides=[right_side.to_array() for right_side in solve.right_sides],
            effort=effort_for(solve.accuracy, self.coordinator.options, self._workload),
            transposed=solve.transposed,
            tightening=tightening,
        )

    def _exchange(self, solvers: Mapping[str, WideSolver], wanted: Mapping[str, Solve]) -> None:
        sites = self.coordinator.sites
        sites.begin_round()
        sums = sites.total(self._query(solvers, wanted))
        for name, solver in solvers.items():
            solver.absorb(sums.pop(name).response())

    def _query(self, solvers: Mapping[str, WideSolver], wanted: Mapping[str, Solve]) -> Multiply:
        requests = {
            name: ProductRequest(
                **vars(solver.request()), problem=wanted[name].equations[0].problem
            )
            for name, solver in solvers.items()
        }
        round_number = max(solver.exchanges for solver in solvers.values())
        return Multiply(requests, replace(self._workload, round_number=round_number))

    def _tell_progress(self, solver: WideSolver) -> None:
        if self._progress:
            effort = solver.effort
            share = share_done(solver.state.gaps, effort.tolerance, effort.most_exchanges)
            self._progress(TRAINING_SHARE_OF_WORK * share, 1.0)


def _columns_at_once(features: int) -> int:
    """Sites multiply eight vectors in a pass. Each column needs two, and a request two more."""
    passes = max(1, (NUMBERS_AT_ONCE // features + 1) // 4)
    return 4 * passes - 1


def _solution(solver: WideSolver) -> Solution:
    return Solution(
        columns=np.ascontiguousarray(solver.solutions.T),
        residual=solver.subspaces[0].residual,
        gaps=solver.state.gaps,
        converged=solver.state.converged,
        unstable=solver.unstable,
        diverged=solver.diverged,
    )


def _from_format_1(old: Arrays) -> Arrays:
    """Format 1 has the same arrays under other names."""
    directions = {"directions": "vector", "products": "product", "pivots": "pivot"}

    def renamed(name: str) -> str:
        if not (parts := re.fullmatch(r"(.+)\.lane(\d+)\.(\w+)", name)):
            return name if name == "spent" else f"solves.{name}"
        solve, position, field = parts.groups()
        field = f"directions.{directions[field]}" if field in directions else field
        return f"solves.{solve}.subspaces.{position}.{field}"

    return {renamed(name): array for name, array in old.items()}
