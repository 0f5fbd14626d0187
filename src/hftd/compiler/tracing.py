"""What a function does to rows of named numbers and vectors, as a graph."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hftd.compiler import branches, graph
from hftd.compiler import vocabulary as vocabulary  # Importing it teaches symbols NumPy.
from hftd.compiler.graph import Node
from hftd.compiler.symbols import Symbol, node_of, operation

# The new value of each input that changes. An input's `detail` is its row and its name.
Changes = dict[Node, Node]

# The vector of uniform draws that belongs to a seed, which is a whole number below 2⁵³.
uniform_draws = partial(operation, "random")


def traced(
    function: Callable[[dict[str, dict[str, Any]]], None],
    fields: Mapping[str, Mapping[str, bool]],
    length: int,
) -> Changes:
    """`fields` tells, by row and name, whether a field is a vector."""
    inputs = {
        row: {name: graph.given((row, name), is_vector) for name, is_vector in names.items()}
        for row, names in fields.items()
    }

    def trace() -> Changes:
        rows = {
            row: {name: Symbol(node, length) for name, node in cells.items()}
            for row, cells in inputs.items()
        }
        function(rows)
        return {
            node: node_of(rows[row][name], length)
            for row, cells in inputs.items()
            for name, node in cells.items()
        }

    return {old: new for old, new in branches.every_way(trace).items() if new is not old}
