"""Numbers as fixed-point integers that wrap around, so that a uniform mask hides them entirely.

An array of such integers has a column for each, and a row for each 32-bit limb, the lowest first.
Negative numbers are in two's complement.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from hftd import limits
from hftd.types import Floats, Ints

LIMB_BITS = 32
LIMB = np.dtype("<u4")
# So many top bits stay free, so that the total of all sites cannot wrap.
HEADROOM_BITS = limits.SITES.bit_length() + 1
COLUMNS_IN_CACHE = 8192

Integers = NDArray[np.uint32]


@dataclass(frozen=True)
class Width:
    """Integers of so many limbs. The binary point is in the middle."""

    limbs: int

    @property
    def fraction_bits(self) -> int:
        return self.limbs * LIMB_BITS // 2

    @property
    def largest(self) -> int:
        """No site's number may be beyond this."""
        return 1 << (self.fraction_bits - HEADROOM_BITS)


# Holds every double exactly.
FULL = Width(68)
# For large arrays. It holds doubles up to 10³⁴, and exactly from 10⁻²² on.
SHORT = Width(8)


def from_fractions(numbers: Sequence[Fraction | float], width: Width) -> Integers:
    """Raises `OverflowError` for a number that is not finite, or too large."""
    largest = width.largest
    if not all(-largest <= number <= largest for number in numbers):
        raise OverflowError
    ratios = (number.as_integer_ratio() for number in numbers)
    scaled = ((top << width.fraction_bits) // bottom for top, bottom in ratios)
    size = width.limbs * LIMB.itemsize
    data = b"".join(part.to_bytes(size, "little", signed=True) for part in scaled)
    return np.frombuffer(data, LIMB).reshape(len(numbers), width.limbs).T


def to_fractions(integers: Integers) -> list[Fraction]:
    unit = 1 << Width(len(integers)).fraction_bits
    columns = np.ascontiguousarray(integers.T, LIMB)
    return [Fraction(int.from_bytes(row.tobytes(), "little", signed=True), unit) for row in columns]


def from_floats(numbers: Floats, width: Width) -> Integers:
    """Convert as `from_fractions` does, but much faster.

    The width's range must be within a double's.
    """
    if not abs(numbers).max(initial=0.0) <= width.largest:
        raise OverflowError

    def digits(some: slice) -> Ints:
        rest = numbers[some].astype(float)
        signed = np.empty((width.limbs, len(rest)), np.int64)
        for limb, unit in reversed(list(enumerate(_units(width)))):
            signed[limb] = digit = np.trunc(rest / unit)
            rest -= digit * unit
        return signed

    return by_columns((width.limbs, len(numbers)), digits)


def to_floats(integers: Integers) -> Floats:
    numbers = np.zeros(integers.shape[1])
    for some in _some_columns(len(numbers)):
        signs = np.where(integers[-1, some] >> (LIMB_BITS - 1), -1, 1)
        magnitudes = _carried(integers[:, some] * signs)
        for limb, unit in zip(magnitudes, _units(Width(len(integers))), strict=True):
            numbers[some] += limb * unit
        numbers[some] *= signs
    return numbers


def total(summands: Sequence[Integers]) -> Integers:
    def sums(some: slice) -> Ints:
        return np.asarray(np.sum([term[:, some] for term in summands], axis=0, dtype=np.int64))

    return by_columns(summands[0].shape, sums)


def by_columns(shape: tuple[int, ...], signed_limbs: Callable[[slice], Ints]) -> Integers:
    """Integers from limbs that have not been carried yet, which come some columns at a time."""
    integers = np.empty(shape, LIMB)
    for some in _some_columns(shape[1]):
        integers[:, some] = _carried(signed_limbs(some))
    return integers


def _carried(signed: Ints) -> Integers:
    for limb in range(len(signed) - 1):
        signed[limb + 1] += signed[limb] >> LIMB_BITS
    return signed.astype(np.uint32)


def _units(width: Width) -> list[float]:
    """What 1 is worth in each limb."""
    return [2.0 ** (limb * LIMB_BITS - width.fraction_bits) for limb in range(width.limbs)]


def _some_columns(count: int) -> Iterator[slice]:
    return (slice(first, first + COLUMNS_IN_CACHE) for first in range(0, count, COLUMNS_IN_CACHE))
