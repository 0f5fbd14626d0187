"""The queries that fit a model of the propensities: a multinomial logistic regression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.logs.columns import distinct_rows
from hftd.protocol.fields import Shape, SomeRows
from hftd.protocol.parts import Part, Scattered, added
from hftd.site.rows import Rows
from hftd.site.setup import BlockMatrix
from hftd.site.site import OverRows, Site, SumOverRows
from hftd.types import Floats, Ints

PerFeatureAndAction = Annotated[Scattered, SomeRows("features", "actions")]


@dataclass(frozen=True)
class ChoiceSums(Part):
    """Sums over the decisions. y is 1 for the action that was taken, and p is its probability.

    Attributes:
        gradient: Σ φ(y − p).
        squares: Σ pφ².
        products: By action, Σ pφφᵀ among the features of the block.
    """

    log_likelihood: float
    gradient: PerFeatureAndAction
    squares: PerFeatureAndAction
    products: dict[str, BlockMatrix]


@dataclass(frozen=True)
class Choices(SumOverRows[ChoiceSums]):
    """Asks how well a model of the propensities explains the site's actions."""

    coefficients: Annotated[Floats, Shape("features", "actions")]

    def part(self, rows: Rows) -> ChoiceSums:
        actions = rows.setup.agreed_actions
        size = rows.setup.lengths["block"]
        log_likelihood = 0.0
        gradient = np.zeros(self.coefficients.shape)
        squares = np.zeros(self.coefficients.shape)
        products = dict.fromkeys(actions.names, sparse.csr_array((size, size)))
        alike, taken = rows.once_per_design((Choices, *actions.names), lambda: _tallied(rows))
        choices = actions.log_probabilities_of(alike, rows.log, rows.phi, self.coefficients)
        for some, logarithms in choices:
            phi = rows.phi[alike[some]]
            counts = taken[some].toarray()
            expected = counts.sum(axis=1, keepdims=True) * np.exp(logarithms)
            log_likelihood += float(np.vdot(counts, logarithms))
            gradient += phi.T @ (counts - expected)
            squares += (phi * phi).T @ expected
            phi = phi[:, rows.setup.in_block]
            more = (phi.T @ (sparse.diags_array(column) @ phi) for column in expected.T)
            products = added(products, dict(zip(actions.names, more, strict=True)))
        return ChoiceSums(log_likelihood, Scattered.of(gradient), Scattered.of(squares), products)

    def fault_in(self, part: ChoiceSums) -> str | None:
        return None if len(part.products) == self.coefficients.shape[1] else "it has other actions"


def _tallied(rows: Rows) -> tuple[Ints, sparse.csr_array]:
    """Return a row for each distinct state of a decision, and how often it had each action."""
    log = rows.log
    actions = rows.setup.agreed_actions
    taken, decides = actions.decisions(log)
    states = [*rows.cells.columns.values(), *filter(None, [log.allowed])]
    firsts, places = distinct_rows([*states, *[log.elapsed] * bool(rows.design.clock)], log.rows)
    entries = (np.ones(decides.sum()), (places[decides], taken[decides]))
    return firsts, sparse.csr_array(entries, (len(firsts), len(actions.names)))


@dataclass(frozen=True)
class SurplusSums(Part):
    """How far sites act unlike the model, along a constant and then along each feature.

    For each action, a site has the surplus g = Σ φ(y − p), with the variance v = Σ φ²(y − p)².

    Attributes:
        excess: Σ (g² − v) over the actions and sites. It is about 0 if sites act alike.
        information: Σ v² likewise.
    """

    excess: Annotated[Floats, Shape(None)]
    information: Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Surpluses(OverRows[SurplusSums, Floats]):
    """Asks for those sums. They are squared once a site has added up its batches."""

    coefficients: Annotated[Floats, Shape("features", "actions")]

    def summand(self, site: Site) -> Callable[[Rows], Floats]:
        return self._surpluses_and_variances

    def finished(self, total: Floats, site: Site) -> list[SurplusSums]:
        surpluses, variances = total
        excess = (np.square(surpluses) - variances).sum(axis=1)
        return [SurplusSums(excess, np.square(variances).sum(axis=1))]

    def _surpluses_and_variances(self, rows: Rows) -> Floats:
        sums = np.zeros((2, 1 + len(self.coefficients), self.coefficients.shape[1]))
        choices = rows.setup.agreed_actions.log_probabilities(rows.log, rows.phi, self.coefficients)
        for decisions, logarithms, was_taken in choices:
            phi = rows.phi[decisions]
            errors: Floats = was_taken - np.exp(logarithms)
            squares = np.square(errors)
            sums[0] += np.vstack([errors.sum(axis=0), phi.T @ errors])
            sums[1] += np.vstack([squares.sum(axis=0), (phi * phi).T @ squares])
        return sums

    def fault_in(self, part: SurplusSums) -> str | None:
        lengths = {len(part.excess), len(part.information)}
        return None if lengths == {1 + len(self.coefficients)} else "it has other features"
