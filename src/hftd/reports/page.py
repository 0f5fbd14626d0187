"""The files of a report: one HTML page that needs nothing else, and the figures."""

import base64
import re
from dataclasses import dataclass, replace

from hftd.reports import evaluation_summary, evaluation_words, fit_words
from hftd.reports.blocks import Block, Code, Table
from hftd.reports.figures import PLOTS, figure_files, rendered
from hftd.reports.fit_words import Provenance, Words
from hftd.reports.style import Plot
from hftd.reports.summaries import SUMMARIES
from hftd.reports.summary import as_html
from hftd.settings import toml_bytes
from hftd.types import Json

PAGE = "report.html"
_PACKED_ARRAY = re.compile(r'"npz:[\w+/=]{100,}"')
TITLES = {
    "run": "Federated TD run",
    "compare": "Comparison of methods",
    "sweep": "Sweep",
    "reproduce": "The HFTD paper, reproduced",
}


@dataclass(frozen=True)
class Figure:
    """A plot whose panels are drawn, as PNG in Base64."""

    title: str
    caption: str
    images: list[str]

    @classmethod
    def of(cls, plot: Plot) -> "Figure":
        images = (rendered([panel], plot.height, ["png"])[0] for panel in plot.panels)
        return cls(plot.title, plot.caption, [base64.b64encode(own).decode() for own in images])


def report_files(kind: str, result: Json) -> dict[str, bytes]:
    """Of a simulation: the tables, and then the figures."""
    blocks = [*SUMMARIES[kind](result), *map(Figure.of, PLOTS[kind](result)), _settings(result)]
    page = as_html("page.html", title=TITLES[kind], warnings=result["warnings"], blocks=blocks)
    return {PAGE: page.encode(), **figure_files(kind, result)}


def fit_report_files(result: Json, provenance: Provenance) -> dict[str, bytes]:
    """The answer first, then the figures behind it, the tables, and the small print."""
    plots = PLOTS["fit"](result)
    headline, *tables = SUMMARIES["fit"](result)
    assert isinstance(headline, Table)
    blocks: list[Block | Figure] = [Figure.of(plot) for plot in plots if not plot.technical]
    blocks += [replace(headline, title="The figures in full"), *tables]
    blocks += [Figure.of(plot) for plot in plots if plot.technical]
    blocks += [*fit_words.small_print(result, provenance), replace(_settings(result), folded=True)]
    page = as_html(
        "page.html",
        title=Words.of(result["options"]).title,
        lead=fit_words.answer(result),
        warnings=result["warnings"],
        blocks=blocks,
    )
    return {PAGE: page.encode(), **figure_files("fit", result)}


def evaluation_report_files(result: Json, provenance: Provenance) -> dict[str, bytes]:
    """A sentence for each candidate first, and then as for a fit."""
    blocks: list[Block | Figure] = [Figure.of(plot) for plot in PLOTS["evaluate"](result)]
    blocks += evaluation_summary.tables(result)
    blocks += evaluation_words.small_print(result, provenance)
    page = as_html(
        "page.html",
        title=evaluation_words.title(result),
        lead=evaluation_words.answer(result, with_warnings=True),
        headlines=len(result["policies"]),
        warnings=result["warnings"],
        blocks=[*blocks, replace(_settings(result), folded=True)],
    )
    return {PAGE: page.encode(), **figure_files("evaluate", result)}


def _settings(result: Json) -> Code:
    text = toml_bytes(result.get("config") or result["options"]).decode()
    return Code("Settings", _PACKED_ARRAY.sub('"(an array; config.toml has it)"', text))
