"""A covariance as a root R, with RRᵀ in its place. R may be square, or a few resamples."""

from typing import Any

import numpy as np

from hftd.types import Floats

NUMBERS_AT_ONCE = 4_000_000


def covariance_root(covariance: Floats) -> Floats:
    """Return a root of a covariance that may be singular, by Cholesky's method with pivoting."""
    from scipy.linalg.lapack import dpstrf

    varying = np.flatnonzero(covariance.diagonal() > 0)
    if not len(varying):
        return np.zeros((len(covariance), 1))
    # The rank is judged after scaling each feature, so that units do not decide it.
    scales = np.sqrt(covariance.diagonal()[varying])
    correlation = covariance[np.ix_(varying, varying)] / np.outer(scales, scales)
    # Otherwise rounding would choose the first pivot.
    np.fill_diagonal(correlation, 1.0)
    factor, pivots, rank, _ = dpstrf(correlation, lower=True)
    order = pivots - 1
    root = np.zeros((len(covariance), rank))
    root[varying[order]] = scales[order, None] * np.tril(factor)[:, :rank]
    return root


def combination_errors(gradients: Any, root: Floats) -> Floats:
    """Return √(gᵀRRᵀg) for each row g of a dense or sparse matrix."""
    stride = max(1, NUMBERS_AT_ONCE // root.shape[1])
    blocks = (gradients[first : first + stride] for first in range(0, gradients.shape[0], stride))
    return np.concatenate([np.linalg.norm(block @ root, axis=1) for block in blocks])
