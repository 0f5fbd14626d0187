"""Stand-ins for NumPy's numbers and vectors, which record what is done to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hftd.compiler import branches, graph
from hftd.compiler.graph import Node

# NumPy's functions by name, as `vocabulary` defines them on symbols.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_METHODS = ("sum", "mean", "max", "min", "dot", "clip", "any", "all", "var", "std", "round")
_METHODS_OF_ORDER = ("argsort", "argmax", "argmin")


class Symbol(NDArrayOperatorsMixin):
    """A number, or a vector of the given `length`. A vector can be changed in place."""

    def __init__(self, node: Node, length: int) -> None:
        self.node = node
        self.length = length

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,) * self.node.is_vector

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.length if self.ndim else 1

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Symbol"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return "<a value that is not known yet; set training.compiled = false to see it>"

    def copy(self) -> "Symbol":
        return Symbol(self.node, self.length)

    def __getattr__(self, name: str) -> Any:
        if name not in (*_METHODS, *_METHODS_OF_ORDER):
            raise AttributeError(f"an array's .{name} is not supported")
        return lambda *arguments, **keywords: FUNCTIONS[name](self, *arguments, **keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        (target,) = keywords.pop("out", [None])
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        result = _function(name)(*inputs, **keywords)
        if isinstance(target, Symbol) and target.ndim:
            target.node = graph.as_vector(result.node)
            return target
        return result

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Any:
        return _function(function.__name__)(*inputs, **keywords)

    def __bool__(self) -> bool:
        return branches.holds(self.node)

    def __float__(self) -> float:
        raise TypeError(
            "a value cannot become a Python number. Use np.sqrt and the like for math's "
            "functions, and np.zeros_like for a new vector"
        )

    def __index__(self) -> int:
        return int(float(self))

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        return float(self)

    def __getitem__(self, key: Any) -> Any:
        selection = self._selection(key)
        if selection.single:
            return operation("sum", operation("where", selection.mask, self, 0.0))
        return Selected(self.copy(), selection.mask.node)

    def __setitem__(self, key: Any, value: Any) -> None:
        mask = self._selection(key).mask
        if isinstance(value, Selected) and value.mask is mask.node:
            value = value.vector
        elif isinstance(value, Selected) or (np.ndim(value) and key != slice(None)):
            raise TypeError("some entries can be set only to a number, or to the same of a vector")
        self.node = operation("where", mask, value, self).node

    def _selection(self, key: Any) -> "Selection":
        if isinstance(key, Selection):
            return key
        if isinstance(key, Symbol):
            return Selection(key)
        chosen = np.zeros(self.length)
        chosen[key] = 1
        mask = Symbol(node_of(chosen, self.length), self.length)
        return Selection(mask, single=np.ndim(chosen[key]) == 0)


@dataclass(frozen=True)
class Selection:
    """Indices into a vector, as a mask. A `single` index gives a number."""

    mask: Symbol
    single: bool = False


@dataclass(frozen=True)
class Selected:
    """Some entries of a vector. They can only be assigned to the same entries of another."""

    vector: Symbol
    mask: Node


def operation(name: str, *operands: Any) -> Symbol:
    """Apply one of the graph's operations, on symbols and on known numbers and vectors."""
    length = next(operand.length for operand in operands if isinstance(operand, Symbol))
    return Symbol(graph.apply(name, *(node_of(operand, length) for operand in operands)), length)


def node_of(value: Any, length: int) -> Node:
    if isinstance(value, Symbol):
        return value.node
    if isinstance(value, Selected):
        raise TypeError("a part of a vector can only be assigned. Use np.where to compute with it")
    known = np.asarray(value, np.float64)
    if known.shape == ():
        return graph.constant(float(known))
    if known.shape != (length,):
        raise TypeError(f"an array must have one number per feature, not the shape {known.shape}")
    if (known == known[0]).all():
        return graph.as_vector(graph.constant(known[0]))
    return graph.constant_vector(known.tobytes())


def _function(name: str) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        raise TypeError(f"NumPy's {name} is not supported")
    return FUNCTIONS[name]
