"""Figures of what happened over time, with bands and the numbers at risk."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hftd.reports.style import Panel, Plot, finish, legend_above, literal, look
from hftd.results.captions import Words
from hftd.results.fit.curves import Curve
from hftd.results.fit.result import FitResult
from hftd.results.log_result import options_of

MOST_GROUPS = 6
MOST_CAUSES = 4
MARKERS_ON_A_LINE = 6
LONGEST_AXIS_LABEL = 36
LONGEST_NAME = 12
# In points: from the axis to the first row of numbers at risk, and from row to row.
FIRST_ROW = 48
ROW = 11
CAPTION = (
    "Each line is what had happened by that time, and its band is the 95% interval there. The "
    "numbers at risk are those still under observation. Where they are few, the line is unsure."
)

Numbers = Sequence[float | None]
Series = Callable[[Curve], tuple[Numbers, Numbers]]


class Population(NamedTuple):
    """All episodes, or a group."""

    name: str
    curve: Curve
    interval_factor: float


class Line(NamedTuple):
    name: str
    population: Population
    series: Series


def curve_plots(result: FitResult) -> Iterator[Plot]:
    """Yield the figure of all episodes, and then one for each column of groups."""
    if result.curve is None:
        return
    everyone = Population("", result.curve, result.interval_factor)
    caption = CAPTION
    if result.curve.mean_return[-1] is None:
        caption += " It ends where the observations do."
    panels = _panels(result, [everyone])
    yield Plot("curves", "What happened over time", panels, caption, _height(1))
    for index, column in enumerate(options_of(result).by):
        rows = [group for group in result.groups if group.column == column and group.curve]
        largest = {row.level for row in sorted(rows, key=lambda row: -row.episodes)[:MOST_GROUPS]}
        groups = [
            Population(row.level, row.curve, row.interval_factor)
            for row in rows
            if row.curve and row.level in largest
        ]
        caption = "The lines and bands are as above, for each group."
        caption += f" These are the {MOST_GROUPS} largest." * (len(rows) > MOST_GROUPS)
        if groups:
            title = f"Over time, by '{column}'"
            height = _height(len(groups)) + 0.4
            yield Plot(f"curves-{index + 1}", title, _panels(result, groups), caption, height)


def _height(rows: int) -> float:
    return 3.7 + 0.16 * rows


def _panels(result: FitResult, populations: list[Population]) -> list[Panel]:
    words = Words.of(result)
    options = options_of(result)
    assert result.curve is not None

    def of_each(series: Series) -> list[Line]:
        return [Line(population.name, population, series) for population in populations]

    lines = {}
    if options.names_reward or not options.causes:
        label = literal(words.measure, LONGEST_AXIS_LABEL)
        lines[label] = of_each(lambda curve: (curve.mean_return, curve.mean_return_se))
    causes = {name: partial(_incidence, name) for name in result.curve.incidence}
    if causes and len(populations) == 1:
        of_causes = [Line(name, populations[0], series) for name, series in causes.items()]
        lines["share that has ended by each cause"] = of_causes
    else:
        for name, series in list(causes.items())[:MOST_CAUSES]:
            lines[f"share that has ended by {literal(name, 16)}"] = of_each(series)
    if any(share is not None and share < 1 for share in result.curve.survival):
        lines["share that has not ended"] = of_each(
            lambda curve: (curve.survival, curve.survival_se)
        )

    since = f"since {literal(words.origin)}" if words.origin else "since the start"
    x_label = f"{words.unit or 'time'} {since}"
    return [
        partial(_draw, lines=drawn, populations=populations, labels=(x_label, y_label))
        for y_label, drawn in lines.items()
    ]


def _incidence(cause: str, curve: Curve) -> tuple[Numbers, Numbers]:
    return curve.incidence[cause], curve.incidence_se[cause]


def _draw(
    axes: Axes, lines: list[Line], populations: list[Population], labels: tuple[str, str]
) -> None:
    times = np.array(populations[0].curve.time)
    spacing = max(1, len(times) // MARKERS_ON_A_LINE)
    for index, (name, population, series) in enumerate(lines):
        values, errors = np.array(series(population.curve), float)
        marked = slice(index % spacing, None if len(lines) > 1 or spacing == 1 else 0, spacing)
        axes.plot(times, values, label=literal(name, 18), markevery=marked, **look(index))
        half_widths = population.interval_factor * errors
        band = np.array([values - half_widths, values + half_widths])
        band = np.clip(band, 0, 1) if labels[1].startswith("share") else band
        axes.fill_between(times, *band, color=look(index)["color"], alpha=0.18, linewidth=0)
    axes.update_datalim([(0, 0), (times[-1], 0)])
    axes.autoscale_view()
    finish(axes, *labels)
    if lines[0].name:
        legend_above(axes, columns=3)
    _numbers_at_risk(axes, populations)


def _numbers_at_risk(axes: Axes, populations: list[Population]) -> None:
    times = np.array(populations[0].curve.time)
    ticks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, times[-1]))
    wanted = [*ticks[(ticks >= 0) & (ticks < 0.87 * times[-1])], times[-1]]
    points = np.unique([abs(times - tick).argmin() for tick in wanted])
    axes.set_xticks(times[points], [f"{time:,g}" for time in times[points]])

    write = partial(axes.annotate, textcoords="offset points", fontsize=8, annotation_clip=False)
    if populations[0].name:
        write("at risk", (0, 0), (-14, ROW - FIRST_ROW), xycoords="axes fraction", ha="right")
    for index, (name, curve, _) in enumerate(populations):
        below = -FIRST_ROW - ROW * index
        colour = look(index)["color"] if name else "black"
        label = literal(name, LONGEST_NAME) or "at risk"
        write(label, (0, 0), (-14, below), xycoords="axes fraction", ha="right", color=colour)
        for point in points:
            place = (times[point], 0)
            count = f"{curve.at_risk[point]:,}"
            write(count, place, (0, below), xycoords=("data", "axes fraction"), ha="center")
