"""The page of a learned rule: what it gains, what it does and where, and then its evaluation."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hftd.display.blocks import LIMIT_95
from hftd.reports.evaluation import evaluation_page, evaluation_plots
from hftd.reports.fit.comparisons import LONGEST_AXIS_LABEL
from hftd.reports.style import Plot, finish, legend_above, literal, look, name_rows, rows_height
from hftd.results.captions import Words
from hftd.results.learning.result import Learning
from hftd.results.learning.rows import Departure, Place

MOST_ACTIONS = 12
LONGEST_PLACE = 40


def learning_report(result: Learning) -> dict[str, bytes]:
    """Return the report's files, by name."""
    differences, checks, overlap, *by_set = evaluation_plots(result)
    plots = [differences, *_rule_plots(result), *by_set, checks, overlap]
    sums = ["sums of features and of errors by action, for each fold of the episodes"]
    return evaluation_page(result, "Is there a better rule?", plots, sums)


def _rule_plots(result: Learning) -> list[Plot]:
    plots = []
    if departures := result.departures[:MOST_ACTIONS]:
        outcome = literal(Words.of(result).outcome, LONGEST_AXIS_LABEL)
        caption = (
            "Each bar is the share of all decisions in which the rule picks an action. Each dot is "
            "what one such decision gained in episodes that the rule had not seen, with its 95% "
            "interval. The open square is what the rule itself expects."
        )
        caption += f" These are the {MOST_ACTIONS} commonest." * (
            len(result.departures) > MOST_ACTIONS
        )
        panels = [partial(_shares, rows=departures), partial(_gains, rows=departures, unit=outcome)]
        height = rows_height(len(departures)) + 0.6
        plots.append(Plot("departures", "What does the rule pick?", panels, caption, height))
    if places := result.places:
        caption = (
            "How often each action is taken in some states today, and how often the rule picks it. "
            "Those in which it expects to gain most come first."
        )
        title = "Where does it depart from today's practice?"
        height = rows_height(2 * len(places)) + 0.3
        plots.append(Plot("places", title, [partial(_places, rows=places)], caption, height))
    return plots


def _shares(axes: Axes, rows: Sequence[Departure]) -> None:
    places = np.arange(len(rows))
    anyway = np.array([row.share * row.logged_share for row in rows])
    changed = np.array([row.share for row in rows]) - anyway
    axes.barh(places, changed, color=look(0)["color"], label="a change")
    axes.barh(places, anyway, left=changed, color="0.75", label="taken anyway")
    name_rows(axes, [row.action for row in rows])
    axes.xaxis.set_major_formatter(PercentFormatter(1.0))
    finish(axes, "share of decisions", "action")
    legend_above(axes)


def _gains(axes: Axes, rows: Sequence[Departure], unit: str) -> None:
    places = np.arange(len(rows))
    axes.axvline(0, color="k", linestyle=":", linewidth=1)
    gains = np.array([row.gain for row in rows], float)
    halves = [LIMIT_95 * (row.gain_se or 0) for row in rows]
    axes.errorbar(
        gains, places - 0.12, xerr=halves, linestyle="", label="unseen episodes", **look(0)
    )
    style = {"linestyle": "", "fillstyle": "none", "label": "expected", **look(1)}
    axes.plot([row.expected_gain for row in rows], places + 0.12, **style)
    name_rows(axes, [row.action for row in rows])
    axes.locator_params(axis="x", nbins=5)
    finish(axes, f"gain of one decision in\n{unit}", "action")
    legend_above(axes)


def _places(axes: Axes, rows: Sequence[Place]) -> None:
    places = np.arange(len(rows))
    axes.barh(places - 0.2, [row.logged_share for row in rows], 0.4, color="0.75", label="today")
    colour = look(0)["color"]
    axes.barh(places + 0.2, [row.rule_share for row in rows], 0.4, color=colour, label="the rule")
    name_rows(axes, [row.where for row in rows])
    labels = [f"{literal(row.where, LONGEST_PLACE)}\ntake {literal(row.action)}" for row in rows]
    axes.set_yticks(places, labels)
    axes.xaxis.set_major_formatter(PercentFormatter(1.0))
    finish(axes, "share of decisions there", "")
    legend_above(axes)
