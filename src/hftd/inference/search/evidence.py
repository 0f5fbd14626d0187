"""A ridge for each term, by the evidence of a regression (MacKay, 1992).

A term's coefficients are taken to be drawn with the variance σ²/λ. Its evidence is the logarithm of
how much likelier that makes the returns than they are without the term.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hftd.site.search import RegressionSums
from hftd.types import Floats, Ints

TRIED_RIDGES = np.geomspace(1e-3, 1e7, 81)[:, None]
LARGEST_STEP = 100.0
# Relative to a feature's squares. It settles numbers that repeat each other.
JITTER = 1e-9
# Relative to the squares of the errors, a smaller rest of them is rounding.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Regression:
    """The returns on some features, in sums in which a row counts 1 on average.

    Attributes:
        start: The model whose errors δ were summed.
        pulls: Σ φδ.
        squares: Σ δ².
        dependence: By how much rows that share an episode raise the variance of a mean.
        mean_weight: What a row counted for in the sites' sums.
    """

    C: Floats
    start: Floats
    pulls: Floats
    squares: float
    rows: int
    dependence: float
    mean_weight: float

    @classmethod
    def of(cls, sums: RegressionSums, start: Floats) -> "Regression":
        weight = sums.weight / sums.rows
        C = np.zeros((len(start), len(start)))
        C[np.triu_indices(len(start))] = sums.products / weight
        C += np.triu(C, 1).T
        dependence = max(1.0, sums.episode_squares / sums.squares) if sums.squares else 1.0
        squares = sums.squares / weight
        return cls(C, start, sums.pulls / weight, squares, sums.rows, dependence, weight)

    def squares_at(self, theta: Floats) -> float:
        """Return the sum of a model's squared errors."""
        move = theta - self.start
        squares = self.squares - 2 * move @ self.pulls + move @ self.C @ move
        return max(float(squares), ROUNDING * self.squares, np.finfo(float).tiny ** 0.5)


@dataclass(frozen=True)
class Posterior:
    """A regression under some ridges. Terms have numbers as keys.

    Attributes:
        plain: The features that have no ridge.
        terms: The features of each term that has one. All other features are left out.
        caution: The noise counts so many times.
    """

    regression: Regression
    plain: Ints
    terms: Mapping[int, Ints]
    ridges: Mapping[int, float]
    caution: float

    @cached_property
    def theta(self) -> Floats:
        from scipy.linalg import cho_solve

        regression = self.regression
        b = regression.pulls + regression.C @ regression.start
        return self._among_all(cho_solve((self._root, True), b[self._used], check_finite=False))

    @cached_property
    def noise(self) -> float:
        """σ², with the caution."""
        degrees = max(1.0, self.regression.rows - self._degrees.sum())
        return float(self.caution * self.regression.squares_at(self.theta) / degrees)

    def evidence(self, term: int) -> float:
        """Return the term's evidence at the best of its ridges, given the other terms."""
        return float(self._evidence_by_ridge[term].max())

    def better_ridge(self, term: int) -> float:
        """Go half way between MacKay's update and the best ridge, since all terms move at once."""
        theta = self.theta[self.terms[term]]
        degrees = max(0.0, self._degrees[self._places[term]].sum())
        best = TRIED_RIDGES[self._evidence_by_ridge[term].argmax(), 0]
        by_mackay = self.noise * degrees / (theta @ theta) if theta @ theta else best
        ridge = self.ridges[term]
        step = np.clip(np.sqrt(best * by_mackay) / ridge, 1 / LARGEST_STEP, LARGEST_STEP)
        return float(np.clip(ridge * step, TRIED_RIDGES.min(), TRIED_RIDGES.max()))

    def change_without(self, term: int) -> Floats:
        """Return how the model changes if the others are fitted without this term."""
        own = self._places[term]
        pull = np.linalg.solve(self._inverse[own, own], self.theta[self.terms[term]])
        return self._among_all(-self._inverse[:, own] @ pull)

    def with_ridges_times(self, factor: float) -> "Posterior":
        return replace(self, ridges={term: factor * ridge for term, ridge in self.ridges.items()})

    @cached_property
    def _used(self) -> Ints:
        return np.concatenate([self.plain, *self.terms.values()])

    @cached_property
    def _places(self) -> dict[int, slice]:
        """Where each term is among the features that are used."""
        ends = np.cumsum([len(self.plain), *map(len, self.terms.values())])
        return dict(zip(self.terms, map(slice, ends[:-1], ends[1:]), strict=True))

    @cached_property
    def _diagonal(self) -> Floats:
        squares = self.regression.C.diagonal()[self._used]
        diagonal = np.where(squares > 0, JITTER * squares, JITTER)
        for term, places in self._places.items():
            diagonal[places] += self.ridges[term]
        return diagonal

    @cached_property
    def _root(self) -> Floats:
        from scipy.linalg import cholesky

        matrix = self.regression.C[self._used][:, self._used]
        matrix[np.diag_indices_from(matrix)] += self._diagonal
        return np.asarray(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))

    @cached_property
    def _inverse(self) -> Floats:
        from scipy.linalg.lapack import dpotri

        lower = dpotri(self._root, lower=True)[0]
        return np.asarray(lower + np.tril(lower, -1).T)

    @cached_property
    def _degrees(self) -> Floats:
        """How far each feature is determined by the data, and not by its ridge."""
        return np.asarray(1 - self._diagonal * self._inverse.diagonal())

    @cached_property
    def _evidence_by_ridge(self) -> dict[int, Floats]:
        evidence = {}
        for term, own in self._places.items():
            variances, directions = np.linalg.eigh(self._inverse[own, own])
            # What the other terms leave of its squares and of its pull, in each direction.
            squares = np.maximum(1 / variances - self.ridges[term], 0.0)
            pulls = self.theta[self.terms[term]] @ directions / variances
            fits = pulls**2 / (squares + TRIED_RIDGES) / self.noise
            evidence[term] = (fits - np.log1p(squares / TRIED_RIDGES)).sum(axis=1) / 2
        return evidence

    def _among_all(self, used: Floats) -> Floats:
        values = np.zeros(len(self.regression.start))
        values[self._used] = used
        return values
