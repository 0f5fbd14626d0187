"""Dataclasses of arrays as the named arrays of an `.npz` file, and back.

A field is stored under its name, and the fields within it under `name.field`. A mapping has its
keys there. A list of dataclasses is stored by column, so its items must have equal shapes. A field
that is None is left out.
"""

import typing
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, cast

import numpy as np

from hftd.types import Arrays

Value = TypeVar("Value")


def to_arrays(value: Any) -> Arrays:
    """Return the named arrays of a dataclass."""
    return _flattened(value, type(value), "")


def from_arrays(kind: type[Value], arrays: Arrays) -> Value:
    """Return the dataclass of this kind whose named arrays these are."""
    return cast(Value, _restored(kind, arrays, ""))


def _flattened(value: Any, kind: Any, name: str) -> Arrays:
    kind, item = _parts_of(kind)
    if value is None:
        return {}
    if is_dataclass(kind):
        inner = [(key, getattr(value, key), hint) for key, hint in _hints(kind).items()]
    elif kind is dict:
        inner = [(key, entry, item) for key, entry in value.items()]
    elif kind is list and is_dataclass(item):
        inner = [(key, [getattr(row, key) for row in value], list) for key in _hints(item)]
    else:
        return {name: np.asarray(value)}
    pieces = (_flattened(entry, hint, _within(name, key)) for key, entry, hint in inner)
    return {key: array for piece in pieces for key, array in piece.items()}


def _restored(kind: Any, arrays: Arrays, name: str) -> Any:
    may_be_none = NoneType in typing.get_args(kind)
    kind, item = _parts_of(kind)
    if is_dataclass(kind):
        hints = _hints(kind).items()
        values = {key: _restored(hint, arrays, _within(name, key)) for key, hint in hints}
        return cast(Any, kind)(**values)
    if kind is dict:
        inner = (key.removeprefix(f"{name}.") for key in arrays if key.startswith(f"{name}."))
        keys = dict.fromkeys(key.partition(".")[0] for key in inner)
        return {key: _restored(item, arrays, _within(name, key)) for key in keys}
    if kind is list and is_dataclass(item):
        columns = [arrays[_within(name, key)] for key in _hints(item)]
        return [cast(Any, item)(*map(_plain, row)) for row in zip(*columns, strict=True)]
    if may_be_none and name not in arrays:
        return None
    if kind is list:
        return [_plain(row) for row in arrays[name]]
    return arrays[name] if kind is np.ndarray else arrays[name].item()


def _parts_of(kind: Any) -> tuple[Any, Any]:
    """Return a type without its `| None` and its arguments, and the last of those arguments."""
    if typing.get_origin(kind) in (UnionType, typing.Union):
        (kind,) = (choice for choice in typing.get_args(kind) if choice is not NoneType)
    return typing.get_origin(kind) or kind, (None, *typing.get_args(kind))[-1]


def _hints(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _within(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def _plain(row: Any) -> Any:
    return row.item() if row.ndim == 0 else row
