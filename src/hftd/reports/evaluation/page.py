"""The page of an evaluation: a sentence for each candidate first, and then as for a fit."""

from collections.abc import Iterator
from dataclasses import replace

from hftd.display.blocks import Block, Points
from hftd.display.summary import blocks_of
from hftd.reports.evaluation.plots import evaluation_plots
from hftd.reports.page import page_files, settings_block
from hftd.reports.small_print import about_episodes, about_the_source, about_warnings
from hftd.reports.style import Plot
from hftd.results.captions import Words
from hftd.results.evaluation.result import Evaluation
from hftd.results.log_result import options_of


def evaluation_report(result: Evaluation) -> dict[str, bytes]:
    """Return the report's files, by name."""
    answer, *tables = blocks_of(result)
    assert isinstance(answer, Points)
    sums = ["the names of actions", "the same sums under each candidate's weights"]
    policies = options_of(result).policies
    if policies and not policies.propensity:
        sums.append("sums of features by action")
    content: list[Block | Plot] = [
        *evaluation_plots(result),
        *tables,
        Points("Assumptions", list(_assumptions(result))),
        *about_the_source(result, sums),
        settings_block(result.options, folded=True),
    ]
    title = f"What if we had acted otherwise? {Words.of(result).title}"
    lead = replace(answer, points=[*answer.points, *about_warnings(result)])
    return page_files(title, result.warnings, content, lead, headlines=len(result.policies))


def _assumptions(result: Evaluation) -> Iterator[str]:
    yield result.assumption
    yield (
        "The features capture the state, and an action has the same effect on it at all sites. "
        "The checks test this, as far as their noise allows."
    )
    yield "A candidate changes the actions alone. Episodes would start as they did."
    yield from about_episodes(result)
    if len(result.policies) > 1:
        yield "Each interval is for one candidate. The best of many may owe its lead to chance."
    yield "Intervals are for these sites, and not for sites in general."
