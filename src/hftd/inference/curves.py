"""The curves of a fit: the mean return, survival and incidences up to each of some times."""

from dataclasses import dataclass

import numpy as np

from hftd.inference.comparisons import SetFigures
from hftd.inference.pooling import Pooled
from hftd.inference.small_samples import jackknifed
from hftd.inference.timing import curve_times
from hftd.logs.periods import SAME_TIME
from hftd.site.curves import FIRST_CAUSE, OF_RETURN, OF_SURVIVAL, Curves, CurveSums, PooledSteps
from hftd.site.episode_sets import ALL_EPISODES, group_label
from hftd.site.mean_return import LARGEST_SHARE_UNSEEN
from hftd.site.period_returns import stretch_ends
from hftd.site.scores import small_sample_factor
from hftd.types import Floats

# Relative to a series, less than this is rounding.
ROUNDING = 1e-12


def curve_query(pooled: Pooled) -> Curves | None:
    """Return the query for the curves of all episodes and of each group, if the fit has any."""
    options = pooled.options
    everyone = pooled.moments.everyone
    if not (options.has_curve and everyone.by_step.steps):
        return None
    by_label = {ALL_EPISODES: everyone}
    for column, levels in pooled.groups.items():
        by_label |= {group_label(column, level): sums for level, sums in levels.items()}
    sets = {
        label: PooledSteps(sums.by_step, sums.endings)
        for label, sums in by_label.items()
        if sums.endings and sums.by_step.steps
    }
    if grid := pooled.setup.grid:
        ends = stretch_ends(grid, pooled.setup.cuts)
        wanted = curve_times(options.horizon or ends[everyone.by_step.steps - 1])
    else:
        ends = 1.0 + np.arange(options.horizon or everyone.by_step.steps)
        wanted = curve_times(ends[-1], least_gap=1.0)[1:]
    steps = np.unique(np.searchsorted(ends, wanted * (1 - SAME_TIME)))
    return Curves(sets, ends[steps], steps)


@dataclass(frozen=True)
class SetCurve:
    """One set's `values` and their `errors`, by series and point. What is not known is NaN."""

    values: Floats
    errors: Floats

    @classmethod
    def of(
        cls, query: Curves, label: str, sums: CurveSums, figures: SetFigures, pooled: Pooled
    ) -> "SetCurve":
        """It ends with the set's `figures`."""
        steps = query.sets[label]
        last_steps = np.minimum(query.steps, steps.by_step.steps - 1)
        incidences = np.array([each.cumulative_means()[last_steps] for each in steps.by_cause])
        survival = 1 - incidences.sum(axis=0)
        returns = steps.by_step.cumulative_means()[last_steps]
        values = np.vstack([returns, np.where(survival < ROUNDING, 0.0, survival), incidences])

        is_known = np.tile(query.steps < steps.by_step.unbroken_steps, (len(values), 1))
        errors = _errors(sums, figures.episodes)
        errors[errors < ROUNDING * abs(values).max(axis=1, keepdims=True)] = 0.0
        coarsening = pooled.setup.coarsening
        if coarsening and coarsening.has_amounts and pooled.options.cluster:
            errors[OF_RETURN] = np.nan
        if figures.mean_return is not None:
            # Then next to nothing follows the last step with data.
            is_known[OF_RETURN] = True
            is_known[OF_SURVIVAL:] |= survival[-1] <= LARGEST_SHARE_UNSEEN
            values[OF_RETURN, -1] = figures.mean_return
            error = figures.mean_return_se
            errors[OF_RETURN, -1] = np.nan if error is None else error
        return cls(np.where(is_known, values, np.nan), np.where(is_known, errors, np.nan))

    @property
    def by_cause(self) -> list[tuple[Floats, Floats]]:
        """Each cause's incidence and its standard error."""
        return list(zip(self.values[FIRST_CAUSE:], self.errors[FIRST_CAUSE:], strict=True))


def _errors(sums: CurveSums, episodes: int) -> Floats:
    sizes = sums.by_cluster.sums[:, 0]
    if (np.count_nonzero(sizes) or episodes) < 2:
        return np.full(sums.squares.shape, np.nan)
    named = np.square(jackknifed(sums.by_cluster.sums[:, 1:], sizes)).sum(axis=0)
    variances = small_sample_factor(episodes) * sums.squares + named.reshape(sums.squares.shape)
    return np.asarray(np.sqrt(np.maximum(variances, 0.0)))
