"""A vector as a sum of numbers times other vectors, which shows where it can be non-zero."""

from collections import defaultdict
from functools import partial, reduce

from hftd.compiler import graph
from hftd.compiler.graph import Node

# The constant of each product: of a vector that is no such sum, and of some numbers.
Products = dict[tuple[Node, ...], float]
# Multiplying out can double them at each operation. A longer sum counts as one vector.
MOST_PRODUCTS = 32


def coefficients(vector: Node) -> dict[Node, Node]:
    """The number that multiplies each vector of the sum. Terms that cancel are left out."""
    known: dict[Node, Products] = {}
    for node in graph.walk([vector]):
        if node.is_vector:
            products = _products(node, known)
            known[node] = products if 0 < len(products) <= MOST_PRODUCTS else {(node,): 1.0}
    found: dict[Node, Node] = {}
    for (term, *numbers), constant in known[vector].items():
        if constant:
            product = reduce(partial(graph.apply, "multiply"), numbers, graph.constant(constant))
            found[term] = graph.apply("add", found.get(term, graph.constant(0)), product)
    return found


def combination(terms: dict[Node, Node]) -> Node:
    """The reverse of `coefficients`."""
    products = (graph.apply("multiply", number, term) for term, number in terms.items())
    return reduce(partial(graph.apply, "add"), products, graph.constant(0))


def _products(vector: Node, known: dict[Node, Products]) -> Products:
    """Empty unless the vector is a sum of vectors, or a number times one."""
    numbers = [operand for operand in vector.operands if not operand.is_vector]
    if vector.operation in ("add", "subtract") and not numbers:
        left, right = vector.operands
        total: Products = defaultdict(float, known[left])
        for product, constant in known[right].items():
            total[product] += constant if vector.operation == "add" else -constant
        return total
    if vector.operation == "multiply" and numbers:
        (number,) = numbers
        (scaled,) = set(vector.operands) - {number}
        products = known[scaled].items()
        if number.value is not None:
            return {product: constant * number.value for product, constant in products}
        return {(*product, number): constant for product, constant in products}
    return {}
