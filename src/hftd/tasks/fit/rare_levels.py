"""Levels that occur too seldom for their own rows to show how much they vary."""

import numpy as np

from hftd.design.design import Design
from hftd.inference.comparisons import FEW_EPISODES
from hftd.inference.pooling import Pooled
from hftd.types import Bools


def rare_levels(pooled: Pooled) -> list[int]:
    """Return their features. A ridge is there for them, and in a tiny log all levels are rare."""
    options = pooled.options
    design = pooled.design
    if design.has_ridge or pooled.moments.everyone.episodes < 2 * FEW_EPISODES:
        return []
    counts = pooled.moments.td.row_features
    if options.has_periods or options.weights == "sites":
        # Cut periods and weighted rows would not give counts. First rows do, or shares of all rows.
        first_rows = pooled.moments.everyone.start_features.to_array()
        counts = np.maximum(first_rows, pooled.moments.td.mean_row * pooled.description.episodes)
    return [
        feature
        for term, features in design.features_by_term()
        if term.factors == 1 and term.groups and term.groups[0].is_category
        for feature in features
        if 0 < round(counts[feature]) < FEW_EPISODES
    ]


def rests_on(design: Design, rare: list[int]) -> Bools:
    """Tell for each coefficient whether it is that of a rare level, or is measured from one."""
    rests = np.bincount(rare, minlength=design.static_size) > 0
    kept = design.kept
    for _, features in design.features_by_term():
        if (rests[features] & ~kept[features]).any():
            rests[features] = True
            rests[0] |= design.has_intercept
    return rests
