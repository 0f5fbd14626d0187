"""A candidate's row for one set of episodes, from the estimate that leads there."""

import math
from dataclasses import dataclass

import numpy as np

from hftd.inference.comparisons import SetFigures
from hftd.inference.estimate import EVERYONE, SetKey
from hftd.inference.small_samples import interval_factor
from hftd.results.evaluation.rows import Estimator, PolicySetResult
from hftd.results.model import Model
from hftd.site.resampling import REPLICATES
from hftd.tasks.evaluate.estimates import Checks
from hftd.tasks.evaluate.multi_step import MultiStep
from hftd.tasks.evaluate.support import disagrees, is_enough

CHANCE_OF_A_FALSE_ALARM_AMONG_SETS = 0.0025


@dataclass(frozen=True)
class SetRows:
    """What the rows of one candidate have in common.

    Attributes:
        model: The candidate's, with TD's degrees of freedom and the range of the returns.
        headline: The estimate that leads over all episodes.
        effective_share: Its effective episodes as a share of all; 0 without a doubly robust one.
        doubt: A standard error for what TD may lack.
        rounding: A difference below this is none.
        sets: How many sites and groups there are.
    """

    model: Model
    headline: Estimator | None
    effective_share: float
    doubt: float
    rounding: float
    sets: int

    def row(self, key: SetKey, checks: Checks[SetFigures]) -> PolicySetResult:
        value = checks.doubly_robust
        difference = checks.difference
        has_check = difference.mean_return is not None and self.effective_share > 0
        if key != EVERYONE:
            has_check &= is_enough(self.effective_share * value.episodes, value.episodes)
        headline = self.headline
        if headline == "td" and has_check and key != EVERYONE and self._works_otherwise(checks):
            headline = "doubly_robust"
        if headline == "multi_step" or (headline == "doubly_robust" and not has_check):
            headline = None

        degrees = min(self.model.degrees_of_freedom, max(1.0, value.clusters - 1))
        logged = value.start_value - difference.start_value
        errors = (each.start_value_se for each in (value, difference))
        figures = [
            value.start_value,
            *(error and math.hypot(error, self.doubt) for error in errors),
        ]
        if headline == "doubly_robust":
            assert value.mean_return is not None
            assert difference.mean_return is not None
            degrees = min(value.degrees, difference.degrees)
            logged = value.mean_return - difference.mean_return
            figures = [value.mean_return, value.mean_return_se, difference.mean_return_se]
        unbounded, value_se, difference_se = figures if headline else [None] * 3
        possible = self.possible(unbounded)
        logged = self.possible(logged) or 0.0
        checked = [difference.mean_return, difference.mean_return_se] if has_check else [None] * 2
        return PolicySetResult(
            column=key.column,
            name=key.name or "",
            episodes=value.episodes,
            headline=headline,
            logged_value=logged,
            value=possible,
            value_se=value_se,
            difference=self._beyond_rounding(None if possible is None else possible - logged),
            difference_se=self._beyond_rounding(difference_se),
            interval_factor=interval_factor(degrees),
            doubly_robust_difference=self._beyond_rounding(checked[0]),
            doubly_robust_difference_se=self._beyond_rounding(checked[1]),
        )

    def corrected(self, checks: Checks[SetFigures], stepped: MultiStep) -> PolicySetResult:
        """Return the row of all episodes, with the estimate that multiplies some ratios."""
        row = self.row(EVERYONE, checks)
        value = self.possible(checks.doubly_robust.start_value + stepped.correction) or 0.0
        changes = {
            "headline": "multi_step",
            "value": value,
            "value_se": stepped.value_se,
            "difference": value - row.logged_value,
            "difference_se": stepped.difference_se,
            "interval_factor": max(row.interval_factor, interval_factor(REPLICATES)),
        }
        return row.model_copy(update=changes)

    def possible(self, value: float | None) -> float | None:
        """Return the nearest value that an episode's return can have."""
        if value is None:
            return None
        clock = self.model.design.clock
        time_left = np.array(clock.horizon) if clock else None
        return float(self.model.return_range.nearest(np.array(value), time_left))

    def _beyond_rounding(self, number: float | None) -> float | None:
        return number if number is None or abs(number) > self.rounding else 0.0

    def _works_otherwise(self, checks: Checks[SetFigures]) -> bool:
        """Tell whether TD is clearly wrong for a set, in the value and in the difference.

        Better outcomes throughout move the value alone, and other practice the difference alone.
        """
        from scipy.special import stdtrit

        tail = CHANCE_OF_A_FALSE_ALARM_AMONG_SETS / max(1, self.sets) / 2
        return all(
            disagrees(figures, -stdtrit(figures.degrees, tail), self.rounding)
            for figures in (checks.doubly_robust, checks.difference)
        )
