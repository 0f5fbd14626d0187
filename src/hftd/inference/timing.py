"""Where time is cut: the grid of TD's steps, the clock's knots, and the mean return's cuts."""

import math
from dataclasses import replace

import numpy as np

from hftd.design.clock import Clock
from hftd.design.history import History
from hftd.design.windows import Windows
from hftd.errors import InputError
from hftd.inference.quantiles import Distribution
from hftd.logs.periods import NEARLY_THE_END, Grid
from hftd.options.fit import FitOptions
from hftd.site.description import MOST_NAMED_TIMES, Description, TimeSums
from hftd.types import Floats

# Up to a horizon, periods get about so many cells, and fewer if there are very many episodes.
MOST_CELLS = 50
FEWEST_CELLS = 20
AFFORDABLE_PIECES = 2_000_000
CELLS_IN_A_MEAN_EPISODE = 16
MOST_STEPS_WITH_A_LEVEL = 200
CURVE_POINTS = 50

# A history has at least so many moments in a mean episode, and more while those are affordable.
MOMENTS_IN_A_MEAN_EPISODE = 24
MOMENTS_IN_A_HORIZON = 48
AFFORDABLE_MOMENTS = 1_000_000
FEWEST_WINDOWS = 12
MOST_WINDOWS = 48
WINDOWS_IN_A_MEAN_EPISODE = 3
LONGEST_CHAIN = MOST_WINDOWS // WINDOWS_IN_A_MEAN_EPISODE

# The times at which episodes end are cut into parts of about so many.
EPISODES_IN_A_PART = 50
FEWEST_PARTS = 20
MOST_PARTS = 1000
# A cell in which so many episodes end is cut again, once for each further share of them.
CROWDED_SHARE = 0.1
FEWEST_IN_A_CROWD = 10
SHARE_BETWEEN_POINTS = 0.025
# Cuts times sites times sets of episodes. Beyond this, quantiles stand in for the distinct times.
AFFORDABLE_SUMS = 20_000_000
MOST_MASKED_CUTS = 20_000


def end_time_distribution(description: Description) -> Distribution:
    parts = _parts(description.episodes)
    return Distribution.unknown(description.times.ends, [parts], tolerance=1 / parts)


def grid_for(
    options: FitOptions, times: TimeSums, episodes: int, ends: Distribution | None = None
) -> Grid | None:
    """Return the grid to cut periods on, if there are any. Censored ones have their `ends`."""
    if not options.has_periods:
        return None
    if options.horizon and options.history:
        return Grid.at_least(_between_moments(options.horizon, times, episodes), options.horizon)
    # Censoring within a cell is taken to be even, which holds only if episodes span many.
    widths = [times.follow_up / episodes / CELLS_IN_A_MEAN_EPISODE]
    if not options.policies:
        # A state is seen only at the points of the grid.
        widths.append(times.follow_up / times.states)
    if options.horizon:
        cells = min(MOST_CELLS, max(FEWEST_CELLS, AFFORDABLE_PIECES // episodes))
        widths.append(options.horizon / cells)
    grid = Grid.at_least(min(filter(None, widths), default=1.0), options.horizon)
    if ends is None or not options.horizon:
        return grid
    return replace(grid, further=_points_in_crowds(grid, ends))


def clock_for(options: FitOptions, times: TimeSums, grid: Grid | None) -> Clock | None:
    if not (horizon := options.horizon) or options.history:
        return None
    if grid:
        even = _points_before(horizon, Grid.at_least(max(grid.width, horizon / MOST_CELLS)))
        knots = sorted([*even, *grid.further])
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


def _between_moments(horizon: float, times: TimeSums, episodes: int) -> float:
    """Return how far apart the moments are from which a history's windows are taken."""
    affordable = max(horizon / MOMENTS_IN_A_HORIZON, times.follow_up / AFFORDABLE_MOMENTS)
    return min(affordable, times.follow_up / episodes / MOMENTS_IN_A_MEAN_EPISODE) or horizon


def history_for(description: Description) -> History:
    observation = description.observation
    amounts = observation.amounts.spread
    follow_up = description.times.follow_up or 1.0
    return History(
        observed=follow_up / description.episodes,
        gap=follow_up / max(1, observation.later_events),
        mean_amount=amounts.mean,
        amount_deviation=amounts.deviation,
    )


def windows_for(options: FitOptions, description: Description) -> Windows | None:
    """A window must be learned from rewards, and not mostly from its own completions."""
    observed = description.times.follow_up / description.episodes
    _require_short_chain(options, description, observed)
    if not (horizon := options.horizon):
        return None
    spacing = max(observed / WINDOWS_IN_A_MEAN_EPISODE, horizon / MOST_WINDOWS)
    count = math.ceil(horizon / spacing - NEARLY_THE_END)
    return Windows(horizon=horizon, count=max(FEWEST_WINDOWS, count))


def _require_short_chain(options: FitOptions, description: Description, observed: float) -> None:
    """Refuse to look far beyond what is seen, unless episodes are seen to end."""
    longest = LONGEST_CHAIN * observed
    limit = (
        f"{LONGEST_CHAIN} times as long as an episode is observed, which is {observed:.3g} on "
        "average. A history cannot tell so much."
    )
    censored = description.censored_episodes / description.episodes
    if options.horizon and options.horizon > longest and censored > 0.5:
        raise InputError(f"--horizon {options.horizon:g} is over {limit} Choose a shorter one.")
    if not options.horizon and options.gamma**longest > 1 / math.e and censored == 1:
        raise InputError(
            f"With gamma = {options.gamma:g}, rewards count for over {limit} Give a --horizon, or "
            "a smaller gamma."
        )


def curve_times(end: float, least_gap: float = 0.0) -> Floats:
    """Return the round times at which a curve has its points, from 0 to its end."""
    grid = Grid.at_least(max(least_gap, end / CURVE_POINTS) or 1.0)
    return np.unique([*_points_before(end, grid), end])


def cuts_for(description: Description, ends: Distribution, sites: int, in_study: bool) -> Floats:
    """Return where the mean return cuts time. It is exact if every censoring time is a cut."""
    quantiles, _ = ends.after_parts(_parts(description.episodes))
    named = sorted(description.times.censored_at)
    sets = 1 + sum(map(len, description.writing.group_levels.values()))
    if len(named) > min(MOST_NAMED_TIMES, AFFORDABLE_SUMS / (sites * sets)):
        named = []
    # The sites of a study name few such times, so those that the histograms show stand in.
    if in_study and len(seen := ends.values()) * sets <= MOST_MASKED_CUTS:
        named += seen
    return np.union1d(named, quantiles)


def _parts(episodes: int) -> int:
    return min(MOST_PARTS, max(FEWEST_PARTS, episodes // EPISODES_IN_A_PART))


def _points_before(horizon: float, grid: Grid) -> list[float]:
    last_cell = int(grid.cell_until(np.array(horizon)))
    return [cell * grid.width for cell in range(last_cell + 1)]


def _points_in_crowds(grid: Grid, ends: Distribution) -> list[float]:
    """Where many episodes end in one cell, it matters which of them ended first."""
    assert grid.horizon is not None
    episodes = ends.sums.count
    points, below = ends.after_parts(_parts(episodes))
    slack = NEARLY_THE_END * grid.width
    _, cell = np.unique(grid.cell_until(points - slack), return_inverse=True)
    crowds = np.bincount(cell, np.diff(below, prepend=0))[cell]
    is_wanted = crowds > max(FEWEST_IN_A_CROWD, CROWDED_SHARE * episodes)
    is_wanted &= np.diff(below // (SHARE_BETWEEN_POINTS * episodes), prepend=0) > 0
    is_new = (points % grid.width > slack) | (points < grid.width)
    return points[is_wanted & is_new & (points < grid.horizon - slack)].tolist()  # type: ignore[no-any-return]
