"""Periods and rates, turned into the steps that TD learns from.

Periods are cut on a grid that all sites share. Each piece is a step, with the reward that accrues
in it. A censored episode gets a closing row at its last stop, so that its last period counts.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd.logs.site_log import SiteLog
from hftd.types import Floats, Ints

# Times this close, relative to their size, differ by rounding only.
SAME_TIME = 1e-9
ROUND_FACTORS = (1, 2, 5, 10)


@dataclass(frozen=True)
class Grid:
    """Cells of one `width` from time 0. The last one ends at the `horizon`, if there is one."""

    width: float
    horizon: float | None = None

    @classmethod
    def at_least(cls, width: float, horizon: float | None = None) -> "Grid":
        """Return a grid of a round width, so that whole days or months fall on its points."""
        exponent = math.floor(math.log10(width))
        widths = (float(f"{factor}e{exponent}") for factor in ROUND_FACTORS)
        return cls(next(tried for tried in widths if tried >= width * (1 - SAME_TIME)), horizon)

    def cell_from(self, time: Floats) -> Ints:
        """The cell of something that begins at this time."""
        return np.floor(time / self.width * (1 + SAME_TIME / 2)).astype(np.int64)

    def cell_until(self, time: Floats) -> Ints:
        """The cell of something that ends at this time."""
        return np.ceil(time / self.width * (1 - SAME_TIME)).astype(np.int64) - 1

    def end_of(self, cell: Ints) -> Floats:
        return np.asarray(np.minimum((cell + 1) * self.width, self.horizon or np.inf))


def as_steps(log: SiteLog, gamma: float, grid: Grid | None) -> SiteLog:
    """A log whose rewards are discounted to their row's beginning, and include the rate's."""
    if log.periods:
        assert grid is not None
        log = _cut(log, gamma, grid)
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
    assert log.duration is not None
    start = log.elapsed
    stop = start + log.duration
    first_cell = grid.cell_from(start)
    pieces = np.maximum(1, grid.cell_until(stop) - first_cell + 1)
    rows = pieces.copy()
    rows[log.lasts[~log.complete]] += 1

    period = np.repeat(np.arange(log.rows), rows)
    piece = np.arange(len(period)) - (np.cumsum(rows) - rows)[period]
    pieces_after = pieces[period] - piece - 1
    cell = first_cell[period] + piece
    begins = np.where(piece == 0, start[period], cell * grid.width)
    begins = np.where(pieces_after < 0, stop[period], begins)
    ends = np.where(pieces_after > 0, grid.end_of(cell), stop[period])

    cut = log.taking(period)
    duration = ends - begins
    reward = np.where(pieces_after == 0, cut.reward * gamma**duration, 0.0)
    steps = replace(cut, reward=reward, duration=duration, time=begins, periods=False)
    return replace(steps, continues=piece > 0)
