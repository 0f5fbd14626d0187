"""The page of a fit: the answer first, then its figures, the tables and the small print."""

from collections.abc import Iterator
from dataclasses import replace

from hftd.display.blocks import Block, Points, Table
from hftd.display.summary import blocks_of
from hftd.reports.fit.plots import fit_plots
from hftd.reports.page import page_files, settings_block
from hftd.reports.small_print import about_episodes, about_the_source, about_warnings
from hftd.reports.style import Plot
from hftd.reports.wording import without_flags
from hftd.results.captions import Words
from hftd.results.fit.result import FitResult, took_rounds


def fit_report(result: FitResult) -> dict[str, bytes]:
    """Return the report's files, by name."""
    plots = fit_plots(result)
    answer, headline, *tables = blocks_of(result)
    assert isinstance(answer, Points)
    assert isinstance(headline, Table)
    content: list[Block | Plot] = [
        *(plot for plot in plots if not plot.technical),
        replace(headline, title="The figures in full"),
        *(without_flags(block) if isinstance(block, str) else block for block in tables),
        *(plot for plot in plots if plot.technical),
        Points("Assumptions", list(assumptions(result))),
        *about_the_source(result, ["changes to the model"] * took_rounds(result)),
        settings_block(result.options, folded=True),
    ]
    lead = replace(answer, points=[*answer.points, *about_warnings(result)])
    warnings = list(map(without_flags, result.warnings))
    return page_files(Words.of(result).title, warnings, content, lead)


def assumptions(result: FitResult) -> Iterator[str]:
    yield from about_episodes(result)
    if result.model.design.history:
        yield (
            "An episode's history tells what comes next in the same way at every date, and at "
            "ages that have not been observed. Seasons and trends are not allowed for."
        )
    yield (
        "What is expected of a site allows only for the model's features. Any other difference "
        "between its cases and the others' shows as its excess."
    )
    yield "The figures describe what was done in these data. A difference does not prove a cause."
    yield "Intervals are for these sites, and not for sites in general."
