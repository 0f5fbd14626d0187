"""A site's equations as products with A, for models with too many features for matrices."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from hftd.engine.intrinsics import WIDTH
from hftd.protocol.parts import Part, Scattered, Tally
from hftd.site.multiplication import ProductSums
from hftd.site.problem import Accuracy, TDProblem
from hftd.site.rows import Rows
from hftd.site.site import Site
from hftd.site.systems.effort import NEAR_ENOUGH, Workload, effort_for
from hftd.site.systems.sparse_operator import SparseOperator, SparseRows
from hftd.site.systems.system import OwnSystem, PlainSums, SiteSystem
from hftd.td.linear_system import NEARLY_ZERO
from hftd.td.wide_solver import Operands, WideSolver
from hftd.td.wide_system import WideSystem, choose_block
from hftd.types import Floats, Ints


class ProductSystem(SiteSystem):
    """It works among the features that occur in the batch, so no work grows with the others."""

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
        A, C = self.block_sums(block)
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
        sums = np.empty((len(self.features), signs.shape[1]))
        for first in range(0, signs.shape[1], WIDTH):
            weights = signs[:, first : first + WIDTH].take(cluster, axis=0)
            weights *= errors[:, None]
            sums[:, first : first + WIDTH] = self.operator.weighted_sums(weights)
        return self.in_design(sums)

    def in_design(self, values: Floats) -> Scattered:
        """Place values for the batch's features among all of the design's."""
        return Scattered.at(self.rows.design.size, self.features, values)

    def block_sums(self, block: Ints) -> tuple[Any, Any]:
        """Return A and C among these of the design's features, as sparse matrices."""
        in_block, here = self.operator.rows.among(block)
        placing = sparse.eye_array(len(block), format="csr")[:, in_block]
        A, C = (
            placing @ sparse.csr_array(matrix) @ placing.T
            for matrix in self.operator.block_sums(here)
        )
        return A, C


@dataclass(frozen=True)
class _Extent(Part):
    """`squares` has Σ φ² of each feature that occurs."""

    squares: Tally
    transitions: int
    episodes: int


class OwnProducts(OwnSystem):
    """It works among the features that occur at the site, so no work grows with the others."""

    def __init__(self, site: Site, problem: TDProblem) -> None:
        def extent(rows: Rows) -> _Extent:
            system = ProductSystem(rows, problem)
            squares = Tally(system.features, system.operator.squares)
            return _Extent(squares, system.transitions, system.episodes)

        self._site = site
        self._problem = problem
        self._design = site.setup.chosen_design
        self._extent = site.total(extent)
        self._features = self._extent.squares.positions
        self._squares = self._extent.squares.counts
        # The site's own most frequent features, and their part of A.
        self._block = choose_block(self._squares, self._design.penalized[self._features])
        block = self._features[self._block]
        of_block = site.total(lambda rows: ProductSystem(rows, problem).block_sums(block)[0])
        self._block_A = of_block.toarray()

    def corrections(
        self, theta: Floats, shrinkages: Floats, scales: Floats, accuracy: Accuracy
    ) -> Scattered | None:
        features = self._features
        options = self._site.setup.options
        residual = self._site.total(partial(_residual, self._problem, theta)).counts
        kept = self._design.kept[features]
        ridges = self._problem.ridge * self._design.ridges[features]
        diagonals = [ridges + shrinkage * scales[features] for shrinkage in shrinkages]
        systems = [
            WideSystem(self._squares, added, kept, self._block, self._block_A)
            for added in diagonals
        ]
        workload = Workload.of(options, self._extent.transitions, self._extent.episodes)
        effort = effort_for(accuracy, options, workload)
        solver = WideSolver(systems, [residual] * len(systems), effort)
        while self._extent.transitions and not solver.finished:
            summand = partial(_products, self._problem, features, solver.request(), workload)
            solver.absorb(self._site.total(summand).response())
        is_near = solver.state.converged or solver.state.gaps[-1] <= NEAR_ENOUGH
        if solver.diverged or not is_near:
            return None
        return Scattered.at(self._design.size, features, solver.solutions.T)

    def solution(self) -> Floats | None:
        design = self._design
        is_plain = (design.kept & ~design.penalized)[self._features[self._block]]
        squares = self._squares[self._block]
        # No ridge bounds a plain feature, such as the intercept where no episode ends.
        is_unbounded = (
            is_plain & (squares > 0) & (self._block_A.diagonal() <= NEARLY_ZERO * squares)
        )
        if is_unbounded.any() or not self._extent.transitions:
            return None
        zeros = np.zeros(design.size)
        model = self.corrections(zeros, np.zeros(1), zeros, Accuracy.MODEL)
        return None if model is None else model.to_array()[:, 0]


def _residual(problem: TDProblem, theta: Floats, rows: Rows) -> Tally:
    system = ProductSystem(rows, problem)
    errors = rows.transitions.td_errors(rows.phi @ theta)
    return Tally(system.features, system.operator.totals(rows.by_row(errors)).b)


def _products(
    problem: TDProblem, features: Ints, request: Operands, workload: Workload, rows: Rows
) -> ProductSums:
    """The request has a row for each of the site's `features`."""
    system = ProductSystem(rows, problem)
    here = np.searchsorted(features, system.features)
    response = system.operator.respond(request, workload, here)
    products, changes = (
        Scattered.at(len(features), here, values)
        for values in (response.products, response.changes)
    )
    return ProductSums(products, response.value_squares, changes)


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
