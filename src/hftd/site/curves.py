"""A site's part in the curves over time: who ends by which cause, and the standard errors.

A cause's incidence is the mean return of a reward of 1 for ending by it, which is Aalen and
Johansen's estimate. Survival is 1 less all incidences.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.logs.columns import NO_CAUSE
from hftd.logs.periods import SAME_TIME, end_times
from hftd.logs.site_log import SiteLog
from hftd.protocol.fields import NamedRows, Positions, Shape
from hftd.protocol.parts import ByName, Part
from hftd.site.derivatives import REWARDS
from hftd.site.episode_sets import pooled_sets
from hftd.site.mean_return import Endings, Returns, StepSums
from hftd.site.period_returns import observed_returns
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.site.step_sums import merging_of
from hftd.types import Floats, Ints

# The series of a curve. Those of the causes follow.
OF_RETURN = 0
OF_SURVIVAL = 1
FIRST_CAUSE = 2
NUMBERS_AT_ONCE = 2_000_000


def endings(rows: Rows, last_steps: Ints, members: Ints) -> Endings:
    """Count these episodes by their cause and their last step."""
    ended = members[rows.followed.ended_by[members] != NO_CAUSE]
    shape = (len(rows.options.causes or [0]), int(last_steps[ended].max(initial=-1)) + 1)
    table = np.zeros(shape)
    np.add.at(table, (rows.followed.ended_by[ended], last_steps[ended]), 1.0)
    return Endings(table)


@dataclass(frozen=True)
class PooledSteps:
    """One set's sums by step, over all sites."""

    by_step: StepSums
    endings: Endings

    @property
    def by_cause(self) -> list[StepSums]:
        """The sums whose mean returns are the incidences."""
        return list(map(self.by_step.of_counts, self.endings.padded(self.by_step.steps)))


@dataclass(frozen=True)
class CurveSums(Part):
    """The sums of the episodes' influences t on one set's curve, by series and point.

    Attributes:
        squares: Σ t² over the episodes; 0 if a column names the clusters.
        by_cluster: Each named cluster's episodes, and then its Σ t in a row.
        at_risk: At each point, the episodes that are under observation just before it.
    """

    squares: Annotated[Floats, Shape(None, None)]
    by_cluster: Annotated[ByName, NamedRows(None)]
    at_risk: Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Curves(SumOverRows[dict[str, CurveSums]]):
    """Asks for those sums, by set. Each point of the curves is at a time, and ends a step."""

    sets: dict[str, PooledSteps]
    times: Annotated[Floats, Shape(None)]
    steps: Positions

    def part(self, rows: Rows) -> dict[str, CurveSums]:
        returns = observed_returns(rows, by_step=True)
        last_steps = returns.last_steps()
        sets = pooled_sets(rows)
        steps_of_returns = self._steps_of_returns(rows, list(sets))
        spans = _spans(rows.followed)
        sums = {}
        for label, members in sets.items():
            if label in self.sets:
                of_set = _SetInfluences(rows, returns, last_steps, members, self.sets[label])
                at_risk = _at_risk(spans[:, members], self.times)
                sums[label] = CurveSums(
                    *of_set.sums(self.steps, steps_of_returns.get(label)), at_risk
                )
        return sums

    def _steps_of_returns(self, rows: Rows, labels: list[str]) -> dict[str, Ints]:
        """Where a study merges rewards by step, the growth of a variance would tell them apart."""
        merging = merging_of(rows, Statistic(MEAN_RETURN), by_step=True)
        if merging is None:
            return dict.fromkeys(labels, self.steps)
        if rows.log.clusters or not merging.present:
            return {}
        return dict.fromkeys(merging.present, merging.merged_up_to(self.steps, rows.rule))

    def fault_in(self, part: dict[str, CurveSums]) -> str | None:
        for label, sums in part.items():
            if label not in self.sets:
                return "it has the curve of another set"
            shape = (FIRST_CAUSE + len(self.sets[label].endings.table), len(self.steps))
            found = (sums.squares.shape, len(sums.at_risk), sums.by_cluster.sums.shape[1])
            if found != (shape, shape[1], 1 + shape[0] * shape[1]):
                return "its curve has other points"
        return None


@dataclass(frozen=True)
class _SetInfluences:
    """How this site's `members` of one set move its curve."""

    rows: Rows
    returns: Returns
    last_steps: Ints
    members: Ints
    pooled: PooledSteps

    def sums(self, steps: Ints, steps_of_returns: Ints | None) -> tuple[Floats, ByName]:
        """Return the squares and the clusters' sums. The mean return's need `steps_of_returns`."""
        log = self.rows.log
        points = len(steps)
        clusters = log.clusters and log.clusters.taking(log.starts[self.members])
        names = clusters.levels if clusters else []
        squares = np.zeros((FIRST_CAUSE + len(self.pooled.endings.table), points))
        by_cluster = np.zeros((len(names), *squares.shape))
        sizes = np.zeros(0)
        if clusters:
            places = (clusters.codes, np.arange(len(self.members)))
            shape = (len(names), len(self.members))
            belongs = sparse.csr_array((np.ones(shape[1]), places), shape)
            sizes = belongs.sum(axis=1)

        at_once = max(1, NUMBERS_AT_ONCE // max(1, len(self.members)))
        for first in range(0, points if len(self.members) else 0, at_once):
            some = slice(first, first + at_once)
            of_returns = None if steps_of_returns is None else steps_of_returns[some]
            for series, influences in self._by_series(steps[some], of_returns).items():
                if clusters:
                    by_cluster[:, series, some] = belongs @ influences
                else:
                    squares[series, some] = np.einsum("ep,ep->p", influences, influences)
        named = np.column_stack([sizes, by_cluster.reshape(len(names), squares.size)])
        return squares, ByName(names, named)

    def _by_series(self, steps: Ints, steps_of_returns: Ints | None) -> dict[int, Floats]:
        found = {}
        if steps_of_returns is not None:
            derivatives = self.pooled.by_step.derivatives_up_to(steps_of_returns)
            found[OF_RETURN] = self.returns.influences_over_time(self.members, derivatives)
        if self.pooled.endings.table.any():
            for cause, sums in enumerate(self.pooled.by_cause):
                found[FIRST_CAUSE + cause] = of_cause = self._on_incidence(cause, sums, steps)
                found[OF_SURVIVAL] = found.get(OF_SURVIVAL, 0.0) - of_cause
        return found

    def _on_incidence(self, cause: int, sums: StepSums, steps: Ints) -> Floats:
        derivatives = sums.derivatives_up_to(steps)
        last = self.last_steps[self.members]
        ends = (self.rows.followed.ended_by[self.members] == cause) & (last < sums.steps)
        influences = self.returns.influences_over_time(self.members, derivatives.without_rewards())
        influences[ends] += derivatives.at(REWARDS, last[ends])
        return influences


def _spans(log: SiteLog) -> Floats:
    """Return when each episode enters and when it ends, as two rows."""
    ends = end_times(log) if log.periods else log.lasts - log.starts + log.complete
    return np.array([log.elapsed[log.starts], ends])


def _at_risk(spans: Floats, times: Floats) -> Floats:
    entries, ends = spans
    just_before = times * (1 - SAME_TIME)
    gone = np.searchsorted(np.sort(ends), just_before)
    entered = np.searchsorted(np.sort(entries), just_before, "right")
    return (entered - gone).astype(float)
