"""Numbers in single precision, as the decimals that were typed: 0.3, and not 0.30000001192."""

import numpy as np
import polars as pl

from hftd.types import Floats

_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
# From here on, single precision no longer holds every whole number.
_LARGE = 2.0**24
# Double precision holds the powers of ten up to this one exactly.
_MOST_DECIMALS = 22
_SPACINGS = 2.0 ** (np.arange(512) % 256 - _EXPONENT_BIAS - _FRACTION_BITS)
# By sign and exponent: ten to the most decimals that single precision tells apart there.
_SCALES = 10.0 ** np.clip(np.floor(-np.log10(_SPACINGS)), 0, _MOST_DECIMALS)
_SAMPLE = 1000
_LONGEST_TYPED = 14
# So many numbers at a time stay in the processor's cache.
_AT_ONCE = 2**14


def as_doubles(column: pl.Series) -> pl.Series:
    """Return a column of numbers in double precision, without the error of a narrower type."""
    if column.dtype == pl.Float16:
        return _by_shortest_spelling(column)
    if column.dtype == pl.Float32:
        return _by_rounding(column)
    doubles = column.cast(pl.Float64)
    if column.dtype == pl.Float64 and _were_single(doubles):
        return _by_rounding(doubles.cast(pl.Float32))
    return doubles


def _were_single(doubles: pl.Series) -> bool:
    """Tell whether a program has widened them, as one does that has doubles alone."""
    sample = doubles.gather(np.arange(0, len(doubles), len(doubles) // _SAMPLE + 1))
    if not _fit_in_single(sample):
        return False
    # Numbers like 0.5 fit too, and are what was typed.
    fractions = sample.filter(sample != sample.floor())
    are_long = fractions.cast(pl.String).str.len_bytes() > _LONGEST_TYPED
    return are_long.any() and _fit_in_single(doubles)


def _fit_in_single(doubles: pl.Series) -> bool:
    return (doubles.cast(pl.Float32).cast(pl.Float64) == doubles).all()


def _by_rounding(column: pl.Series) -> pl.Series:
    """A number that no decimal of few enough digits gives was computed, and stays as it is."""
    singles = column.to_numpy()
    doubles: Floats = np.empty(len(singles))
    for start in range(0, len(singles), _AT_ONCE):
        stored = singles[start : start + _AT_ONCE]
        scales = _SCALES.take(stored.view(np.uint32) >> _FRACTION_BITS)
        rounded = np.rint(stored * scales) / scales
        is_typed = rounded.astype(np.float32) == stored
        doubles[start : start + _AT_ONCE] = np.where(is_typed, rounded, stored)
    if (large := np.abs(singles) >= _LARGE).any():
        doubles[large] = _by_shortest_spelling(pl.Series(singles[large]))
    return pl.Series(column.name, doubles, nan_to_null=column.has_nulls())


def _by_shortest_spelling(column: pl.Series) -> pl.Series:
    distinct, position = np.unique(column.to_numpy(), return_inverse=True)
    return pl.Series(column.name, distinct.astype(str).astype(float)[position], nan_to_null=True)
