"""A site's own A, as products and local steps. All sums here are plain: each row counts once."""

import math
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.engine import sweeps
from hftd.fitting.subsets import Subset, rank_of
from hftd.fitting.wide.rows import SparseRows
from hftd.fitting.wide.workload import Workload
from hftd.td.traces import discounted_sums
from hftd.td.wide_solver import Request, Response
from hftd.types import Floats, Ints

# A site's step sizes on a feature add up to about this in a round, however often it meets it.
TOTAL_STEP = 4.0
STEPS_BETWEEN_LOOKS_AT_THE_CLOCK = 20_000


@dataclass(frozen=True)
class Totals:
    """For each of the site's features: Σ φ, Σ φ², and Σ φr, which is b."""

    features: Floats
    squares: Floats
    b: Floats


class LocalSystem:
    """Of the rows of a subset of the episodes. Vectors are among the site's own features."""

    def __init__(self, rows: SparseRows, subset: Subset, trace: float) -> None:
        belongs = rows.ranks <= rank_of(subset)
        counted = (belongs & rows.is_transition).astype(float)
        self.rows = rows
        self.trace = trace
        self.size = len(rows.features)
        self.transitions = int(counted.sum())
        self.episodes = int((belongs & rows.ends).sum())
        self._log = sweeps.Rows(rows.columns, rows.values, counted, counted * rows.discounts)

    def totals(self, rewards: Floats) -> Totals:
        """`rewards` has one for each row."""
        if self.trace:
            rewards = discounted_sums(self._log.counted * rewards, self.trace * self._log.links)
        totals = np.zeros((self.size, 3))
        sweeps.add_totals(self._log, np.array(rewards), totals)
        return Totals(*np.array(totals.T))

    @cached_property
    def squares(self) -> Floats:
        return self.totals(self._log.counted).squares

    def block_sums(self, block: Ints) -> tuple[Floats, Floats]:
        """A and C among these features."""
        return sweeps.block_sums(self._log, self.size, self.trace, block, self.squares)

    def weighted_sums(self, weights: Floats) -> Floats:
        """Σ φ times each of up to eight weights of a row."""
        return sweeps.weighted_sums(self._log, self.size, weights)

    def respond(self, request: Request, workload: Workload) -> Response:
        count = request.directions.shape[1]
        models = np.hstack([request.directions, request.measured])
        products, squares = sweeps.multiply(
            self._log, self.size, self.trace, request.transposed, models
        )
        lanes = request.pulls.shape[1]
        changes = np.zeros((self.size, lanes))
        for lane in range(lanes):
            anchor = (request.pulls[:, lane], request.decays[:, lane])
            change = self._local_change(*anchor, request.transposed, workload, lanes)
            changes[:, lane] = self.squares * change
        return Response(products[:, :count], squares[count:], changes)

    def _local_change(
        self, pull: Floats, decay: Floats, transposed: bool, workload: Workload, lanes: int
    ) -> Floats:
        """Δ after TD steps from 0, which are anchored at the pooled residual.

        This is HFTD's normalisation, feature by feature: the more steps a site takes on a feature,
        the smaller they are.
        """
        rows, slots = self.rows.columns.shape
        steps = workload.steps_at(rows)
        passes = workload.likely_passes(rows)
        state = np.zeros((self.size, 4))
        own_share = passes * self.squares * (1 + decay) / TOTAL_STEP
        # A rare feature's step is bounded by the row's other features, and by its own ridge.
        state[:, sweeps.STEP_SIZE] = 1 / (own_share + slots + decay)
        state[:, sweeps.PULL] = pull
        state[:, sweeps.DECAY] = decay

        deadline = time.monotonic() + (workload.seconds or math.inf) / lanes
        # A site that takes less than a pass goes on where it would have stopped.
        position = workload.round_number * steps if steps < rows else 0
        end = position + (steps if self.transitions else 0)
        while position < end:
            first = position % rows
            count = min(rows - first, end - position, STEPS_BETWEEN_LOOKS_AT_THE_CLOCK)
            sweeps.take_anchored_steps(self._log, transposed, state, first, first + count)
            position += count
            if time.monotonic() > deadline:
                break
        change = state[:, sweeps.CHANGE]
        # Steps can diverge on one site's censored rows alone. The other directions then serve.
        return change if np.abs(change).max(initial=0) < 1e100 else np.zeros(self.size)


def compile_sweeps() -> None:
    """So that no later exchange has to wait for the compiler."""
    one = np.ones((1, 1))
    first = np.zeros(1, np.int64)
    yes = np.ones(1, bool)
    rows = SparseRows(first, np.zeros((1, 1), np.int32), one, yes, np.zeros(1), yes, first)
    system = LocalSystem(rows, "all", trace=0.0)
    system.block_sums(first)
    system.weighted_sums(one)
    system.respond(Request(False, one, one, one, one), Workload(passes=1))
