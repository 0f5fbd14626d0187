"""The mean return of censored periods, with time cut where episodes are censored.

Between two such times nobody is lost, so the product-limit estimate over these stretches is
Kaplan and Meier's exactly. A stretch includes its end, so whoever is censored at a time is at risk
at it. The first stretch is the instant 0. An episode that enters late is at risk after its entry:
as one that was there from 0, less one that is censored then.
"""

from functools import partial

import numpy as np

from hftd.logs.periods import SAME_TIME, Grid, discounted_time, end_times
from hftd.logs.site_log import SiteLog
from hftd.site.derivatives import OBSERVED, REWARDS, TERMINATING, Derivatives, by_episode
from hftd.site.mean_return import (
    EpisodeSteps,
    Returns,
    StepSums,
    members_entries,
    steps_observed,
    sums_after,
)
from hftd.site.rows import Rows
from hftd.types import Floats, Ints

# Besides the cuts, time is cut at these multiples of the grid's width, which reach any length.
LADDER = np.append(np.arange(200.0), 200 * 1.05 ** np.arange(600))
SIGNIFICANT_DIGITS = 12


def observed_returns(rows: Rows, by_step: bool, stays_here: bool = False) -> Returns:
    """Return what happened in these rows. Sums that stay here are cut at the batch's own times."""
    if not (by_step and rows.setup.grid):
        return EpisodeSteps(rows, by_step)
    # The batches of a site must all cut time alike.
    is_alone = stays_here and rows.whole is None
    cuts = censoring_times(rows.followed, fewest=1) if is_alone else rows.setup.cuts
    return EpisodePeriods(rows.followed, rows.options.gamma, stretch_ends(rows.setup.grid, cuts))


def censoring_times(log: SiteLog, fewest: int) -> Floats:
    """Return the times at which the `fewest` episodes or more are censored or enter, in order."""
    entries = log.elapsed[log.starts]
    times = np.append(end_times(log)[~log.complete], entries[entries > 0])
    # Sums of durations differ in their last digits.
    scales = 10.0 ** (SIGNIFICANT_DIGITS - np.ceil(np.log10(np.where(times > 0, times, 1.0))))
    times, counts = np.unique(np.round(times * scales) / scales, return_counts=True)
    return times[counts >= fewest]


def stretch_ends(grid: Grid, cuts: Floats) -> Floats:
    """Return the time at which each stretch ends."""
    return np.unique(np.clip(np.append(grid.width * LADDER, cuts), 0, grid.horizon))


class EpisodePeriods(Returns):
    """Stretch k ends at `edges[k]`. No episode is spelled out by stretch, since there are many."""

    def __init__(self, log: SiteLog, gamma: float, edges: Floats) -> None:
        self._log = log
        self._edges = edges
        self._gamma = gamma
        self._lengths = log.lasts + 1 - log.starts
        self._times = [log.elapsed, log.stops]
        self._stretches = [self._stretch_until(time) for time in self._times]
        self._lumps = log.reward * gamma ** self._times[1]

        self._beginnings = np.append(0.0, edges[:-1])
        self._last = self._stretches[1][log.lasts]
        share = self._share_before(self._times[1][log.lasts], self._last)
        # How an episode that terminates would have spent the rest of the stretch is known too.
        self._share_of_last = np.where(log.complete, 1.0, share)
        entries = self._times[0][log.starts]
        self._is_late = entries > 0
        self._entry = self._stretches[0][log.starts]
        self._share_before_entry = self._is_late * self._share_before(entries, self._entry)

    def sums(self, members: Ints) -> StepSums:
        observed = self._observed(members)
        size = len(observed)
        terminating = np.bincount(self._last[members], self._log.complete[members], size)
        rows = members_entries(members, self._log.starts, self._lengths)
        rewards = np.bincount(self._stretches[1][rows], self._lumps[rows], size).astype(float)
        if self._log.rate is not None:
            rewards += self._accrued_by_stretch(rows, self._log.rate[rows], size)
        table = np.array([observed, terminating, rewards, observed * self._weight_after(size)])
        table[:, observed == 0] = 0.0
        return StepSums(table[:, : steps_observed(observed)])

    def last_steps(self) -> Ints:
        return self._last

    def first_steps(self) -> Ints:
        return np.asarray(self._entry + (self._share_before_entry == 1))

    def influences_over_time(self, members: Ints, derivatives: Derivatives) -> Floats:
        observed = self._observed(members)
        counted = derivatives.within(steps_observed(observed), len(observed))

        def of_presence(stretch: Ints, share: Floats) -> Floats:
            in_part = share[members, None] * counted.at(OBSERVED, stretch[members])
            return np.asarray(counted.before(OBSERVED, stretch[members]) + in_part)

        influences = of_presence(self._last, self._share_of_last)
        if self._is_late.any():
            influences -= of_presence(self._entry, self._share_before_entry)
        ends = self._log.complete[members]
        influences[ends] += counted.at(TERMINATING, self._last[members[ends]])
        if counted.whole[REWARDS].any():
            influences += self._of_rewards(members, counted)
        return influences

    def _of_rewards(self, members: Ints, derivatives: Derivatives) -> Floats:
        rows = members_entries(members, self._log.starts, self._lengths)
        lengths = self._lengths[members]
        within = partial(derivatives.at, REWARDS)
        moves = by_episode(self._lumps[rows], self._stretches[1][rows], lengths, within)
        if self._log.rate is not None:
            widths = self._discounted_widths(derivatives.whole.shape[1])
            earlier = partial(derivatives.before, REWARDS, factors=widths)
            for sign, (stretch, part) in zip((-1, 1), self._discounted_ends(rows), strict=True):
                rates = sign * self._log.rate[rows]
                moves += by_episode(rates, stretch, lengths, earlier)
                moves += by_episode(rates * part, stretch, lengths, within)
        return moves

    def _stretch_until(self, time: Floats) -> Ints:
        return np.searchsorted(self._edges, time * (1 - SAME_TIME))

    def _share_before(self, time: Floats, stretch: Ints) -> Floats:
        """Return the share of each time's stretch that has passed by then."""
        seen = time - self._beginnings[stretch]
        widths = (self._edges - self._beginnings)[stretch]
        is_within = seen < widths * (1 - 1e-6)
        return np.asarray(np.divide(seen, widths, out=np.ones(len(seen)), where=is_within))

    def _observed(self, members: Ints) -> Floats:
        size = int(self._last[members].max(initial=0)) + 1

        def present_until(stretch: Ints, share: Floats) -> Floats:
            leaving = np.bincount(stretch[members], minlength=size)
            return sums_after(leaving) + np.bincount(stretch[members], share[members], size)

        observed = present_until(self._last, self._share_of_last)
        observed -= present_until(self._entry, self._share_before_entry)
        return np.where(observed < SAME_TIME, 0.0, observed)

    def _accrued_by_stretch(self, rows: Ints, rates: Floats, size: int) -> Floats:
        """What accrues in a period is what would from 0 to its stop, less that to its start."""
        accrued = np.zeros(size)
        for sign, (stretch, part) in zip((-1, 1), self._discounted_ends(rows), strict=True):
            in_full = sums_after(np.bincount(stretch, rates, size)) * self._discounted_widths(size)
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
