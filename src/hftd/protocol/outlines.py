"""Parts split for masking: an outline, which travels openly, and the numbers, which do not.

An outline is a part's message with a word in place of each number or array, such as "short 5x5".
So it shows names and shapes alone. Zeros take up room like any number, and sparse arrays are
made whole, since where a site has zeros is its own affair.
"""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from hftd import limits
from hftd.protocol import fixed_point
from hftd.protocol.fields import write_exact
from hftd.protocol.fixed_point import FULL, SHORT, Integers
from hftd.protocol.messages import MalformedError, Message
from hftd.protocol.parts import ByName, Ragged, Scattered, Tally
from hftd.types import Floats

# An array of more numbers gets the short width.
MOST_NUMBERS_IN_FULL = 128
# Of more possible positions, a tally shows the ones that it has.
MOST_TALLIED_POSITIONS = 1_000_000
_ARRAY = re.compile(r"(full|short|ragged) (\d{1,10}(?:x\d{1,10}){0,3})")


@dataclass(frozen=True)
class Extent:
    """What sites fill their parts up to, so that their numbers line up at the first attempt.

    Attributes:
        columns: Of a `Ragged` table.
        names: Of a `ByName`, if its own are among these.
    """

    columns: int = 0
    names: list[str] = field(default_factory=list)


class Split:
    """One site's parts. `positions` is how many a `Tally` may have.

    Attributes:
        outlines: One for each part.
        layout: A digest of where each number belongs. Only numbers of one layout can be added.
    """

    def __init__(self, parts: Sequence[Any], extent: Extent, positions: int) -> None:
        self._extent = extent
        self._positions = positions
        # The total of this first number is the number of sites, if the masks have cancelled.
        self._full: list[Fraction | float] = [1]
        self._short: list[Floats] = [np.zeros(0)]
        self._places = hashlib.sha256()
        self.outlines = [self._outline(part) for part in parts]
        self.layout = self._places.hexdigest()

    @property
    def count(self) -> int:
        return len(self._full) + sum(map(len, self._short))

    def integers(self) -> list[Integers]:
        """The numbers in either width. Raises `OverflowError` if one does not fit."""
        return [
            fixed_point.from_fractions(self._full, FULL),
            fixed_point.from_floats(np.concatenate(self._short), SHORT),
        ]

    def _outline(self, value: Any) -> Message:
        if value is None:
            return self._placed(None)
        if isinstance(value, frozenset):
            return sorted(value)
        if isinstance(value, dict):
            outlines = {self._placed(key): self._outline(value[key]) for key in sorted(value)}
            self._placed("end")
            return {key: outlines[key] for key in value}
        if isinstance(value, Fraction):
            self._full.append(value)
            return self._placed("exact")
        if np.isscalar(value):
            self._full.append(value.item() if isinstance(value, np.generic) else value)  # type: ignore[arg-type]
            return self._placed("number")
        if isinstance(value, ByName):
            is_agreed = set(self._extent.names).issuperset(value.names)
            names = self._extent.names if is_agreed else list(value.names)
            return {"names": self._placed(names), "sums": self._array(value.aligned(names))}
        if isinstance(value, Tally):
            return self._tally(value)
        if isinstance(value, Ragged):
            return {"table": self._array(value.padded(self._extent.columns), "ragged")}
        if isinstance(value, Scattered):
            return self._array(value.to_array())
        if is_dataclass(value):
            return self._outline(
                {field.name: getattr(value, field.name) for field in fields(value)}
            )
        return self._array(value.toarray() if sparse.issparse(value) else value)

    def _tally(self, tally: Tally) -> Message:
        if self._positions <= MOST_TALLIED_POSITIONS:
            counts = np.bincount(tally.positions, tally.counts, self._positions)
            return self._array(counts.astype(float))
        self._places.update(tally.positions.astype(np.int64).tobytes())
        return {"positions": tally.positions, "counts": self._array(tally.counts)}

    def _array(self, array: Floats, kind: str | None = None) -> str:
        kind = kind or ("full" if array.size <= MOST_NUMBERS_IN_FULL else "short")
        if kind == "short":
            self._short.append(array.ravel())
        else:
            self._full += array.ravel().tolist()
        return str(self._placed(f"{kind} {'x'.join(map(str, array.shape))}"))

    def _placed(self, label: Any) -> Any:
        self._places.update(ascii(label).encode())
        return label


class Filler:
    """Turns outlines back into messages, with the `totals` of all sites or else with zeros.

    Attributes:
        sites: How many sites are in the totals. It is a random number if masks are left in them.
    """

    def __init__(self, totals: Sequence[Integers] | None = None) -> None:
        self._is_blank = totals is None
        self._full = fixed_point.to_fractions(totals[0]) if totals else []
        self._short = fixed_point.to_floats(totals[1]) if totals else np.zeros(0)
        self._full_used = 0
        self._short_used = 0
        (self.sites,) = self._take_full(1)

    def filled(self, outline: Message) -> Message:
        """Fill each outline in turn with its numbers. Raises `MalformedError`."""
        if isinstance(outline, dict):
            filled = {key: self.filled(outline[key]) for key in sorted(outline)}
            return {key: filled[key] for key in outline}
        if not isinstance(outline, str):
            return outline
        if outline == "exact":
            return write_exact(self._take_full(1)[0])
        if outline == "number":
            (number,) = self._take_full(1)
            return int(number) if number.denominator == 1 else _as_float(number)
        if not (declared := _ARRAY.fullmatch(outline)):
            raise MalformedError("its outline cannot be read")
        return self._array(declared[1], [int(length) for length in declared[2].split("x")])

    def _array(self, kind: str, shape: list[int]) -> Floats:
        size = math.prod(shape)
        if self._is_blank and size <= limits.MASKED_NUMBERS:
            return np.zeros(shape)
        if kind == "short":
            numbers = self._short[self._short_used : self._short_used + size]
            self._short_used += size
            _require_numbers(len(numbers), size)
            return numbers.reshape(shape)
        array = np.array([_as_float(array) for array in self._take_full(size)]).reshape(shape)
        return Ragged.unpadded(array) if kind == "ragged" and array.ndim == 2 else array

    def _take_full(self, count: int) -> list[Fraction]:
        if self._is_blank and count == 1:
            return [Fraction(0)]
        numbers = self._full[self._full_used : self._full_used + count]
        self._full_used += count
        _require_numbers(len(numbers), count)
        return numbers


def merged(outlines: Sequence[Message]) -> Message:
    """Merge outlines of one layout, which differ in their sets of names alone."""
    first = outlines[0]
    try:
        if isinstance(first, dict):
            return {key: merged([outline[key] for outline in outlines]) for key in first}
        if isinstance(first, list):
            return list(dict.fromkeys(name for outline in outlines for name in outline))
    except (KeyError, TypeError) as error:
        raise MalformedError("the sites' outlines differ") from error
    return first


def _require_numbers(found: int, wanted: int) -> None:
    if found < wanted:
        raise MalformedError("it has fewer numbers than its outline")


def _as_float(number: Fraction) -> float:
    try:
        return float(number)
    except OverflowError:
        raise MalformedError("a total is too large") from None
