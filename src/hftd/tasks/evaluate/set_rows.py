"""A candidate's row for one set of episodes, from the estimate that leads there."""

import math
from dataclasses import dataclass, replace

from hftd.display.blocks import LIMIT_95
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
class _Figures:
    """A set's figures by one estimator. `logged` is the value of what was done."""

    estimator: Estimator
    logged: float
    value: float
    value_se: float | None
    difference_se: float | None
    degrees: float


@dataclass(frozen=True)
class SetRows:
    """What the rows of one candidate have in common.

    Attributes:
        model: The candidate's, with TD's degrees of freedom and the range of the returns.
        headline: The estimate that leads over all episodes.
        effective_share: Its effective episodes as a share of all; 0 without a doubly robust one.
        stepped: The figures of `td` or `multi_step` over all episodes, if one is supported.
        rounding: A difference below this is none.
        sets: How many sites and groups there are.
        dependence: The share that each episode of a set adds to the variance of its difference.
        shares_correction: Whether a set gets `multi_step` too, with the correction of all episodes.
    """

    model: Model
    headline: Estimator | None
    effective_share: float
    stepped: MultiStep | None
    rounding: float
    sets: int
    dependence: float = 0.0
    shares_correction: bool = False

    def row(self, key: SetKey, checks: Checks[SetFigures]) -> PolicySetResult:
        value = checks.doubly_robust
        difference = checks.difference
        has_check = difference.mean_return is not None and self.effective_share > 0
        if key != EVERYONE:
            has_check &= is_enough(self.effective_share * value.episodes, value.episodes)
        by_td = self._by_td(checks)
        by_check = self._by_check(checks) if has_check else None

        leading = None
        if self.headline == "td":
            differs = by_check and key != EVERYONE and self._works_otherwise(checks)
            leading = by_check if differs else by_td
        elif self.headline == "doubly_robust":
            leading = by_check
        elif self.stepped and key == EVERYONE:
            leading = self._by_steps(by_td, self.stepped)
        elif self.stepped and self.shares_correction:
            leading = self._with_shared_correction(by_td, self.stepped)

        leading = leading and self._widened(leading, value.episodes)
        by_check = by_check and self._widened(by_check, value.episodes)
        logged = self.possible((leading or by_td).logged) or 0.0
        possible = self.possible(leading.value if leading else None)
        return PolicySetResult(
            column=key.column,
            name=key.name or "",
            episodes=value.episodes,
            headline=leading.estimator if leading else None,
            logged_value=logged,
            value=possible,
            value_se=leading.value_se if leading else None,
            difference=self._beyond_rounding(None if possible is None else possible - logged),
            difference_se=self._beyond_rounding(leading.difference_se if leading else None),
            interval_factor=interval_factor((leading or by_td).degrees),
            doubly_robust_difference=self._beyond_rounding(
                difference.mean_return if by_check else None
            ),
            doubly_robust_difference_se=self._beyond_rounding(
                by_check.difference_se if by_check else None
            ),
        )

    def possible(self, value: float | None) -> float | None:
        return None if value is None else self.model.nearest_start_value(value)

    def _widened(self, figures: _Figures, episodes: int) -> _Figures:
        if not (self.dependence and figures.difference_se and figures.value_se):
            return figures
        added = figures.difference_se * math.sqrt(self.dependence * episodes)
        return replace(
            figures,
            value_se=math.hypot(figures.value_se, added),
            difference_se=math.hypot(figures.difference_se, added),
        )

    def _by_td(self, checks: Checks[SetFigures]) -> _Figures:
        value = checks.doubly_robust
        difference = checks.difference
        doubt = self.stepped.doubt if self.stepped else 0.0
        return _Figures(
            estimator="td",
            logged=value.start_value - difference.start_value,
            value=value.start_value,
            value_se=value.start_value_se and math.hypot(value.start_value_se, doubt),
            difference_se=difference.start_value_se
            and math.hypot(difference.start_value_se, doubt),
            degrees=min(self.model.degrees_of_freedom, max(1.0, value.clusters - 1)),
        )

    @staticmethod
    def _by_steps(by_td: _Figures, stepped: MultiStep) -> _Figures:
        return replace(
            by_td,
            estimator="multi_step",
            value=by_td.value + stepped.correction,
            value_se=stepped.value_se,
            difference_se=stepped.difference_se,
            degrees=min(by_td.degrees, REPLICATES),
        )

    @staticmethod
    def _with_shared_correction(by_td: _Figures, stepped: MultiStep) -> _Figures:
        """The set's own correction is not known, and may be off by as much again."""
        doubt = math.hypot(stepped.difference_se or 0.0, stepped.correction / LIMIT_95)
        return replace(
            by_td,
            estimator="multi_step",
            value=by_td.value + stepped.correction,
            value_se=by_td.value_se and math.hypot(by_td.value_se, doubt),
            difference_se=by_td.difference_se and math.hypot(by_td.difference_se, doubt),
        )

    @staticmethod
    def _by_check(checks: Checks[SetFigures]) -> _Figures:
        value = checks.doubly_robust
        difference = checks.difference
        assert value.mean_return is not None
        assert difference.mean_return is not None
        return _Figures(
            estimator="doubly_robust",
            logged=value.mean_return - difference.mean_return,
            value=value.mean_return,
            value_se=value.mean_return_se,
            difference_se=difference.mean_return_se,
            degrees=min(value.degrees, difference.degrees),
        )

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
