"""A site's own A, as products and local steps. A row counts once, or as its weight says."""

import math
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.engine import anchored_steps, products, sparse_sums
from hftd.engine.intrinsics import WIDTH
from hftd.engine.sparse_sums import SparseLog
from hftd.site.problem import Subset, rank_of
from hftd.site.systems.effort import Workload
from hftd.td.features import Features
from hftd.td.joint_slots import JointSlots, renumbered
from hftd.td.traces import discounted_sums
from hftd.td.transitions import Transitions
from hftd.td.wide_solver import MEASURED, Operands, Products
from hftd.types import Bools, Floats, Ints

# A site's step sizes on a feature add up to about this in a round, however often it meets it.
TOTAL_STEP = 4.0
STEPS_BETWEEN_LOOKS_AT_THE_CLOCK = 20_000
DIVERGED = 1e100


@dataclass(frozen=True)
class SparseRows:
    """A log in the order of time.

    Attributes:
        features: Those of the design that occur here, in increasing order.
        columns: Each row's non-zeros, as positions in `features`.
        values: The values of the first so many of those. The others are 1.
        joint: The same columns in short, for products.
        is_transition: False for the last row of a censored episode.
        discounts: From each row to the next; 0 at an episode's end.
        ends: Whether each row is its episode's last.
        ranks: Of the smallest `Subset` that holds each row.
    """

    features: Ints
    columns: Ints
    values: Floats
    joint: JointSlots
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
        always_one = (features.values == 1).all(axis=0)
        slots = np.argsort(always_one, kind="stable")
        rows = features.states
        occurring, columns = renumbered(features.columns.take(slots, axis=1), features.size)
        values = features.values.take(np.flatnonzero(~always_one), axis=1)
        return cls(
            features=occurring,
            columns=columns,
            values=values,
            joint=JointSlots.of(columns, values.shape[1], len(occurring)),
            is_transition=np.bincount(transitions.state, minlength=rows) > 0,
            discounts=np.bincount(transitions.state, transitions.discount, rows).astype(float),
            ends=np.bincount(lasts, minlength=rows) > 0,
            ranks=ranks,
        )

    def among(self, features: Ints) -> tuple[Ints, Ints]:
        """Return where the features that are both these and ours stand in either list."""
        _, theirs, ours = np.intersect1d(features, self.features, True, return_indices=True)
        return theirs, ours


@dataclass(frozen=True)
class Totals:
    """Sums for each of the site's features: Σ φ, Σ φ², and Σ φr, which is b."""

    features: Floats
    squares: Floats
    b: Floats


class SparseOperator:
    """The A of a subset of the episodes. Vectors have an entry for each of the site's features."""

    def __init__(
        self, rows: SparseRows, subset: Subset, trace: float, weights: Floats | float = 1.0
    ) -> None:
        belongs = rows.ranks <= rank_of(subset)
        is_counted = belongs & rows.is_transition
        counted = is_counted * weights
        self.rows = rows
        self.trace = trace
        self.size = len(rows.features)
        self.transitions = int(is_counted.sum())
        self.episodes = int((belongs & rows.ends).sum())
        self._log = SparseLog(rows.columns, rows.values, counted, counted * rows.discounts)

    def totals(self, rewards: Floats) -> Totals:
        """`rewards` has one for each row."""
        rewards = self._log.counted * rewards
        if self.trace:
            rewards = discounted_sums(rewards, self.trace * self._log.links)
        totals = np.zeros((self.size, 3))
        sparse_sums.add_totals(self._log, np.array(rewards), totals)
        return Totals(*np.array(totals.T))

    @cached_property
    def squares(self) -> Floats:
        return self.totals(self._log.counted).squares

    def block_sums(self, block: Ints) -> tuple[Floats, Floats]:
        """A and C among these features."""
        return sparse_sums.block_sums(self._log, self.size, self.trace, block, self.squares)

    def weighted_sums(self, weights: Floats) -> Floats:
        """Σ φ times each of the eight weights of a row."""
        return products.weighted_sums(self._log, self.rows.joint, weights)[: self.size]

    def respond(
        self, request: Operands, workload: Workload, own_rows: Ints, weight: float = 1.0
    ) -> Products:
        """Return the response, times `weight`.

        Our features are the `own_rows` of the request's arrays.
        """
        multiplier = products.Multiplier(
            self._log, self.rows.joint, own_rows, self.trace, request.transposed, weight
        )
        directions = request.models.shape[1] - MEASURED
        multiplied, squares = multiplier.times(request.models, directions)
        lanes = request.pulls.shape[1]
        changes = np.zeros((self.size, lanes))
        began = time.monotonic()
        for first in range(0, lanes, WIDTH):
            some = slice(first, first + WIDTH)
            anchors = (request.pulls[own_rows, some], request.decays[own_rows, some])
            deadline = began + (workload.seconds or math.inf) * min(1, some.stop / lanes)
            local_changes = self._local_changes(*anchors, request.transposed, workload, deadline)
            changes[:, some] = weight * self.squares[:, None] * local_changes
        return Products(multiplied, squares[directions:], changes)

    def _local_changes(
        self, pulls: Floats, decays: Floats, transposed: bool, workload: Workload, deadline: float
    ) -> Floats:
        """Δ after TD steps from 0, which are anchored at the pooled residual.

        This is HFTD's normalisation, feature by feature: the more steps a site takes on a feature,
        the smaller they are.
        """
        rows, slots = self.rows.columns.shape
        steps_on_feature = workload.likely_passes(rows) * self.squares[:, None] * (1 + decays)
        # A rare feature's step is bounded by the row's other features, and by its own ridge.
        step_sizes = 1 / (steps_on_feature / TOTAL_STEP + slots + decays)
        lanes = anchored_steps.new_lanes(step_sizes, pulls, decays)

        steps = workload.steps_at(rows) if self.transitions else 0
        # A site that takes less than a pass goes on where it stopped.
        position = workload.round_number * steps if steps < rows else 0
        end = position + steps
        while position < end:
            first = position % rows
            count = min(rows - first, end - position, STEPS_BETWEEN_LOOKS_AT_THE_CLOCK)
            anchored_steps.take_steps(self._log, transposed, lanes, first, first + count)
            position += count
            if time.monotonic() > deadline:
                break
        changes = anchored_steps.changes_in(lanes, pulls.shape[1])
        # Steps can diverge on one site's censored rows alone. The other directions then serve.
        return changes if np.abs(changes).max(initial=0) < DIVERGED else np.zeros(changes.shape)


def compile_kernels() -> None:
    """Compile the kernels now, so that no later exchange has to wait for the compiler."""
    one = np.ones((1, 1))
    first = np.zeros(1, np.int64)
    yes = np.ones(1, bool)
    columns = np.zeros((1, 1), np.int32)
    rows = SparseRows(
        first, columns, one, JointSlots.of(columns, 1, 1), yes, np.zeros(1), yes, first
    )
    system = SparseOperator(rows, "all", trace=0.0)
    system.block_sums(first)
    system.weighted_sums(np.ones((1, WIDTH)))
    for lanes in (one, np.ones((1, 2))):
        request = Operands(False, np.ones((1, 1 + MEASURED)), lanes, lanes)
        system.respond(request, Workload(passes=1), first)
