"""`if` on a symbol: the function is traced once for each way, and `where` chooses the results."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import TypeVar

from hftd.compiler import graph
from hftd.compiler.graph import Node

MOST_WAYS = 128
Name = TypeVar("Name", bound=Hashable)

_decided: ContextVar[dict[Node, bool]] = ContextVar("decided")


class _Undecided(BaseException):
    """This is not an `Exception`, which the traced function might catch."""

    def __init__(self, condition: Node) -> None:
        self.condition = condition


def holds(condition: Node) -> bool:
    """Tell whether a condition is true on the way that is being traced."""
    if condition.value is not None:
        return bool(condition.value)
    decided = _decided.get()
    if condition not in decided:
        raise _Undecided(condition)
    return decided[condition]


def every_way(trace: Callable[[], dict[Name, Node]]) -> dict[Name, Node]:
    """The results of `trace`, whichever way its conditions fall."""
    ways = 1

    def follow(decided: dict[Node, bool]) -> dict[Name, Node]:
        nonlocal ways
        token = _decided.set(decided)
        try:
            return trace()
        except _Undecided as undecided:
            condition = undecided.condition
            ways += 1
            if ways > MOST_WAYS:
                error = TypeError("it has too many branches, or a loop that depends on the values")
                raise error.with_traceback(undecided.__traceback__) from None
        finally:
            _decided.reset(token)
        if_true, if_false = (follow(decided | {condition: truth}) for truth in (True, False))
        return {
            name: graph.apply("where", condition, node, if_false[name])
            for name, node in if_true.items()
        }

    return follow({})
