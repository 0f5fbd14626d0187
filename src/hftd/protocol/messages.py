"""Messages: queries and parts as trees of JSON values and arrays. Nothing is ever pickled."""

import json
from functools import cache
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from hftd.protocol.fields import Lengths
from hftd.types import Arrays

Message = Any

_STRICTNESS = ConfigDict(extra="forbid", allow_inf_nan=False)
_ARRAY = "\0array"


class MalformedError(ValueError):
    """A message is not what its type declares. The text completes "… since"."""


def to_message(value: Any, kind: Any = None) -> Message:
    """`kind` is the value's declared type, where its class does not say all."""
    kind = kind or type(value)
    return _adapter(kind).dump_python((value,))[0]


def from_message(message: Message, kind: Any, lengths: Lengths) -> Any:
    """The checked value. `lengths` gives those of the named axes."""
    try:
        return _adapter(kind).validate_python((message,), context=lengths)[0]
    except ValidationError as error:
        problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"][1:]))[:80] or "the sum"
    if problem["type"] == "value_error":
        raise MalformedError(f"'{field}' {problem['ctx']['error']}")
    if problem["type"] == "finite_number":
        raise MalformedError(f"'{field}' holds NaN or infinity")
    raise MalformedError(f"'{field}' is missing, unknown or impossible")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Pydantic takes a configuration for a tuple, but not for a bare dataclass.
    return TypeAdapter(tuple[kind], config=_STRICTNESS)


def message_size(message: Message) -> int:
    """The bytes of its content: 8 for a number, and UTF-8 for text. Keys do not count."""
    if isinstance(message, np.ndarray):
        return message.nbytes
    if isinstance(message, dict):
        return sum(map(message_size, message.values()))
    if isinstance(message, list):
        return sum(map(message_size, message))
    if isinstance(message, str):
        return len(message.encode())
    return 0 if message is None else 8


def text_and_arrays(message: Message) -> tuple[str, Arrays]:
    """JSON text in which each array is replaced by its key among the arrays."""
    arrays: Arrays = {}

    def set_aside(array: Any) -> dict[str, str]:
        key = str(len(arrays))
        arrays[key] = np.asarray(array)
        return {_ARRAY: key}

    return json.dumps(message, default=set_aside), arrays


def rejoined(text: str, arrays: Arrays) -> Message:
    """Undoes `text_and_arrays`."""

    def put_back(table: dict[str, Any]) -> Any:
        return arrays[table[_ARRAY]] if _ARRAY in table else table

    try:
        return json.loads(text, object_hook=put_back)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise MalformedError("it cannot be read") from error
