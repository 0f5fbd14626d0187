"""The time grid and the clock of a fit, chosen from totals so that all sites share them."""

from dataclasses import dataclass

import numpy as np

from hftd.design.clock import Clock
from hftd.fitting.options import FitOptions
from hftd.logs.periods import Grid
from hftd.logs.site_log import SiteLog
from hftd.protocol.fields import Count, NonNegative
from hftd.protocol.parts import Part

# Up to a horizon, periods get about so many cells, and fewer if there are very many episodes.
MOST_CELLS = 50
FEWEST_CELLS = 20
AFFORDABLE_PIECES = 2_000_000
CELLS_IN_A_MEAN_EPISODE = 16
MOST_STEPS_WITH_A_LEVEL = 200


@dataclass(frozen=True)
class TimeSums(Part):
    """What the rows' times are like.

    Attributes:
        follow_up: The length of all periods.
        unlike_from_0: The rows whose written time is not that since their episode's start.
        unlike_from_1: Likewise, for a time that is written from 1 on.
    """

    follow_up: NonNegative
    unlike_from_0: Count
    unlike_from_1: Count

    @classmethod
    def of(cls, log: SiteLog) -> "TimeSums":
        follow_up = float(log.duration.sum()) if log.periods and log.duration is not None else 0.0
        if log.written_time is None:
            return cls(follow_up, 0, 0)
        alike = [np.isclose(log.written_time, log.elapsed + origin) for origin in (0, 1)]
        return cls(follow_up, int((~alike[0]).sum()), int((~alike[1]).sum()))

    @property
    def origin(self) -> float | None:
        """What the time column holds at every episode's start, if it holds elapsed time."""
        if not self.unlike_from_0:
            return 0.0
        return None if self.unlike_from_1 else 1.0


def grid_for(options: FitOptions, times: TimeSums, episodes: int) -> Grid | None:
    """The grid that periods are cut on, if rows are periods."""
    if not options.stop:
        return None
    # Censoring within a cell is taken to be even, which holds only if episodes span many.
    widths = [times.follow_up / episodes / CELLS_IN_A_MEAN_EPISODE]
    if options.horizon:
        cells = min(MOST_CELLS, max(FEWEST_CELLS, AFFORDABLE_PIECES // episodes))
        widths.append(options.horizon / cells)
    return Grid.at_least(min(filter(None, widths), default=1.0), options.horizon)


def clock_for(options: FitOptions, times: TimeSums, grid: Grid | None) -> Clock | None:
    if not (horizon := options.horizon):
        return None
    if grid:
        knots = _points_before(horizon, Grid.at_least(max(grid.width, horizon / MOST_CELLS)))
    elif options.duration:
        knots = _points_before(horizon, Grid.at_least(horizon / FEWEST_CELLS))
    else:
        steps = Grid.at_least(max(1.0, horizon / MOST_STEPS_WITH_A_LEVEL))
        knots = sorted({*_points_before(horizon, steps), horizon - 1})
    return Clock(
        horizon=horizon,
        knots=knots,
        fades=grid is not None,
        column=options.time_column,
        origin=times.origin,
    )


def _points_before(horizon: float, grid: Grid) -> list[float]:
    last_cell = int(grid.cell_until(np.array(horizon)))
    return [cell * grid.width for cell in range(last_cell + 1)]
