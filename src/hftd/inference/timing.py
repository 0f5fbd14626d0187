"""The time grid and the clock of a fit, chosen from totals so that all sites share them."""

import numpy as np

from hftd.design.clock import Clock
from hftd.logs.periods import Grid
from hftd.options.fit import FitOptions
from hftd.site.description import TimeSums

# Up to a horizon, periods get about so many cells, and fewer if there are very many episodes.
MOST_CELLS = 50
FEWEST_CELLS = 20
AFFORDABLE_PIECES = 2_000_000
CELLS_IN_A_MEAN_EPISODE = 16
MOST_STEPS_WITH_A_LEVEL = 200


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
