"""Changes rewritten so that they cost only the non-zeros of their sparse inputs.

That needs each changed vector to be itself, plus numbers times sparse inputs, plus a drift that is
the same in every call. The drift is not added but counted, and added by `settlement` at the end.
"""

from collections.abc import Collection
from dataclasses import dataclass

from hftd.compiler import graph
from hftd.compiler.graph import Node
from hftd.compiler.linear import coefficients, combination
from hftd.compiler.tracing import Changes

_TOUCH_EVERY_ENTRY = ("sum", "max", "rank", "random")


@dataclass(frozen=True)
class SparseChanges:
    """`additions` gives, by vector and sparse input, the number that the input is added times."""

    numbers: Changes
    additions: dict[tuple[Node, Node], Node]
    settlement: Changes


def sparse_changes(
    changes: Changes, sparse: Collection[Node], varying: Collection[Node], calls: Node
) -> SparseChanges | None:
    """None if the changes are not of that form.

    `varying` are the inputs that differ from call to call. `calls` is a number to count them in.
    """
    numbers = {old: new for old, new in changes.items() if not old.is_vector}
    additions: dict[tuple[Node, Node], Node] = {}
    settlement = {}
    for vector in [old for old in changes if old.is_vector]:
        terms = coefficients(changes[vector])
        if terms.pop(vector, vector).value != 1:
            return None
        additions |= {(vector, own): terms.pop(own) for own in sparse if own in terms}
        if terms:
            drift = combination(terms)
            if not {*varying, *changes}.isdisjoint(graph.walk([drift])):
                return None
            settlement[vector] = graph.apply("add", vector, graph.apply("multiply", calls, drift))
    if settlement:
        numbers[calls] = graph.apply("add", calls, graph.constant(1))

    def rewritten(number: Node) -> Node:
        return graph.substituted(_with_gathers(number, sparse), settlement)

    numbers = {old: rewritten(new) for old, new in numbers.items()}
    additions = {key: rewritten(number) for key, number in additions.items()}
    left = graph.walk([*numbers.values(), *additions.values()])
    if any(node in sparse or node.operation in _TOUCH_EVERY_ENTRY for node in left):
        return None
    return SparseChanges(numbers, additions, settlement)


def _with_gathers(root: Node, sparse: Collection[Node]) -> Node:
    def gathered(node: Node) -> Node:
        if node.operation != "sum" or node.operands[0].operation != "multiply":
            return node
        factors = node.operands[0].operands
        for one, other in (factors, factors[::-1]):
            terms = coefficients(one) if one.is_vector and other.is_vector else {}
            if terms and all(term in sparse for term in terms):
                gathers = (graph.apply("gather", other, detail=term) for term in terms)
                return combination(dict(zip(gathers, terms.values(), strict=True)))
        return node

    return graph.rebuilt(root, gathered)
