"""The NumPy functions that can be compiled, each in terms of the graph's few operations."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hftd.compiler import graph
from hftd.compiler.symbols import FUNCTIONS, Selection, Symbol, node_of, operation

_AS_THEY_ARE = """
    add subtract multiply less less_equal equal not_equal where
    absolute sqrt exp log sin cos floor ceil rint
"""


@dataclass(frozen=True)
class Order:
    """What `argsort` gives. An index or a slice of it selects the entries of those ranks."""

    ranks: Symbol

    def __getitem__(self, key: int | slice) -> Any:
        length = self.ranks.length
        if key == slice(None, None, -1):
            return Order(length - 1 - self.ranks)
        chosen = range(length)[key]
        if isinstance(chosen, int):
            return Selection(self.ranks == chosen, single=True)
        if chosen.step != 1:
            raise TypeError("a slice of an order cannot have a step")
        return Selection((self.ranks >= chosen.start) & (self.ranks < chosen.stop))


@dataclass(frozen=True)
class Sorted:
    """What `sort` gives. Its entries can be read one at a time."""

    vector: Symbol

    def __getitem__(self, index: int) -> Any:
        return self.vector[_argsort(self.vector)[index]]


def _argsort(vector: Symbol, kind: str | None = None, stable: bool | None = None) -> Order:
    return Order(operation("rank", vector))


def _divide(numerator: Any, denominator: Any) -> Any:
    """Divide a whole vector with one division."""
    if np.ndim(numerator) and not np.ndim(denominator):
        return numerator * np.divide(1.0, denominator)
    return operation("divide", numerator, denominator)


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Symbol) and np.ndim(exponent) == 0 and exponent in (0.5, 2):
        return base * base if exponent == 2 else np.sqrt(base)
    return operation("power", base, exponent)


def _maximum(left: Any, right: Any) -> Any:
    return np.where((left > right) | (left != left), left, right)


def _minimum(left: Any, right: Any) -> Any:
    return np.where((left < right) | (left != left), left, right)


def _clip(values: Any, low: Any = None, high: Any = None) -> Any:
    values = values if low is None else np.maximum(values, low)
    return values if high is None else np.minimum(values, high)


def _reduced(name: str, values: Symbol) -> Symbol:
    return operation(name, values) if values.ndim else values


def _dot(left: Any, right: Any) -> Any:
    return np.sum(left * right) if np.ndim(left) and np.ndim(right) else left * right


def _norm(vector: Symbol, ord: float | None = None) -> Any:
    if ord in (None, 2):
        return np.sqrt(vector @ vector)
    if ord in (1, np.inf):
        return abs(vector).sum() if ord == 1 else abs(vector).max()
    raise TypeError("a norm must be of order 1, 2 or infinity")


def _median(vector: Symbol) -> Any:
    if not vector.ndim:
        return vector
    in_order = Sorted(vector)
    return (in_order[(len(vector) - 1) // 2] + in_order[len(vector) // 2]) / 2


def _full_like(like: Symbol, value: Any) -> Symbol:
    node = node_of(value, like.length)
    return Symbol(graph.as_vector(node) if like.ndim else node, like.length)


FUNCTIONS.update({name: partial(operation, name) for name in _AS_THEY_ARE.split()})
FUNCTIONS.update(
    divide=_divide,
    power=_power,
    maximum=_maximum,
    minimum=_minimum,
    clip=_clip,
    negative=lambda x: x * -1.0,
    positive=Symbol.copy,
    square=lambda x: x * x,
    reciprocal=lambda x: 1.0 / x,
    sign=lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, x)),
    tanh=lambda x: 1 - 2 / (np.exp(2 * x) + 1),
    log2=lambda x: np.log(x) / np.log(2),
    round=np.rint,
    floor_divide=lambda x, y: np.floor(operation("divide", x, y)),
    remainder=lambda x, y: x - y * (x // y),
    isfinite=lambda x: abs(x) < np.inf,
    isnan=lambda x: x != x,
)
FUNCTIONS.update(
    greater=lambda x, y: operation("less", y, x),
    greater_equal=lambda x, y: operation("less_equal", y, x),
    logical_and=lambda x, y: np.where(x, y != 0, 0.0),
    logical_or=lambda x, y: np.where(x, 1.0, y != 0),
    logical_not=lambda x: x == 0,
    bitwise_and=np.logical_and,
    bitwise_or=np.logical_or,
    invert=np.logical_not,
)
FUNCTIONS.update(
    sum=partial(_reduced, "sum"),
    max=partial(_reduced, "max"),
    min=lambda x: -np.max(-x),
    mean=lambda x: x.sum() / x.size,
    var=lambda x: np.mean((x - x.mean()) ** 2),
    std=lambda x: np.sqrt(x.var()),
    count_nonzero=lambda x: np.sum(x != 0),
    any=lambda x: np.count_nonzero(x) > 0,
    all=lambda x: np.count_nonzero(x) == x.size,
    dot=_dot,
    inner=_dot,
    matmul=_dot,
    norm=_norm,
)
FUNCTIONS.update(
    argsort=_argsort,
    argpartition=lambda x, kth: _argsort(x),
    argmin=lambda x: _argsort(x)[0],
    argmax=lambda x: _argsort(-x)[0],
    sort=lambda x: Sorted(x.copy()),
    partition=lambda x, kth: Sorted(x.copy()),
    median=_median,
)
FUNCTIONS.update(
    copy=Symbol.copy,
    shape=lambda x: x.shape,
    ndim=lambda x: x.ndim,
    size=lambda x: x.size,
    full_like=_full_like,
    zeros_like=lambda x: _full_like(x, 0.0),
    ones_like=lambda x: _full_like(x, 1.0),
)
