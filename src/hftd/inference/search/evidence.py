"""A ridge for each term, by the evidence of a regression (MacKay, 1992).

A term's coefficients are taken to be drawn with the variance σ²/λ. Its evidence is the logarithm of
how much likelier that makes the returns than they are without the term.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hftd.site.search import RegressionSums
from hftd.types import Floats, Ints

TRIED_RIDGES = np.geomspace(1e-3, 1e7, 81)[:, None]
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
        C[~np.tri(len(start), k=-1, dtype=bool)] = sums.products / weight
        C += np.triu(C, 1).T
        dependence = max(1.0, sums.episode_squares / sums.squares) if sums.squares else 1.0
        squares = sums.squares / weight
        return cls(C, start, sums.pulls / weight, squares, sums.rows, dependence, weight)

    @cached_property
    def variance(self) -> float:
        """That of the returns, as far as the first feature is an intercept."""
        mean = np.zeros(len(self.start))
        mean[0] = (self.pulls[0] + self.C[0] @ self.start) / (self.C[0, 0] or 1.0)
        return self.squares_at(mean) / self.rows

    def squares_at(self, theta: Floats) -> float:
        """Return the sum of a model's squared errors."""
        move = theta - self.start
        squares = self.squares - 2 * move @ self.pulls + move @ self.C @ move
        return max(float(squares), ROUNDING * self.squares, np.finfo(float).tiny ** 0.5)


@dataclass
class Visit:
    """One term, given all others. Whoever visits it may set its `ridge`, or drop it by inf.

    Attributes:
        squares: What the others leave of its features' squares, in each of some directions.
        pulls: Likewise of their products with the returns.
    """

    term: int
    ridge: float
    squares: Floats
    pulls: Floats
    noise: float

    def best(self, least: float = 0.0) -> tuple[float, float]:
        """Return the ridge with the most evidence from the `least` on, and that evidence."""
        ridges = np.maximum(TRIED_RIDGES, least)
        fits = self.pulls**2 / (self.squares + ridges) / self.noise
        evidence = (fits - np.log1p(self.squares / ridges)).sum(axis=1) / 2
        return float(ridges[evidence.argmax(), 0]), float(evidence.max())


@dataclass(frozen=True)
class Posterior:
    """A regression under some ridges. Terms have numbers as keys.

    Attributes:
        plain: The features that have no ridge.
        terms: The features of each term that has one. All other features are left out.
        ridges: Likewise by term.
        caution: The noise counts so many times.
    """

    regression: Regression
    plain: Ints
    terms: Mapping[int, Ints]
    ridges: Mapping[int, float]
    caution: float

    @property
    def size(self) -> int:
        """The number of features that are used."""
        return len(self._used)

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

    def visits(self) -> Iterator[Visit]:
        """Yield each term in turn, given the ridges that were set on the visits before."""
        from scipy.linalg.lapack import dlauum

        inverse = dlauum(self._inverse_root, lower=True)[0]
        theta = self.theta[self._used]
        # By Woodbury's identity, the new ridges take links · factors · linksᵀ off the inverse.
        links = np.zeros(inverse.shape, order="F")
        factors = np.zeros(len(inverse))
        for term, own in self._places.items():
            size = own.stop - own.start
            earlier = links[own.start :, : own.start]
            columns = (
                inverse[own.start :, own] - earlier @ (factors[: own.start] * earlier[:size]).T
            )
            variances, directions = np.linalg.eigh(columns[:size], UPLO="L")
            along = theta[own] @ directions
            squares = np.maximum(1 / variances - self.ridges[term], 0.0)
            visit = Visit(term, self.ridges[term], squares, along / variances, self.noise)
            yield visit
            if change := visit.ridge - self.ridges[term]:
                factors[own] = 1 / (1 / change + variances)
                links[own.stop :, own] = columns[size:] @ directions
                theta[own.stop :] -= links[own.stop :, own] @ (factors[own] * along)

    def change_without(self, term: int) -> Floats:
        """Return how the model changes if the others are fitted without this term."""
        own = self._inverse_root[:, self._places[term]]
        pull = np.linalg.solve(own.T @ own, self.theta[self.terms[term]])
        return self._among_all(-(own @ pull) @ self._inverse_root)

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

        matrix = self.regression.C.take(self._used, axis=0).take(self._used, axis=1)
        matrix[np.diag_indices_from(matrix)] += self._diagonal
        return np.asarray(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))

    @cached_property
    def _inverse_root(self) -> Floats:
        """The lower triangle R for which RᵀR is the inverse."""
        from scipy.linalg.lapack import dtrtri

        return np.asarray(dtrtri(self._root, lower=True)[0])

    @cached_property
    def _degrees(self) -> Floats:
        """How far each feature is determined by the data, and not by its ridge."""
        root = self._inverse_root
        return np.asarray(1 - self._diagonal * np.einsum("ij,ij->j", root, root))

    def _among_all(self, used: Floats) -> Floats:
        values = np.zeros(len(self.regression.start))
        values[self._used] = used
        return values
