"""Periods and rates, turned into the steps that TD learns from.

Time is cut on a grid that all sites share. Each cell of an episode is a step, with the state at its
beginning and all reward that falls in it. So how a file cuts its rows does not matter, and episodes
with many events do not outweigh quiet ones. Where each period is a decision, it begins a step too.
A censored episode gets a closing row at its last stop, so that its last period counts.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from hftd.logs.columns import NO_CAUSE, Labels
from hftd.logs.site_log import SiteLog
from hftd.types import Floats, Ints

# Times this close, relative to their size, differ by rounding only.
SAME_TIME = 1e-9
ROUND_FACTORS = (1, 2, 5, 10)
# An episode that ends this close to a cell's end, in widths of the grid, has seen all of the cell.
NEARLY_THE_END = 1e-6


@dataclass(frozen=True)
class Grid:
    """Cells of one `width` from time 0. The last one ends at the `horizon`, if there is one.

    A cell in which many episodes end is cut again at the `further` points, which are in order.
    """

    width: float
    horizon: float | None = None
    further: list[float] = field(default_factory=list)

    @classmethod
    def at_least(cls, width: float, horizon: float | None = None) -> "Grid":
        """Return a grid of a round width, so that whole days or months fall on its points."""
        exponent = math.floor(math.log10(width))
        widths = (float(f"{factor}e{exponent}") for factor in ROUND_FACTORS)
        return cls(next(tried for tried in widths if tried >= width * (1 - SAME_TIME)), horizon)

    def cell_from(self, time: Floats) -> Ints:
        """The cell of something that begins at this time."""
        even = np.floor(time / self.width * (1 + SAME_TIME / 2)).astype(np.int64)
        return even + np.searchsorted(self.further, time, "right")

    def cell_until(self, time: Floats) -> Ints:
        """The cell of something that ends at this time."""
        even = np.ceil(time / self.width * (1 - SAME_TIME)).astype(np.int64) - 1
        return np.maximum(0, even) + np.searchsorted(self.further, time, "left")

    def beginning_of(self, cell: Ints) -> Floats:
        further = np.array([0.0, *self.further])
        passed = np.searchsorted(self.cell_from(further[1:]), cell, "right")
        return np.asarray(np.maximum((cell - passed) * self.width, further[passed]))

    def end_of(self, cell: Ints) -> Floats:
        return np.asarray(np.minimum(self.beginning_of(cell + 1), self.horizon or np.inf))


def as_steps(log: SiteLog, gamma: float, grid: Grid | None) -> SiteLog:
    """A log whose rewards are discounted to their row's beginning, and include the rate's."""
    if not log.periods:
        return _with_rate_accrued(log, gamma)
    assert grid is not None
    pieces = _with_rate_accrued(_cut(log, gamma, grid), gamma)
    return pieces if log.decisions else _joined_in_cells(pieces, gamma, grid)


def state_changes(log: SiteLog) -> Ints | slice:
    """Return the rows that begin a state. A period with the features of the last one does not."""
    if not log.periods:
        return slice(None)
    changes = np.zeros(log.rows, bool)
    changes[log.starts] = True
    for column in log.columns.values():
        values = column.codes if isinstance(column, Labels) else column
        changes[1:] |= ~np.isclose(values[1:], values[:-1], rtol=0, atol=0, equal_nan=True)
    return np.flatnonzero(changes)


def end_times(log: SiteLog) -> Floats:
    """Return the time at which each episode of periods ends."""
    return log.stops[log.lasts]


def within_horizon(log: SiteLog, horizon: float) -> SiteLog:
    """Return the log up to the horizon. An episode that is seen so far terminates there."""
    time = log.elapsed
    almost = horizon * (1 - SAME_TIME)
    seen_until = time
    reward = log.reward
    duration = log.duration
    counts = ends_in_time = time < almost
    if duration is not None:
        if log.periods:
            seen_until = time + duration
            ends_in_time = seen_until <= horizon * (1 + SAME_TIME)
            reward = np.where(ends_in_time, reward, 0.0)
            counts = counts | ends_in_time
        duration = np.clip(horizon - time, 0.0, duration)
    complete = log.complete | (seen_until[log.lasts] >= almost)
    causes = np.where(ends_in_time[log.lasts], log.ended_by, NO_CAUSE)
    events = None if log.events is None else log.events & ends_in_time
    shortened = replace(
        log, reward=reward, duration=duration, complete=complete, causes=causes, events=events
    )
    return shortened.taking(np.flatnonzero(counts))


def _with_rate_accrued(log: SiteLog, gamma: float) -> SiteLog:
    if log.rate is None:
        return log
    accrued = 1.0 if log.duration is None else discounted_time(log.duration, gamma)
    return replace(log, reward=log.reward + log.rate * accrued, rate=None)


def discounted_time(duration: Floats, gamma: float) -> Floats:
    """∫ γᵗ dt from 0 to each duration."""
    if gamma in (0, 1):
        return gamma * duration
    return np.asarray(np.expm1(duration * math.log(gamma)) / math.log(gamma))


def _cut(log: SiteLog, gamma: float, grid: Grid) -> SiteLog:
    start = log.elapsed
    stop = log.stops
    first_cell = grid.cell_from(start)
    pieces = np.maximum(1, grid.cell_until(stop) - first_cell + 1)
    rows = pieces.copy()
    rows[log.lasts[~log.complete]] += 1

    period = np.repeat(np.arange(log.rows), rows)
    piece = np.arange(len(period)) - (np.cumsum(rows) - rows)[period]
    pieces_after = pieces[period] - piece - 1
    cell = first_cell[period] + piece
    begins = np.where(piece == 0, start[period], grid.beginning_of(cell))
    begins = np.where(pieces_after < 0, stop[period], begins)
    ends = np.where(pieces_after > 0, grid.end_of(cell), stop[period])

    cut = log.taking(period)
    duration = ends - begins
    reward = np.where(pieces_after == 0, cut.reward * gamma**duration, 0.0)
    steps = replace(cut, reward=reward, duration=duration, time=begins, periods=False, events=None)
    return replace(steps, continues=piece > 0)


def _joined_in_cells(pieces: SiteLog, gamma: float, grid: Grid) -> SiteLog:
    """Join an episode's pieces in each cell. One of no length counts with the time before it."""
    assert pieces.duration is not None
    begins = pieces.elapsed
    cell = grid.cell_until(begins + pieces.duration)
    closing = pieces.lasts[~pieces.complete]
    is_first = np.diff(cell, prepend=-1) != 0
    is_first[pieces.starts] = True
    is_first[closing] = True
    firsts = np.flatnonzero(is_first)

    time = grid.beginning_of(cell)
    cell_ends = grid.end_of(cell[closing])
    has_seen_all = cell_ends - begins[closing] < NEARLY_THE_END * grid.width
    time[closing] = np.where(has_seen_all, cell_ends, begins[closing])
    time[pieces.starts] = begins[pieces.starts]
    delays = np.maximum(0.0, begins - time)
    return replace(
        pieces.taking(firsts),
        reward=np.add.reduceat(pieces.reward * gamma**delays, firsts),
        duration=np.add.reduceat(pieces.duration, firsts),
        time=time[firsts],
        continues=None,
    )
