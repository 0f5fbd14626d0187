"""A log's sparse rows as kernels read them, for fits that are too wide for matrices."""

from typing import NamedTuple

from hftd.engine.jit import with_inlined_methods
from hftd.engine.layout import Array


@with_inlined_methods
class SparseLog(NamedTuple):
    """Rows in the order of time.

    A pass goes from the last row to the first. For A's transpose, time is reversed.

    Attributes:
        columns: Each row's features.
        values: The values of its first so many. The others are 1.
        counted: The weight of the transition that each row begins, which is 1 in a plain fit, or 0.
        links: That weight times the discount from each row to the next.
    """

    columns: Array
    values: Array
    counted: Array
    links: Array

    def value_in(self, row: int, slot: int) -> float:
        return self.values[row, slot] if slot < self.values.shape[1] else 1.0

    def row_of_pass(self, index: int, transposed: bool) -> int:
        return index if transposed else len(self.links) - 1 - index

    def link_back(self, row: int, transposed: bool) -> float:
        """To the row that comes before this one in a pass."""
        earlier = row - 1 if transposed else row
        return self.links[earlier] if earlier >= 0 else 0.0
