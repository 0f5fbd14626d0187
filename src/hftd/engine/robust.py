"""The rule of `Aggregation`, on rows whose first cell is a weight and the rest times it."""

from hftd.engine.jit import inlined, kernel
from hftd.engine.layout import Array
from hftd.engine.sorting import sort_order

# So that 0.3 of ten groups is three, in spite of rounding.
_NUDGE = 1e-9


@inlined
def combine_robustly(rule: tuple[int, float], sums: Array, messages: int, scratch: Array) -> None:
    """The messages follow the first row, which gets their aggregate times their total weight.

    The `rule` is the agents per group, and the trimmed share.
    """
    agents_per_group, trimmed_share = rule
    groups = _add_up_groups(sums, messages, agents_per_group)
    sums[0, 0] = 0.0
    for group in range(groups):
        sums[0, 0] += sums[1 + group, 0]
    trimmed = min(int(trimmed_share * groups + _NUDGE), (groups - 1) // 2)
    lowest = sums[0, 0] * trimmed / max(1, groups)
    highest = sums[0, 0] - lowest
    for cell in range(1, sums.shape[1] if groups else 0):
        for group in range(groups):
            scratch[group] = sums[1 + group, cell] / sums[1 + group, 0]
        sort_order(scratch, groups, groups)
        kept = 0.0
        weight_below = 0.0
        for rank in range(groups):
            group = int(scratch[groups + rank])
            weight_so_far = weight_below + sums[1 + group, 0]
            kept_weight = min(weight_so_far, highest) - max(weight_below, lowest)
            # Not even a rounding error's worth of a wild value may get through.
            if kept_weight > _NUDGE * sums[1 + group, 0]:
                kept += kept_weight * scratch[group]
            weight_below = weight_so_far
        sums[0, cell] = kept / (highest - lowest) * sums[0, 0]


@kernel
def compiled_robust_total(rule: tuple[int, float], sums: Array, count: int, scratch: Array) -> None:
    """Compute the robust total for a server outside the engine."""
    combine_robustly(rule, sums, count, scratch)


@inlined
def _add_up_groups(sums: Array, messages: int, agents_per_group: int) -> int:
    """Deal the counted messages out to the rows after the first. Returns how many groups."""
    counted = 0
    for row in range(1, messages + 1):
        counted += sums[row, 0] != 0
    groups = min(counted, max(1, counted // agents_per_group))
    dealt = 0
    for row in range(1, messages + 1):
        if sums[row, 0] != 0:
            target = 1 + dealt % groups
            for cell in range(sums.shape[1]):
                sums[target, cell] = sums[row, cell] + (
                    sums[target, cell] if dealt >= groups else 0
                )
            dealt += 1
    return groups
