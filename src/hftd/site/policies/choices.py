"""The query that fits a model of the propensities: a multinomial logistic regression."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.protocol.fields import Shape, SomeRows
from hftd.protocol.parts import Part, Scattered, added
from hftd.site.rows import Rows
from hftd.site.setup import BlockMatrix
from hftd.site.site import SumOverRows
from hftd.types import Floats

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
        choices = actions.log_probabilities(rows.log, rows.phi, self.coefficients)
        for decisions, logarithms, was_taken in choices:
            phi = rows.phi[decisions]
            probabilities = np.exp(logarithms)
            log_likelihood += float(logarithms[was_taken].sum())
            gradient += phi.T @ (was_taken - probabilities)
            squares += (phi * phi).T @ probabilities
            phi = phi[:, rows.setup.in_block]
            more = (phi.T @ (sparse.diags_array(column) @ phi) for column in probabilities.T)
            products = added(products, dict(zip(actions.names, more, strict=True)))
        return ChoiceSums(log_likelihood, Scattered.of(gradient), Scattered.of(squares), products)

    def fault_in(self, part: ChoiceSums) -> str | None:
        return None if len(part.products) == self.coefficients.shape[1] else "it has other actions"
