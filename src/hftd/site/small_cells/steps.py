"""Sums by time step, merged until each step loses `min_cell` episodes or none.

Two steps' rewards differ by those of the episodes that left between them. So a site gives one sum
for each stretch of steps, spread evenly over it. It weighs each step as the mean return will, which
the counts by step tell beforehand. So the mean return stays what it was.
"""

from collections.abc import Mapping

import numpy as np

from hftd.site.derivatives import OBSERVED, TERMINATING, shares_reaching
from hftd.site.small_cells.rules import CellRule
from hftd.types import Floats, Ints

# A row of the counts by step. The two before it are those of the sums, which may be weighted.
PRESENT = 2
# The last row has those of them that have a reward to come, which may be only at the end.
# With late entry, two rows come before it: those of them that are yet to enter, and the others.


def stretches(present: Floats, rule: CellRule) -> Ints:
    """Return each step's stretch. `present` has a row of episodes by step for each set.

    The sets share their stretches, or the whole less the others would show one set's steps.
    """
    later = np.pad(present, [(0, 0), (0, 1)])[:, 1:]
    can_end = ~rule.is_few(later).any(axis=0)
    ends = np.zeros(present.shape[1], bool)
    at_first = present[:, 0]
    for step in np.flatnonzero(can_end):
        if not rule.is_few(at_first - later[:, step]).any():
            ends[step] = True
            at_first = later[:, step]
    return np.asarray(np.cumsum(ends) - ends)


def spread(
    rewards: Floats, totals: Floats, stretch: Ints, present: Floats, rule: CellRule
) -> Floats:
    """Return one set's rewards by step with only their weighted sum in each stretch to be seen."""
    observed = totals[OBSERVED]
    divisor = np.where(observed > 0, observed, 1.0)
    reaching = shares_reaching(np.clip(totals[TERMINATING] / divisor, 0, 1))
    weights = reaching / divisor
    # Weights of their own would tell the last few episodes' rewards from the others'.
    enough = max(1, int((present >= rule.min_cell).sum()))
    weights[enough:] = weights[enough - 1]
    exposure = np.bincount(stretch, weights * observed)
    means = np.bincount(stretch, weights * rewards) / np.where(exposure > 0, exposure, 1.0)
    return np.asarray(observed * means[stretch])


def merged_rewards(
    rewards: Mapping[str, Floats],
    totals: Mapping[str, Floats],
    present: Mapping[str, Floats],
    rule: CellRule,
) -> dict[str, Floats]:
    """Return each set's rewards as they may leave. `present` has the last rows of the counts."""
    if not rewards:
        return {}
    stretch = stretches(np.vstack([present[label] for label in rewards]), rule)
    return {
        label: spread(own, totals[label], stretch, present[label][-1], rule)
        for label, own in rewards.items()
    }
