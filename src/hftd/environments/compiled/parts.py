"""What a simulator's loop needs besides the user's functions. All but `at` run in Python too."""

import inspect
import math
from collections.abc import Callable, Mapping
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll, types
from numba.extending import intrinsic, overload, overload_method, register_jitable

from hftd.runtime.random_draws import GOLDEN, mix

u64 = np.uint64
scrambled = numba.njit(mix)
# Users' indices are checked, and their divisions are NumPy's.
_USER_OPTIONS = {"boundscheck": True, "error_model": "numpy"}


class Random(NamedTuple):
    """Some of the methods of NumPy's `Generator`, drawn by hashing a counter."""

    counter: Any

    def random(self) -> float:
        self.counter[0] += GOLDEN
        return float((scrambled(self.counter[0]) >> u64(11)) * 2.0**-53)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    def integers(self, low: int, high: int | None = None) -> int:
        if high is None:
            return int(self.random() * low)
        return int(low) + int(self.random() * (high - low))

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Draw a normal number by the method of Box and Muller."""
        radius = math.sqrt(-2 * math.log(1 - self.random()))
        return loc + scale * radius * math.cos(2 * math.pi * self.random())


def _offer_method(method: Callable[..., Any]) -> None:
    def choose(own_type: Any, *arguments: Any, **keywords: Any) -> Any:
        return method if own_type.instance_class is Random else None

    choose.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    overload_method(types.BaseNamedTuple, method.__name__)(choose)


for _method in (Random.random, Random.uniform, Random.integers, Random.normal):
    _offer_method(_method)


def put(cells: Any, first: int, count: int, values: Any) -> None:
    """Copy a number, a tuple or an array into just as many cells."""
    if np.size(values) != count:
        raise ValueError(f"it returned {np.size(values)} numbers, and at first {count}")
    cells[first : first + count] = np.ravel(values)


@overload(put, jit_options={"forceinline": True})
def _compiled_put(cells, first, count, values):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
    def put_number(cells, first, count, values):  # type: ignore[no-untyped-def]
        cells[first] = values

    def put_tuple(cells, first, count, values):  # type: ignore[no-untyped-def]
        for value in literal_unroll(values):
            cells[first] = value
            first += 1

    def put_sequence(cells, first, count, values):  # type: ignore[no-untyped-def]
        if len(values) != count:
            raise ValueError
        for index in range(count):
            cells[first + index] = values[index]

    if isinstance(values, types.Number | types.Boolean):
        return put_number
    return put_tuple if isinstance(values, types.Tuple) else put_sequence


@intrinsic  # type: ignore[untyped-decorator]
def at(_: Any, address: Any) -> Any:
    """An address as a pointer, for `numba.carray`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


def as_attributes(parameters: Mapping[str, Any]) -> SimpleNamespace:
    """Give a record's fields as attributes, since its `mean` or `size` would be NumPy's own."""
    return SimpleNamespace(**{name: np.float64(value) for name, value in parameters.items()})


def in_python(function: Any) -> Any:
    """The user may have given it to Numba already."""
    return getattr(function, "py_func", function)


def jitted(function: Any) -> Any:
    """Compile a function, and the other plain functions of its module that it calls."""
    plain = in_python(function)
    _offer_callees(plain, {plain})
    return numba.njit(plain, forceinline=True, **_USER_OPTIONS)


def _offer_callees(function: Any, offered: set[Any]) -> None:
    named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    for callee in [*named, *inspect.getclosurevars(function).nonlocals.values()]:
        is_own = inspect.isfunction(callee) and callee.__globals__ is function.__globals__
        if is_own and callee not in offered:
            offered.add(callee)
            register_jitable(forceinline=True, **_USER_OPTIONS)(callee)
            _offer_callees(callee, offered)


def _names_in(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for function in inner for name in _names_in(function))]
