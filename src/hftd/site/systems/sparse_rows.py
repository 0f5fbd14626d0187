"""A site's rows as a wide fit needs them: among the site's own features, and without its file."""

from dataclasses import dataclass

import numpy as np

from hftd.td.features import Features
from hftd.td.transitions import Transitions
from hftd.types import Bools, Floats, Ints


@dataclass(frozen=True)
class SparseRows:
    """A log in the order of time.

    Attributes:
        features: Those of the design that occur here, in increasing order.
        columns: Each row's non-zeros, as positions in `features`.
        values: The values of the first so many of those. The others are 1.
        is_transition: False for the last row of a censored episode.
        discounts: From each row to the next; 0 at an episode's end.
        ends: Whether each row is its episode's last.
        ranks: Of the smallest `Subset` that holds each row.
    """

    features: Ints
    columns: Ints
    values: Floats
    is_transition: Bools
    discounts: Floats
    ends: Bools
    ranks: Ints

    @classmethod
    def of(
        cls, features: Features, transitions: Transitions, lasts: Ints, ranks: Ints
    ) -> "SparseRows":
        """`lasts` are the episodes' last rows."""
        assert features.columns is not None
        occurs = np.zeros(features.size, bool)
        occurs[features.columns] = True
        own_number = np.cumsum(occurs, dtype=np.int32) - 1
        always_one = (features.values == 1).all(axis=0)
        slots = np.argsort(always_one, kind="stable")
        rows = features.states
        return cls(
            features=np.flatnonzero(occurs),
            columns=own_number.take(features.columns.take(slots, axis=1)),
            values=features.values.take(np.flatnonzero(~always_one), axis=1),
            is_transition=np.bincount(transitions.state, minlength=rows) > 0,
            discounts=np.bincount(transitions.state, transitions.discount, rows).astype(float),
            ends=np.bincount(lasts, minlength=rows) > 0,
            ranks=ranks,
        )

    def among(self, features: Ints) -> tuple[Ints, Ints]:
        """Of the design's features that are both these and ours: where they are in either list."""
        _, theirs, ours = np.intersect1d(features, self.features, True, return_indices=True)
        return theirs, ours
