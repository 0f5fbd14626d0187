"""The mean return of censored periods, with time cut where episodes are censored.

Between two such times nobody is lost, so the product-limit estimate over these stretches is
Kaplan and Meier's exactly. A stretch includes its end, so whoever is censored at a time is at risk
at it. The first stretch is the instant 0.
"""

import numpy as np

from hftd.logs.periods import SAME_TIME, Grid, discounted_time, end_times
from hftd.logs.site_log import SiteLog
from hftd.site.mean_return import (
    EpisodeSteps,
    Returns,
    StepSums,
    counted_derivatives,
    members_entries,
    steps_observed,
)
from hftd.site.rows import Rows
from hftd.types import Floats, Ints

# Besides the cuts, time is cut at these multiples of the grid's width, which reach any length.
LADDER = np.append(np.arange(200.0), 200 * 1.05 ** np.arange(600))
SIGNIFICANT_DIGITS = 12


def observed_returns(rows: Rows, by_step: bool, stays_here: bool = False) -> Returns:
    """Return what happened in these rows. Sums that stay here are cut at the site's own times."""
    if not (by_step and rows.setup.grid):
        return EpisodeSteps(rows, by_step)
    cuts = censoring_times(rows.recorded, fewest=1) if stays_here else rows.setup.cuts
    return EpisodePeriods(rows.recorded, rows.options.gamma, _edges(rows.setup.grid, cuts))


def censoring_times(log: SiteLog, fewest: int) -> Floats:
    """Return the times at which the `fewest` episodes or more are censored, in order."""
    times = end_times(log)[~log.complete]
    # Sums of durations differ in their last digits.
    scales = 10.0 ** (SIGNIFICANT_DIGITS - np.ceil(np.log10(np.where(times > 0, times, 1.0))))
    times, counts = np.unique(np.round(times * scales) / scales, return_counts=True)
    return times[counts >= fewest]


def _edges(grid: Grid, cuts: Floats) -> Floats:
    return np.unique(np.clip(np.append(grid.width * LADDER, cuts), 0, grid.horizon))


class EpisodePeriods(Returns):
    """Stretch k ends at `edges[k]`. No episode is spelled out by stretch, since there are many."""

    def __init__(self, log: SiteLog, gamma: float, edges: Floats) -> None:
        assert log.duration is not None
        self._log = log
        self._edges = edges
        self._gamma = gamma
        self._lengths = log.lasts + 1 - log.starts
        self._times = [log.elapsed, log.elapsed + log.duration]
        self._stretches = [self._stretch_until(time) for time in self._times]
        self._lumps = log.reward * gamma ** self._times[1]

        self._beginnings = np.append(0.0, edges[:-1])
        self._last = self._stretches[1][log.lasts]
        seen = self._times[1][log.lasts] - self._beginnings[self._last]
        widths = (edges - self._beginnings)[self._last]
        share = np.divide(seen, widths, out=np.ones(len(seen)), where=seen < widths * (1 - 1e-6))
        # How an episode that terminates would have spent the rest of the stretch is known too.
        self._share_of_last = np.where(log.complete, 1.0, share)

    def sums(self, members: Ints) -> StepSums:
        observed = self._observed(members)
        size = len(observed)
        terminating = np.bincount(self._last[members], self._log.complete[members], size)
        rows, _ = members_entries(members, self._log.starts, self._lengths)
        rewards = np.bincount(self._stretches[1][rows], self._lumps[rows], size).astype(float)
        if self._log.rate is not None:
            rewards += self._accrued_by_stretch(rows, self._log.rate[rows], size)
        table = np.array([observed, terminating, rewards, observed * self._weight_after(size)])
        return StepSums(table[:, : steps_observed(observed)])

    def last_steps(self) -> Ints:
        return self._last

    def influences(self, members: Ints, derivatives: Floats) -> Floats:
        observed = self._observed(members)
        by_observed, by_end, by_reward = counted_derivatives(derivatives, observed)
        last = self._last[members]
        influences = _before(by_observed)[last] + self._share_of_last[members] * by_observed[last]
        influences += self._log.complete[members] * by_end[last]

        rows, member = members_entries(members, self._log.starts, self._lengths)
        moves = self._lumps[rows] * by_reward[self._stretches[1][rows]]
        if self._log.rate is not None:
            earlier = _before(by_reward * self._discounted_widths(len(observed)))
            for sign, (stretch, part) in zip((-1, 1), self._discounted_ends(rows), strict=True):
                moves += (
                    sign * self._log.rate[rows] * (earlier[stretch] + part * by_reward[stretch])
                )
        return np.asarray(influences + np.bincount(member, moves, len(members)))

    def _stretch_until(self, time: Floats) -> Ints:
        return np.searchsorted(self._edges, time * (1 - SAME_TIME))

    def _observed(self, members: Ints) -> Floats:
        last = self._last[members]
        return _after(np.bincount(last, minlength=1)) + np.bincount(
            last, self._share_of_last[members], 1
        )

    def _accrued_by_stretch(self, rows: Ints, rates: Floats, size: int) -> Floats:
        """What accrues in a period is what would from 0 to its stop, less that to its start."""
        accrued = np.zeros(size)
        for sign, (stretch, part) in zip((-1, 1), self._discounted_ends(rows), strict=True):
            in_full = _after(np.bincount(stretch, rates, size)) * self._discounted_widths(size)
            accrued += sign * (in_full + np.bincount(stretch, rates * part, size))
        return accrued

    def _discounted_ends(self, rows: Ints) -> list[tuple[Ints, Floats]]:
        """Return the stretches of the starts and stops, and the discounted time into them."""
        ends = []
        for time, stretch in zip(self._times, self._stretches, strict=True):
            beginning = self._beginnings[stretch[rows]]
            part = self._gamma**beginning * discounted_time(time[rows] - beginning, self._gamma)
            ends.append((stretch[rows], part))
        return ends

    def _discounted_widths(self, size: int) -> Floats:
        beginnings = self._beginnings[:size]
        widths = discounted_time(self._edges[:size] - beginnings, self._gamma)
        return np.asarray(self._gamma**beginnings * widths)

    def _weight_after(self, size: int) -> Floats:
        """Return the share of the discounted time up to the last edge that follows each stretch."""
        ends = self._edges[:size]
        return np.asarray(self._gamma**ends * (1 - ends / self._edges[-1]))


def _before(values: Floats) -> Floats:
    """Return the sum of the values before each."""
    return np.append(0.0, np.cumsum(values[:-1]))


def _after(values: Floats | Ints) -> Floats:
    """Return the sum of the values after each."""
    return _before(values[::-1].astype(float))[::-1]
