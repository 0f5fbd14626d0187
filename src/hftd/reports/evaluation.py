"""The page of an evaluation: a sentence for each candidate, the figures, and then as for a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from hftd.display.blocks import LIMIT_95, Block, Points
from hftd.display.summary import blocks_of
from hftd.reports.fit.comparisons import LONGEST_AXIS_LABEL, MOST_ROWS
from hftd.reports.page import page_files, settings_block
from hftd.reports.small_print import about_episodes, about_the_source, about_warnings
from hftd.reports.style import Plot, finish, legend_above, literal, look, name_rows, rows_height
from hftd.reports.wording import without_flags
from hftd.results.captions import Words
from hftd.results.evaluation.result import Evaluation
from hftd.results.evaluation.rows import PolicyResult, PolicySetResult, sets_of
from hftd.results.evaluation.tables import ESTIMATES, LOGGED, estimates_of, propensity_range
from hftd.results.log_result import options_of
from hftd.types import Json

MOST_PANELS = 6
SHORT_ASSUMPTION = (
    "Assumes that whatever drove the logged actions\nis in the features or the propensities."
)
# Each verdict's place among the colours and markers.
LOOKS = {"better": 0, "worse": 1, "unclear": 7}
NO_VALUE: Json = {"ha": "center", "va": "center", "color": "0.4", "backgroundcolor": "w"}


def evaluation_report(result: Evaluation) -> dict[str, bytes]:
    """Return the report's files, by name."""
    return evaluation_page(result, "What if we had acted otherwise?", evaluation_plots(result), [])


def evaluation_page(
    result: Evaluation, question: str, plots: Sequence[Plot], further_sums: Sequence[str]
) -> dict[str, bytes]:
    """Return the files of a page with these plots. Sites have sent `further_sums` for it."""
    answer, *tables = blocks_of(result)
    assert isinstance(answer, Points)
    sums = ["the names of actions", "the same sums under each candidate's weights", *further_sums]
    policies = options_of(result).policies
    if policies and not policies.propensity:
        sums.append("sums of features by action")
    content: list[Block | Plot] = [
        *plots,
        *tables,
        Points("Assumptions", list(_assumptions(result))),
        *about_the_source(result, sums),
        settings_block(result.options, folded=True),
    ]
    title = f"{question} {Words.of(result).title}"
    lead = replace(answer, points=[*answer.points, *about_warnings(result)])
    return page_files(title, list(map(without_flags, result.warnings)), content, lead)


def _assumptions(result: Evaluation) -> Iterator[str]:
    yield result.assumption
    yield (
        "Where td leads, the features capture the state, and an action has the same effect on it "
        "at all sites. That was tested, as far as the noise allows."
    )
    yield "A candidate changes the actions alone. Episodes would start as they did."
    yield from about_episodes(result)
    if len(result.policies) > 1:
        yield "Each interval is for one candidate. The best of many may owe its lead to chance."
    yield "Intervals are for these sites, and not for sites in general."


def evaluation_plots(result: Evaluation) -> list[Plot]:
    policies = result.policies
    measure = literal(Words.of(result).measure, LONGEST_AXIS_LABEL)
    height = rows_height(len(policies))
    differences = Plot(
        "differences",
        "Would another policy do better?",
        [partial(_differences, policies=policies, measure=measure)],
        "Each dot is a candidate's value less that of what was done. If its line, the 95% "
        f"interval, crosses zero, the difference could be chance. {result.assumption}",
        height + 0.6,
    )
    checks = Plot(
        "checks",
        "Do the estimates agree?",
        [partial(_checks, result=result, measure=measure)],
        "The estimates that the data support, with 95% intervals. td relies on the features. "
        "The dotted line is the value of what was done.",
        rows_height(2 * len(policies)) + 0.3,
    )
    overlap = Plot(
        "overlap",
        "How well do the logs cover each policy?",
        [partial(_overlap, policies=policies)],
        "Each bar splits a policy's decisions by how likely the logged policy was to make them. "
        "Dark parts rest on few rows. What a bar lacks of 100% is never seen in the logs, give or "
        "take chance.",
        height + 0.6,
    )
    return [differences, checks, overlap, *_by_set(result, measure)]


def _by_set(result: Evaluation, measure: str) -> Iterator[Plot]:
    policies = [policy for policy in result.policies if policy.headline][:MOST_PANELS]
    if not policies:
        return
    for index, column in enumerate([None, *options_of(result).by]):
        count = len(sets_of(policies[0], column))
        if count < 2:
            continue
        caption = (
            "The dot sets the candidate against what all sites do with this mix of cases. The open "
            "square sets it against what was done in these very episodes. Lines are 95% intervals."
        )
        caption += f" These are the {MOST_ROWS} largest." * (count > MOST_ROWS)
        if len(result.policies) > MOST_PANELS:
            caption += f" These are the first {MOST_PANELS} candidates."
        panels = [
            partial(_sets, policy=policy, column=column, measure=measure) for policy in policies
        ]
        title = f"The difference by '{column}'" if column else "The difference at each site"
        name = f"groups-{index}".removesuffix("-1") if column else "sites"
        yield Plot(name, title, panels, caption, rows_height(2 * min(count, MOST_ROWS)) + 0.3)


def _half_widths(rows: Sequence[PolicyResult | PolicySetResult]) -> list[float]:
    return [row.interval_factor * (row.difference_se or 0) for row in rows]


def _differences(axes: Axes, policies: list[PolicyResult], measure: str) -> None:
    axes.axvline(0, color="k", linestyle=":", linewidth=1)
    valued = [(row, policy) for row, policy in enumerate(policies) if policy.headline]
    for verdict, index in LOOKS.items():
        if places := [row for row, policy in valued if policy.verdict == verdict]:
            judged = [policies[place] for place in places]
            differences = np.array([policy.difference for policy in judged], float)
            style = {"linestyle": "", "label": verdict, **look(index, 6)}
            axes.errorbar(differences, places, xerr=_half_widths(judged), **style)
    for row, policy in enumerate(policies):
        if policy.difference is None:
            place = axes.get_yaxis_transform()
            axes.text(0.5, row, "no value", transform=place, **NO_VALUE)
    name_rows(axes, [policy.name for policy in policies])
    finish(axes, f"difference in\n{measure}", "")
    if valued:
        legend_above(axes, 3)
    axes.figure.supxlabel(SHORT_ASSUMPTION, fontsize=8, style="italic")


def _checks(axes: Axes, result: Evaluation, measure: str) -> None:
    policies = result.policies
    axes.axvline(result.logged_value, color="k", linestyle=":", linewidth=1)
    for index, (key, label) in enumerate(estimates_of(policies).items()):
        values = np.array([policy.estimates.get(key) for policy in policies], float)
        halves = [
            policy.interval_factor * (policy.estimates_se.get(key) or 0) for policy in policies
        ]
        places = np.arange(len(policies)) + 0.22 * (index - 1)
        axes.errorbar(values, places, xerr=halves, linestyle="", label=label, **look(index))
    name_rows(axes, [policy.name for policy in policies])
    finish(axes, measure, "")
    legend_above(axes)


def _overlap(axes: Axes, policies: list[PolicyResult]) -> None:
    bins = policies[0].overlap
    shares = [[one.logged_share for one in bins]]
    shares += [[one.candidate_share for one in policy.overlap] for policy in policies]
    by_bin = np.transpose(shares)
    starts = np.cumsum(by_bin, axis=0) - by_bin
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(bins)))
    for one, widths, left, colour in zip(bins, by_bin, starts, colours, strict=True):
        if one.logged_share:
            style: Json = {"color": colour, "edgecolor": "w", "label": propensity_range(one)}
            axes.barh(range(len(shares)), widths, left=left, **style)
    name_rows(axes, [LOGGED, *(policy.name for policy in policies)])
    axes.xaxis.set_major_formatter("{x:.0%}")
    finish(axes, "share of decisions", "")
    legend_above(axes, title="propensity")


def _sets(axes: Axes, policy: PolicyResult, column: str | None, measure: str) -> None:
    rows = sets_of(policy, column)
    if len(rows) > MOST_ROWS:
        rows = sorted(rows, key=lambda row: -row.episodes)[:MOST_ROWS]
    places = np.arange(len(rows))
    axes.axvline(0, color="k", linestyle=":", linewidth=1)
    differences = np.array(
        [row.difference if row.headline in ("td", "multi_step") else None for row in rows], float
    )
    halves = _half_widths(rows)
    label = ESTIMATES["multi_step" if policy.headline == "multi_step" else "td"]
    axes.errorbar(differences, places - 0.15, xerr=halves, linestyle="", label=label, **look(0))
    checks = np.array([row.doubly_robust_difference for row in rows], float)
    halves = [LIMIT_95 * (row.doubly_robust_difference_se or 0) for row in rows]
    style = {"linestyle": "", "fillstyle": "none", "label": ESTIMATES["doubly_robust"], **look(1)}
    axes.errorbar(checks, places + 0.15, xerr=halves, **style)
    name_rows(axes, [row.name for row in rows])
    axes.locator_params(axis="x", nbins=5)
    finish(axes, f"difference in\n{measure}", "")
    legend_above(axes, title=literal(policy.name))
