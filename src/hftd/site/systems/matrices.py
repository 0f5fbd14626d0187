"""A site's equations as matrices, for models with few enough features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hftd.design.units import to_own_units
from hftd.protocol.parts import Part, Scattered
from hftd.site.problem import Accuracy, TDProblem
from hftd.site.rows import Rows
from hftd.site.site import Site
from hftd.site.systems.system import OwnSystem, PlainSums, SiteSystem
from hftd.td.features import to_array
from hftd.td.linear_system import NEARLY_ZERO, LinearSystem
from hftd.td.traces import traced_sums
from hftd.types import Floats


class MatrixSystem(SiteSystem):
    def __init__(self, rows: Rows, problem: TDProblem) -> None:
        super().__init__(rows, problem)
        chosen = rows.episodes_in(problem.episodes)
        self._is_chosen = chosen[rows.log.episode[rows.transitions.state]]
        self.transitions = int(self._is_chosen.sum())
        self.episodes = int(chosen.sum())

    def sums(self) -> PlainSums:
        rows = self.rows
        weights = rows.policy_weights(self.problem)
        transitions = rows.transitions
        counts = self._is_chosen * (1.0 if weights is None else weights[transitions.state])
        traces = rows.traces(self.problem.trace, weights)
        A, b, C = traced_sums(rows.features, replace(transitions, weight=counts), traces)
        row_features = rows.phi.T @ np.bincount(transitions.state, counts, rows.log.rows)
        return PlainSums(A, b, C, C.diagonal(), row_features)

    def start_products(self) -> Any:
        return self.rows.start_phi.T @ self.rows.start_phi

    def signed_sums(self, errors: Floats, signs: Floats) -> Scattered:
        places = (self.rows.log.cluster, np.arange(len(errors)))
        scores = sparse.csr_array((errors, places), (len(signs), len(errors))) @ self.rows.phi
        return Scattered.whole(np.asarray(scores.T @ signs))


@dataclass(frozen=True)
class _Matrices(Part):
    A: Floats
    b: Floats
    C: Floats


class OwnMatrices(OwnSystem):
    """`of_batch` gives each batch's part."""

    def __init__(
        self, site: Site, problem: TDProblem, of_batch: Callable[[Rows, TDProblem], SiteSystem]
    ) -> None:
        def matrices(rows: Rows) -> _Matrices:
            sums = of_batch(rows, problem).sums()
            return _Matrices(to_array(sums.A), sums.b, to_array(sums.C))

        self._design = site.setup.chosen_design
        self._ridges = problem.ridge * self._design.ridges
        self._system = LinearSystem(**vars(site.total(matrices)))

    def corrections(
        self, theta: Floats, shrinkages: Floats, scales: Floats, accuracy: Accuracy
    ) -> Scattered:
        system = self._system
        seen = np.flatnonzero(self._design.kept & (system.mean_squares > 0))
        A = system.A[np.ix_(seen, seen)] + np.diag(self._ridges[seen])
        residual = system.residual(theta)[seen]
        columns = [
            np.linalg.solve(A + np.diag(shrinkage * scales[seen]), residual)
            for shrinkage in shrinkages
        ]
        return Scattered.at(len(theta), seen, np.column_stack(columns))

    def solution(self) -> Floats | None:
        """Where the rows leave a choice, take the least coefficients in the columns' units."""
        design = self._design
        kept = design.kept
        system = self._system.keeping(kept).with_ridge(self._ridges)
        if not (system.basis.size and system.slowest_rate >= NEARLY_ZERO):
            return None
        seen = system.basis[kept]
        unseen = np.linalg.qr(seen, mode="complete")[0][:, seen.shape[1] :]
        units = to_own_units(design)[:, kept]
        model = system.solution.copy()
        model[kept] -= unseen @ np.linalg.lstsq(units @ unseen, units @ model[kept])[0]
        return model
