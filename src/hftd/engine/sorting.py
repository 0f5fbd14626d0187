"""A stable sort that allocates nothing, for robust aggregation and for a method's own ranks."""

from typing import Any

from hftd.engine.jit import inlined


@inlined
def sort_order(cells: Any, count: int, order_at: int) -> None:
    """From `order_at` on, write the indices of the first `count` cells, least cell first.

    This is Shell's sort with Knuth's gaps.
    """
    for index in range(count):
        cells[order_at + index] = index
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for start in range(gap, count):
            moving = cells[order_at + start]
            value = cells[int(moving)]
            place = start
            while place >= gap:
                earlier = cells[order_at + place - gap]
                if (cells[int(earlier)], earlier) < (value, moving):
                    break
                cells[order_at + place] = earlier
                place -= gap
            cells[order_at + place] = moving
        gap //= 3


def rank_entries(cells: Any, count: int) -> None:
    """From cell 2·`count` on, write the rank of each of the first `count` cells."""
    sort_order(cells, count, count)
    for rank in range(count):
        cells[2 * count + int(cells[count + rank])] = rank
