"""Who does the rollouts: this process, or a cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol


class Workers(Protocol):
    """They may run a function at any time before its result is asked for, and more than once."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns a handle on the task."""

    def result(self, task: Any) -> Any: ...


class ThisProcess:
    """Does nothing before it has to."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return partial(function, *arguments)

    def result(self, task: Any) -> Any:
        return task()
