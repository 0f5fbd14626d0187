"""The rows of the tables that an evaluation reports."""

from typing import Literal

from pydantic import Field

from hftd.types.result import Result

ASSUMPTION = (
    "This assumes that whatever drove the logged actions is in the features or the propensities. "
    "If something unrecorded drove both an action and its outcome, every estimate is biased, and "
    "no check here can show it."
)
Verdict = Literal["better", "worse", "unclear"]
Estimator = Literal["td", "multi_step", "doubly_robust", "importance_sampling"]


class PolicySetResult(Result):
    """A candidate, for the episodes of one site or of one group.

    Attributes:
        column: The `by` column of a group. It is None for a site.
        name: The site's name, or the group's level.
        episodes: Its episodes.
        headline: The estimate that these figures are. They are None if the data support none.
        logged_value: With `td`, the mean value of their first rows under what is done at all sites
            together. With `doubly_robust`, what happened in these episodes.
        value: The candidate's.
        value_se: Its standard error.
        difference: `value` − `logged_value`.
        difference_se: Its standard error.
        interval_factor: Times one of these two standard errors, it is half a 95% interval's width.
        doubly_robust_difference: The difference from what was done in these very episodes. It is
            noisier, but holds if practice differs here, or if the candidate works in another way.
        doubly_robust_difference_se: Its standard error.
    """

    column: str | None
    name: str
    episodes: int
    headline: Estimator | None
    logged_value: float
    value: float | None
    value_se: float | None
    difference: float | None
    difference_se: float | None
    interval_factor: float
    doubly_robust_difference: float | None
    doubly_robust_difference_se: float | None


class OverlapBin(Result):
    """The logged decisions whose propensities lie in one range.

    Attributes:
        low: The propensities are above this.
        high: They are at most this.
        logged_share: Their share of all decisions.
        candidate_share: The share of the candidate's decisions that rest on them.
    """

    low: float
    high: float
    logged_share: float
    candidate_share: float


class PolicyResult(Result):
    """One candidate policy.

    Attributes:
        name: Its name.
        rule: Its rule, or "function".
        verdict: "better" or "worse" if its difference is above or below 0 beyond its interval.
            Otherwise, or if there is an `objection`, "unclear".
        objection: Why there is no value or no verdict, in a few words, if so.
        headline: The estimate that leads: "td", "multi_step" or "doubly_robust"; or None if the
            data support none. The value, the difference and their errors are then None too.
        value: Its expected return from the logged starts, by that estimate.
        value_se: Its standard error.
        difference: Its value minus the logged policy's.
        difference_se: Its standard error, which allows for both coming from the same episodes.
        interval_factor: Times one of these two standard errors, it is half a 95% interval's width.
        effective_episodes: How many episodes under the candidate the checks are worth.
        unsupported_share: 1 less the mean ratio: the share of its decisions that the logs never
            show. Chance can make it a little negative.
        clipped_share: The share of the decisions whose ratio `clip` has capped.
        estimates: Its value by `td`, `doubly_robust` and `importance_sampling`, and by
            `multi_step` where that leads. One whose interval cannot be trusted is None.
        estimates_se: Their standard errors.
        doubly_robust_difference: The difference by that check.
        doubly_robust_difference_se: Its standard error.
        overlap: Which of the logged decisions it rests on, by their propensity.
        sites: One row per site that has episodes.
        groups: One row per level of each `by` column.
        warnings: Those of the evaluation that are about this candidate.
    """

    name: str
    rule: str
    verdict: Verdict
    objection: str | None
    headline: Estimator | None
    value: float | None
    value_se: float | None
    difference: float | None
    difference_se: float | None
    interval_factor: float
    effective_episodes: float
    unsupported_share: float
    clipped_share: float
    estimates: dict[str, float | None]
    estimates_se: dict[str, float | None]
    doubly_robust_difference: float | None
    doubly_robust_difference_se: float | None
    overlap: list[OverlapBin] = Field(repr=False)
    sites: list[PolicySetResult] = Field(repr=False)
    groups: list[PolicySetResult] = Field(repr=False)
    warnings: list[str]


def sets_of(policy: PolicyResult, column: str | None) -> list[PolicySetResult]:
    """Return a candidate's groups by this column, or else its sites."""
    return [row for row in [*policy.groups, *policy.sites] if row.column == column]
