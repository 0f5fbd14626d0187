"""The types of the fields of queries and parts. Each knows its message form, and checks it.

Besides these, a field may be a float, a part, a mapping from names to parts, or optional.
An array declares its shape, as in `Annotated[Floats, Shape("features")]`. An axis is a length,
None for any length, or a name whose length the setup gives.
"""

import decimal
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from pydantic import Field, GetPydanticSchema, PlainSerializer, PlainValidator
from pydantic_core import core_schema
from scipy import sparse

from hftd.protocol.parts import ByName, Scattered, Tally
from hftd.types import Floats, Ints

Axis = int | str | None
Lengths = Mapping[str, int]

EXACT_DIGITS = 50
# A smaller matrix always travels whole, so that its size says nothing about its zeros.
SMALLEST_PACKED_MATRIX = 33


def Shape(*axes: Axis) -> GetPydanticSchema:
    """The shape of an array of finite numbers. Without axes, any shape will do."""
    return _field_type(lambda array, lengths: _checked_array(array, axes, lengths), np.asarray)


def NamedRows(*axes: Axis) -> GetPydanticSchema:
    """The shape of what a `ByName` holds under each name. Without axes, it is one number."""

    def read(message: Any, lengths: Lengths) -> ByName:
        names = message.get("names") if isinstance(message, dict) else None
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ValueError("has no names")
        if len(set(names)) < len(names):
            raise ValueError("repeats a name")
        return ByName(names, _checked_array(message.get("sums"), (len(names), *axes), lengths))

    return _field_type(read, lambda part: {"names": list(part.names), "sums": part.sums})


def Square(axis: str) -> GetPydanticSchema:
    """The size of a dense or sparse matrix.

    If most of it is zero, only its other entries travel.
    """

    def read(message: Any, lengths: Lengths) -> Any:
        if not isinstance(message, dict):
            return _checked_array(message, (axis, axis), lengths)
        size = lengths[axis]
        values = _checked_array(message.get("values"), (None,), lengths)
        places = _checked_array(message.get("places"), (len(values),), lengths)
        if ((places < 0) | (places >= size**2)).any():
            raise ValueError("has entries out of range")
        return sparse.csr_array((values, np.divmod(places.astype(np.int64), size)), (size, size))

    return _field_type(read, _packed)


def SomeRows(axis: str, *axes: Axis) -> GetPydanticSchema:
    """The shape of a `Scattered`. Only the rows that it holds travel."""

    def read(message: Any, lengths: Lengths) -> Scattered:
        if not isinstance(message, dict):
            return Scattered.whole(_checked_array(message, (axis, *axes), lengths))
        rows = _checked_positions(message.get("rows"), lengths[axis])
        values = _checked_array(message.get("values"), (len(rows), *axes), lengths)
        return Scattered.at(lengths[axis], rows, values)

    def write(array: Scattered) -> Any:
        (rows, values), *others = array.pieces
        if others or isinstance(rows, slice):
            return array.to_array()
        return {"rows": rows, "values": values}

    return _field_type(read, write)


def _read_tally(message: Any, lengths: Lengths) -> Tally:
    if not isinstance(message, dict):
        counts = _checked_array(message, ("features",), lengths)
        return Tally(np.flatnonzero(counts), counts[counts != 0])
    positions = _checked_positions(message.get("positions"), lengths["features"])
    return Tally(positions, _checked_array(message.get("counts"), (len(positions),), lengths))


def _checked_positions(positions: Any, length: float) -> Ints:
    if not (isinstance(positions, np.ndarray) and positions.dtype.kind == "i"):
        raise ValueError("has the wrong shape or type")
    if positions.ndim != 1 or (np.diff(positions, prepend=-1) <= 0).any():
        raise ValueError("has entries out of order")
    if positions.max(initial=-1) >= length:
        raise ValueError("has entries out of range")
    return positions


def _field_type(read: Any, write: Any) -> GetPydanticSchema:
    schema = core_schema.with_info_plain_validator_function(
        lambda message, info: read(message, info.context),
        serialization=core_schema.plain_serializer_function_ser_schema(write),
    )
    return GetPydanticSchema(lambda *_: schema.copy())


def _checked_array(array: Any, axes: tuple[Axis, ...], lengths: Lengths) -> Floats:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
        raise ValueError("has the wrong shape or type")
    wanted = [lengths[axis] if isinstance(axis, str) else axis for axis in axes]
    fitting = [length in (None, size) for length, size in zip(wanted, array.shape, strict=False)]
    if axes and not (array.ndim == len(axes) and all(fitting)):
        raise ValueError("has the wrong shape or type")
    if not np.isfinite(array).all():
        raise ValueError("holds NaN or infinity")
    return array.astype(float, copy=False)


def _packed(matrix: Any) -> Any:
    size = matrix.shape[0]
    is_sparse = sparse.issparse(matrix)
    non_zeros = matrix.nnz if is_sparse else np.count_nonzero(matrix)
    if size < SMALLEST_PACKED_MATRIX or 2 * non_zeros > size**2:
        return matrix.toarray() if is_sparse else matrix
    entries = sparse.coo_array(matrix)
    return {"values": entries.data, "places": entries.row.astype(np.int64) * size + entries.col}


def _read_exact(text: Any) -> Fraction:
    if not (isinstance(text, str) and re.fullmatch(r"-?[\d.]{1,60}(E[+-]\d{1,3})?", text)):
        raise ValueError("is not a number")
    return Fraction(text)


def write_exact(number: Fraction) -> str:
    return str(decimal.Context(EXACT_DIGITS).divide(number.numerator, number.denominator))


Count = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
NonNegative = Annotated[float, Field(ge=0)]
# A set of names. Sets add by union.
Names = Annotated[frozenset[str], PlainSerializer(sorted)]
Numbers = Annotated[frozenset[float], PlainSerializer(sorted)]
# A number that keeps its digits when nearly equal totals are subtracted.
Exact = Annotated[Fraction, PlainValidator(_read_exact), PlainSerializer(write_exact)]
NumberByName = Annotated[ByName, NamedRows()]
# Whole numbers from 0, in increasing order.
Positions = Annotated[
    Ints, _field_type(lambda positions, _: _checked_positions(positions, math.inf), np.asarray)
]
CountByFeature = Annotated[Tally, _field_type(_read_tally, lambda tally: dict(vars(tally)))]
