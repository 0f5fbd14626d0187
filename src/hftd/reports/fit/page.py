"""The page of a fit: the answer first, then its figures, the tables and the small print."""

from dataclasses import replace

from hftd.display.blocks import Block, Points, Table
from hftd.display.summary import blocks_of
from hftd.reports.fit import sentences
from hftd.reports.fit.plots import fit_plots
from hftd.reports.page import page_files, settings_block
from hftd.reports.small_print import about_the_source
from hftd.reports.style import Plot
from hftd.results.captions import Words
from hftd.results.fit.result import FitResult, took_rounds


def fit_report(result: FitResult) -> dict[str, bytes]:
    """Return the report's files, by name."""
    plots = fit_plots(result)
    headline, *tables = blocks_of(result)
    assert isinstance(headline, Table)
    content: list[Block | Plot] = [
        *(plot for plot in plots if not plot.technical),
        replace(headline, title="The figures in full"),
        *tables,
        *(plot for plot in plots if plot.technical),
        Points("Assumptions", list(sentences.assumptions(result))),
        *about_the_source(result, ["changes to the model"] * took_rounds(result)),
        settings_block(result.options, folded=True),
    ]
    return page_files(Words.of(result).title, result.warnings, content, sentences.answer(result))
