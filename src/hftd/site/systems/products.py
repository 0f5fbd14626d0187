"""A site's equations as products with A, for models with too many features for matrices."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from hftd.engine.intrinsics import WIDTH
from hftd.protocol.parts import Scattered
from hftd.site.problem import Accuracy, TDProblem
from hftd.site.rows import Rows
from hftd.site.systems.effort import NEAR_ENOUGH, Workload, effort_for
from hftd.site.systems.sparse_operator import SparseOperator, SparseRows
from hftd.site.systems.system import PlainSums, SiteSystem
from hftd.td.linear_system import NEARLY_ZERO
from hftd.td.wide_solver import WideSolver
from hftd.td.wide_system import WideSystem, choose_block
from hftd.types import Floats, Ints


class ProductSystem(SiteSystem):
    """It works among the features that occur at the site, so no work grows with the others."""

    def __init__(self, rows: Rows, problem: TDProblem) -> None:
        super().__init__(rows, problem)
        self.operator = _operator(rows, problem)
        self.features = self.operator.rows.features
        self.transitions = self.operator.transitions
        self.episodes = self.operator.episodes

    def sums(self) -> PlainSums:
        rows = self.rows
        block = rows.setup.block
        assert block is not None
        in_block, at_site = self.operator.rows.among(block)
        placing = sparse.eye_array(len(block), format="csr")[:, in_block]
        A, C = (
            placing @ sparse.csr_array(matrix) @ placing.T
            for matrix in self.operator.block_sums(at_site)
        )
        totals = self.operator.totals(rows.by_row(rows.transitions.reward))
        b, squares, row_features = (
            self.in_design(values).to_array()
            for values in (totals.b, totals.squares, totals.features)
        )
        return PlainSums(A, b, C, squares, row_features)

    def start_products(self) -> None:
        return None

    def signed_sums(self, errors: Floats, signs: Floats) -> Scattered:
        cluster = self.rows.log.cluster
        sums = [
            self.operator.weighted_sums(errors[:, None] * columns.take(cluster, axis=0))
            for columns in np.hsplit(signs, signs.shape[1] // WIDTH)
        ]
        return self.in_design(np.hstack(sums))

    def corrections(
        self, theta: Floats, shrinkages: Floats, scales: Floats, accuracy: Accuracy
    ) -> Scattered | None:
        rows = self.rows
        operator = self.operator
        errors = rows.transitions.td_errors(rows.phi @ theta)
        residual = operator.totals(rows.by_row(errors)).b
        kept = rows.design.kept[self.features]
        ridges = self.problem.ridge * rows.design.ridges[self.features]
        diagonals = [ridges + shrinkage * scales[self.features] for shrinkage in shrinkages]
        systems = [WideSystem(operator.squares, added, kept, *self._block) for added in diagonals]
        workload = Workload.of(rows.options, self.transitions, self.episodes)
        effort = effort_for(accuracy, rows.options, workload)
        solver = WideSolver(systems, [residual] * len(systems), effort)
        every_feature = np.arange(operator.size)
        while self.transitions and not solver.finished:
            solver.absorb(operator.respond(solver.request(), workload, every_feature))
        is_near = solver.state.converged or solver.state.gaps[-1] <= NEAR_ENOUGH
        return self.in_design(solver.solutions.T) if is_near and not solver.diverged else None

    def solution(self) -> Floats | None:
        design = self.rows.design
        block, block_A = self._block
        is_plain = (design.kept & ~design.penalized)[self.features[block]]
        squares = self.operator.squares[block]
        # No ridge bounds a plain feature, such as the intercept where no episode ends.
        if (is_plain & (squares > 0) & (block_A.diagonal() <= NEARLY_ZERO * squares)).any():
            return None
        zeros = np.zeros(design.size)
        model = self.corrections(zeros, np.zeros(1), zeros, Accuracy.MODEL)
        return None if model is None else model.to_array()[:, 0]

    def in_design(self, values: Floats) -> Scattered:
        """Place values for the site's features among all of the design's."""
        return Scattered.at(self.rows.design.size, self.features, values)

    @cached_property
    def _block(self) -> tuple[Ints, Floats]:
        """The site's own most frequent features, and their part of A."""
        block = choose_block(self.operator.squares, self.rows.design.penalized[self.features])
        return block, self.operator.block_sums(block)[0]


def _operator(rows: Rows, problem: TDProblem) -> SparseOperator:
    def prepare() -> SparseRows:
        ranks = rows.episode_ranks[rows.log.episode]
        return SparseRows.of(rows.features, rows.transitions, rows.log.lasts, ranks)

    fetch = partial(rows.cache.fetch, "prepared", SparseRows, prepare)
    sparse_rows = rows.once_per_design(SparseRows, fetch)
    build = partial(SparseOperator, sparse_rows, problem.episodes, problem.trace)
    if (weights := rows.policy_weights(problem)) is not None:
        # Each is as long as the log, so those of many candidates are not kept.
        return build(weights)
    return rows.once_per_design(replace(problem, ridge=0.0), build)
