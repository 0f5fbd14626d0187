"""Tells whoever shows progress that machine code is being made, which takes some seconds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[bool], None]] = []


@contextmanager
def heard_by(listener: Callable[[bool], None]) -> Iterator[None]:
    """Call it with True when compiling begins, and with False when that ends."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def announce(is_compiling: bool) -> None:
    for listener in _listeners:
        listener(is_compiling)
