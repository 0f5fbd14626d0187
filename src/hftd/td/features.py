"""The feature map φ as a table with one row per state, dense or sparse."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hftd.types import Floats, Ints


@dataclass(frozen=True)
class Features:
    """Dense if `columns` is None. Otherwise row s holds `values[s]` at `columns[s]`.

    Sparse rows all have one length; a shorter row is filled up with zeros.
    """

    values: Floats
    columns: Ints | None
    size: int

    @classmethod
    def dense(cls, matrix: Floats) -> "Features":
        return cls(matrix, None, matrix.shape[1])

    @classmethod
    def binary(cls, columns: Ints, size: int) -> "Features":
        return cls(np.ones(columns.shape), columns.astype(np.int32), size)

    @classmethod
    def tabular(cls, states: int) -> "Features":
        return cls.binary(np.arange(states)[:, None], states)

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Features":
        """Sparse if no row is more than an eighth full, which is where that gets faster."""
        longest = max(1, int(np.count_nonzero(matrix, axis=1).max()))
        if 8 * longest > matrix.shape[1]:
            return cls.dense(matrix)
        columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, :longest]
        values = np.take_along_axis(matrix, columns, axis=1)
        return cls(values, columns.astype(np.int32), matrix.shape[1])

    def __getitem__(self, states: Ints) -> "Features":
        columns = None if self.columns is None else self.columns[states]
        return Features(self.values[states], columns, self.size)

    @property
    def states(self) -> int:
        return len(self.values)

    @property
    def squared_norms(self) -> Floats:
        return np.asarray(np.einsum("sj,sj->s", self.values, self.values))

    @property
    def is_diagonal(self) -> bool:
        """Whether each state has the feature of its own number, and no other."""
        if self.columns is None or self.columns.shape != (self.size, 1):
            return False
        return np.array_equal(self.columns[:, 0], np.arange(self.size))

    @property
    def has_distinct_columns(self) -> bool:
        """Whether each sparse row's columns rise, so that none is there twice."""
        return self.columns is not None and bool((self.columns[:, 1:] > self.columns[:, :-1]).all())

    def widened(self) -> "Features":
        """Return them with one more feature, which is always 0."""
        values = np.pad(self.values, [(0, 0), (0, 1)]) if self.columns is None else self.values
        return Features(values, self.columns, self.size + 1)

    def matrix(self) -> Any:
        """Φ as a NumPy array or a SciPy sparse array."""
        if self.columns is None:
            return self.values
        index_type = sparse.get_index_dtype(maxval=self.values.size)
        starts = np.arange(self.states + 1, dtype=index_type) * self.values.shape[1]
        entries = (self.values.ravel(), self.columns.ravel(), starts)
        return sparse.csr_array(entries, shape=(self.states, self.size), copy=True)

    def to_array(self) -> Floats:
        return to_array(self.matrix())

    def transformed(self, basis: Floats) -> "Features":
        """Φ times a matrix, or times one factor per column, which keeps Φ sparse."""
        if basis.ndim == 2:
            return Features.dense(np.asarray(self.matrix() @ basis))
        factors = basis if self.columns is None else basis[self.columns]
        return Features(self.values * factors, self.columns, self.size)


def to_array(matrix: Any) -> Floats:
    """A dense copy of a sparse matrix; a dense matrix as it is."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def dense_rows(matrix: Any) -> Iterator[Floats]:
    """Yield each row of a dense or sparse matrix as a vector."""
    if not sparse.issparse(matrix):
        yield from matrix
        return
    matrix = sparse.csr_array(matrix)
    for first, end in itertools.pairwise(matrix.indptr):
        row = np.zeros(matrix.shape[1])
        row[matrix.indices[first:end]] = matrix.data[first:end]
        yield row


def from_basis(models: Floats, basis: Floats | None) -> Floats:
    """Models trained on `features.transformed(basis)`, as coefficients of the features."""
    if basis is None:
        return models
    # einsum sums each model in one order, whatever else is in the batch; BLAS does not.
    return np.einsum("...j,ij->...i", models, basis) if basis.ndim == 2 else models * basis


def to_basis(model: Floats, basis: Floats | None) -> Floats:
    """The reverse of `from_basis`, for one model."""
    if basis is None:
        return model
    return np.asarray(np.linalg.lstsq(basis, model)[0] if basis.ndim == 2 else model / basis)


def tile_columns(points: Floats, low: Floats, high: Floats, tiles: int, tilings: int) -> Ints:
    """The active tile of each point in each tiling, shape (points, tilings).

    Every tiling has `tiles` cells along each axis. Outer cells are open.
    """
    axes = points.shape[1]
    scaled = (points - low) / np.where(high > low, high - low, 1.0) * tiles
    strides = tiles ** np.arange(axes - 1, -1, -1)
    columns = np.empty((len(points), tilings), np.int64)
    for tiling, shift in enumerate(tile_shifts(tilings, axes)):
        cells = np.clip(np.floor(scaled + shift), 0, tiles - 1).astype(np.int64)
        columns[:, tiling] = cells @ strides + tiling * tiles**axes
    return columns


def tile_shifts(tilings: int, axes: int) -> Floats:
    """How far each tiling is displaced along each axis, in cells.

    These are odd multiples of 1/tilings, so that the tilings do not line up along the diagonal.
    """
    return (np.outer(np.arange(tilings), 2 * np.arange(axes) + 1) / tilings + 0.5) % 1 - 0.5
