"""Figures that compare sites and groups. Each caption says how to read it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from hftd.display.blocks import LIMIT_95
from hftd.reports.style import Plot, finish, legend_above, literal, look, name_rows, rows_height
from hftd.results.captions import Words, compares_sites
from hftd.results.fit.result import FitResult
from hftd.results.fit.rows import (
    LIMIT_99_8,
    GroupResult,
    SiteResult,
    difference_factor,
    excess_z_score,
)
from hftd.types import Json

MOST_ROWS = 40
MOST_NAMED = 15
LONGEST_AXIS_LABEL = 44


def largest_sites(result: FitResult) -> tuple[list[SiteResult], str]:
    """Return the sites that a figure has room for, and a sentence if that is not all."""
    largest = sorted(result.sites, key=lambda site: -site.transitions)[:MOST_ROWS]
    remark = f" These are the {MOST_ROWS} largest sites." * (len(result.sites) > MOST_ROWS)
    return [site for site in largest if site.start_value is not None], remark


def comparisons(result: FitResult) -> Iterator[Plot]:
    measure = literal(Words.of(result).measure, LONGEST_AXIS_LABEL)
    sites = [] if result.model.flaw else result.sites
    judged = [site for site in sites if excess_z_score(site) is not None]
    if len(judged) > 1 and compares_sites(result):
        caption = (
            "Each dot is a site. Its height is what happened there, less what its mix of cases "
            "predicts. By chance alone, 19 in 20 sites fall inside the inner funnel, and nearly "
            "all inside the outer one. Sites with more data lie further right."
        )
        yield Plot(
            "funnel",
            "Funnel plot: which sites stand out?",
            [partial(_funnel, sites=judged)],
            caption,
        )
    if sites:
        yield _sites(result, measure)
    groups = [group for group in result.groups if group.difference is not None]
    for index, column in enumerate(dict.fromkeys(group.column for group in groups)):
        levels = [group for group in groups if group.column == column]
        caption = (
            f"Each dot is a group's average less that of {levels[0].reference}. If its line, "
            "the 95% interval, crosses zero, the difference could be chance."
        )
        if len(levels) > MOST_ROWS:
            caption += f" These are the first {MOST_ROWS} groups."
        levels = levels[:MOST_ROWS]
        panel = partial(_differences, groups=levels, measure=measure)
        name = f"groups-{index + 1}" if index else "groups"
        title = f"How do the groups by '{column}' differ?"
        yield Plot(name, title, [panel], caption, rows_height(len(levels)))


def _sites(result: FitResult, measure: str) -> Plot:
    sites, remark = largest_sites(result)
    if all(site.mean_return is None for site in sites):
        title = "What the model expects at each site"
        caption = "Each dot is the value of a site's mix of cases, not what happened there."
        panel = partial(_expected, sites=sites, factor=result.interval_factor, measure=measure)
    else:
        title = "Observed against expected"
        caption = (
            "The dot is what happened at a site, with its 95% interval. The open square is what "
            "the model expects of its cases. The further apart they are, the more it stands out."
        )
        sites.sort(key=lambda site: (-(site.shrunk_excess or 0), -(site.excess or 0)))
        panel = partial(_observed_and_expected, sites=sites, measure=measure)
    return Plot("sites", title, [panel], caption + remark, rows_height(len(sites)))


def _funnel(axes: Axes, sites: list[SiteResult]) -> None:
    excess = np.array([site.excess for site in sites])
    standard_errors = np.array([site.excess_se for site in sites], float)
    errors = standard_errors * np.array([site.interval_factor for site in sites]) / LIMIT_95
    episodes = np.array([site.episodes for site in sites])
    # Precision, and not size, puts a site outside the funnel exactly when its interval says so.
    variance = np.average(standard_errors**2 * episodes, weights=episodes)
    precision = variance / errors**2
    span = np.geomspace(precision.min() / 1.3, precision.max() * 1.8, 60)
    for limit, label, shade in ((LIMIT_99_8, "99.8% limits", 0.92), (LIMIT_95, "95% limits", 0.8)):
        width = limit * np.sqrt(variance / span)
        axes.fill_between(span, -width, width, color=str(shade), linewidth=0, label=label)
    axes.axhline(0, color="k", linestyle=":", linewidth=1)

    distance = abs(excess / errors)
    outside = distance > LIMIT_99_8
    axes.plot(precision[~outside], excess[~outside], linestyle="", **look(0))
    axes.plot(precision[outside], excess[outside], linestyle="", **look(1, 5))
    axes.set_xscale("log")
    axes.set_xlim(span[0], span[-1])
    # The funnel's wide mouth would otherwise squeeze the large sites together.
    reach = max(1.35 * abs(excess).max(), 1.2 * LIMIT_99_8 * float(np.median(errors)))
    axes.set_ylim(-reach, reach)
    named = [
        index
        for index in np.argsort(-distance)
        if distance[index] > LIMIT_95 or len(sites) <= MOST_NAMED
    ]
    _name_points(axes, {sites[index].name: (precision[index], excess[index]) for index in named})
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if span[-1] < 100 * span[0] else (1,)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter("")
    finish(axes, "precision, in typical episodes", "observed minus expected")
    legend_above(axes)


def _name_points(axes: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Name the points in their order. A name is left out where it would cover an earlier one."""
    taken: list[Bbox] = []
    for name, point in list(points.items())[:MOST_NAMED]:
        for side, alignment in ((5, "left"), (-5, "right")):
            placing: Json = {"textcoords": "offset points", "ha": alignment, "va": "center"}
            label = axes.annotate(literal(name, 14), point, (side, 0), fontsize=8, **placing)
            box = label.get_window_extent()
            if not box.count_overlaps(taken) and box.x1 <= axes.get_window_extent().x1:
                taken.append(box)
                break
            label.remove()


def _observed_and_expected(axes: Axes, sites: list[SiteResult], measure: str) -> None:
    rows = range(len(sites))
    observed = np.array([site.mean_return for site in sites], float)
    halves = [(site.interval_factor or 0) * (site.mean_return_se or 0) for site in sites]
    axes.errorbar(observed, rows, xerr=halves, linestyle="", label="observed", **look(0))
    expected = np.array([site.start_value for site in sites], float)
    axes.plot(expected, rows, linestyle="", fillstyle="none", label="expected", **look(1, 6))
    name_rows(axes, [site.name for site in sites])
    finish(axes, measure, "")
    legend_above(axes)


def _expected(axes: Axes, sites: list[SiteResult], factor: float, measure: str) -> None:
    halves = [factor * (site.start_value_se or 0) for site in sites]
    values = np.array([site.start_value for site in sites], float)
    axes.errorbar(values, range(len(sites)), xerr=halves, linestyle="", **look(0))
    name_rows(axes, [site.name for site in sites])
    finish(axes, measure, "")


def _differences(axes: Axes, groups: list[GroupResult], measure: str) -> None:
    differences = np.array([group.difference for group in groups], float)
    halves = [difference_factor(group, groups) * (group.difference_se or 0) for group in groups]
    axes.axvline(0, color="k", linestyle=":", linewidth=1)
    axes.errorbar(differences, range(len(groups)), xerr=halves, linestyle="", **look(0, 5))
    name_rows(axes, [group.level for group in groups])
    finish(axes, f"difference in\n{measure}", "")
