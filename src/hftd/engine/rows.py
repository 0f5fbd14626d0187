"""Where the named numbers and vectors of a row lie among its doubles."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from hftd.compiler.emitter import padded
from hftd.engine.layout import Array
from hftd.methods.records import Value


@dataclass(frozen=True)
class RowLayout:
    """The numbers come first. Each vector has `length` entries, and begins a cache line."""

    numbers: tuple[str, ...]
    vectors: tuple[str, ...]
    length: int

    @classmethod
    def of(cls, fields: Mapping[str, bool], length: int) -> "RowLayout":
        """`fields` tells whether each is a vector."""
        numbers = tuple(name for name, is_vector in fields.items() if not is_vector)
        return cls(numbers, tuple(name for name in fields if name not in numbers), length)

    @cached_property
    def offsets(self) -> dict[str, int]:
        first = padded(len(self.numbers))
        width = padded(self.length)
        numbers = {name: index for index, name in enumerate(self.numbers)}
        return numbers | {name: first + index * width for index, name in enumerate(self.vectors)}

    @property
    def stride(self) -> int:
        if not self.vectors:
            return len(self.numbers)
        return padded(len(self.numbers)) + len(self.vectors) * padded(self.length)

    def views(self, rows: Array) -> dict[str, Array]:
        """Each field of an array whose last axis is a row."""
        return {
            name: rows[..., at : at + self.length] if name in self.vectors else rows[..., at]
            for name, at in self.offsets.items()
        }

    def fill(self, rows: Array, values: Mapping[str, Value]) -> None:
        """Set those fields that `values` has."""
        for name, view in self.views(rows).items():
            if name in values:
                view[...] = values[name]
