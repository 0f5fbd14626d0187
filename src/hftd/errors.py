"""Errors whose message is meant for the user: it names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class HftdError(Exception):
    """Something the user can put right. The base of all of hftd's errors.

    Examples:
        >>> try:
        ...     hftd.run(overrides={"rounds": 5})
        ... except hftd.HftdError as error:
        ...     print(error)
        Unknown key 'rounds'. Did you mean 'training.rounds'?
    """


class InputError(HftdError, ValueError):
    """A setting, an array or a file cannot be used as given."""


class DivergenceError(HftdError):
    """Training left every sensible range, or has no stable solution."""


class StorageError(HftdError):
    """A folder cannot be written, or what it holds is damaged."""


class TooCostlyError(HftdError):
    """An exact quantity would take too much time or memory."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    choices = list(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listing(choices, 20)}." if choices else "There are none."


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names joined by commas, cut short when there are many."""
    items = list(names)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for a command whose optional dependencies are not installed."""
    return InputError(
        f"{purpose} needs the '{extra}' extra. Install it with `pip install 'hftd[{extra}]'`, "
        f"or in a checkout with `uv sync --extra {extra}`."
    )
