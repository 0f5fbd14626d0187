"""The rows of the tables that a fit reports."""

from collections.abc import Sequence

from pydantic import Field

from hftd.display.blocks import LIMIT_95
from hftd.results.fit.curves import CauseResult, Curve
from hftd.site.calibration import CalibrationSums
from hftd.types.result import Result

# The outer limits of a funnel plot, in standard errors of the normal distribution.
LIMIT_99_8 = 3.09


class SiteResult(Result):
    """One site: what happened there, against what the shared model expects.

    Attributes:
        name: The site's name.
        episodes: Its episodes.
        transitions: Its transitions.
        start_value: The shared model's mean value of this site's first rows, if it has any.
        start_value_se: Its standard error.
        mean_return: What happened: the mean return of its episodes.
        mean_return_se: Its standard error.
        excess: Observed minus expected: `mean_return` − `start_value`.
        excess_se: Its standard error. A small site's is raised towards that of the others.
        shrunk_excess: The excess less its share of chance, which is the figure to rank by.
        shrunk_excess_se: Its standard error.
        interval_factor: Times one of these standard errors, it is half a 95% interval's width.
    """

    name: str
    episodes: int
    transitions: int
    start_value: float | None
    start_value_se: float | None
    mean_return: float | None
    mean_return_se: float | None
    excess: float | None
    excess_se: float | None
    shrunk_excess: float | None
    shrunk_excess_se: float | None
    interval_factor: float | None


class GroupResult(Result):
    """The episodes that start with one level of a `by` column.

    Attributes:
        column: The column.
        level: The level.
        reference: The level that it is compared with.
        episodes: Its episodes.
        mean_return: What happened: the mean return of its episodes.
        mean_return_se: Its standard error.
        difference: Its mean return minus that of the reference. It describes, and names no cause.
        difference_se: Its standard error.
        start_value: The model's mean value of its first rows.
        start_value_se: Its standard error.
        excess: Observed minus expected: `mean_return` − `start_value`.
        excess_se: Its standard error.
        shrunk_excess: The excess less its share of chance.
        shrunk_excess_se: Its standard error.
        interval_factor: Times one of these standard errors, it is half a 95% interval's width.
            For the difference, take the reference's if that is larger.
        curve: What happened to its episodes over time, if the fit has curves.
        causes: By which causes they end, if any were listed.
    """

    column: str
    level: str
    reference: str
    episodes: int
    mean_return: float | None
    mean_return_se: float | None
    difference: float | None
    difference_se: float | None
    start_value: float
    start_value_se: float | None
    excess: float | None
    excess_se: float | None
    shrunk_excess: float | None
    shrunk_excess_se: float | None
    interval_factor: float
    curve: Curve | None = Field(repr=False)
    causes: list[CauseResult]


class TermResult(Result):
    """One term of a wide or automatic model: a column with all its curves, or an interaction.

    Attributes:
        name: Its columns.
        features: How many features it has.
        importance: The standard deviation, over the rows, of its part in their values.
        largest: Its five coefficients that are furthest from 0.
    """

    name: str
    features: int
    importance: float
    largest: dict[str, float]


class HeldOut(Result):
    """Root mean squared errors against the held-out returns, at one site or a group of sites.

    Attributes:
        name: The site or the group.
        rows: The held-out rows that have a return. Without any, the errors are None.
        shared: The error of the model from all sites' training episodes.
        own: That of the site's model from its own alone; None if they determine none.
        personalized: That of the site's personalised model.
        constant: That of always predicting the pooled mean return.
        sharing: For a site, whether sharing `helps`, `hurts` or is `unclear`: shared against own,
            at two standard errors.
        shrinkage: How firmly the personalised model is held at the shared one, counted in
            transitions. None means that it is the shared model.
    """

    name: str
    rows: int
    shared: float | None
    own: float | None
    personalized: float | None
    constant: float | None
    sharing: str
    shrinkage: float | None


class HoldoutResult(Result):
    """Whether sharing helps.

    Attributes:
        sites: One row per site.
        groups: The smallest quarter of the sites, if that is more than one, and then all sites.
        censored_episodes: The held-out episodes that are not scored. Only release 2 had any.
        completed_episodes: The censored ones that are scored, with a value for what was not seen.
    """

    sites: list[HeldOut]
    groups: list[HeldOut]
    censored_episodes: int
    completed_episodes: int


class CalibrationBin(Result):
    """Rows with similar predictions: held-out ones with a holdout, first ones with a horizon.

    Attributes:
        rows: How many there are.
        predicted: Their mean predicted value.
        realised: Their mean return.
    """

    rows: int
    predicted: float
    realised: float


def calibration_bins(sums: CalibrationSums) -> list[CalibrationBin]:
    return [
        CalibrationBin(rows=int(rows), predicted=predicted / rows, realised=realised / rows)
        for rows, predicted, realised in zip(sums.rows, sums.predicted, sums.realised, strict=True)
        if rows
    ]


def difference_factor(group: GroupResult, groups: Sequence[GroupResult]) -> float:
    """Return the `interval_factor` of a group's difference."""
    pair = [(group.column, group.level), (group.column, group.reference)]
    return max(row.interval_factor for row in groups if (row.column, row.level) in pair)


def excess_z_score(site: SiteResult) -> float | None:
    """Return a site's excess in standard errors of the normal distribution, if it has one."""
    if site.excess is None or not (site.excess_se and site.interval_factor):
        return None
    return LIMIT_95 * site.excess / (site.interval_factor * site.excess_se)
