"""A report's files: one HTML page that needs nothing else, and each figure as PNG and PDF.

No window opens, and Matplotlib's global state is left alone."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from hftd.display.blocks import Block, Code, Points
from hftd.display.summary import as_html
from hftd.reports.style import Panel, Plot
from hftd.settings.table import toml_bytes
from hftd.types import Json

PANEL_WIDTH = 4.6
DPI = 150
_WITHOUT_DATE: Json = {"png": {}, "pdf": {"CreationDate": None}}
PAGE = "report.html"
_PACKED_ARRAY = re.compile(r'"npz:[\w+/=]{100,}"')


def rendered(
    panels: Sequence[Panel], height: float, formats: Sequence[str], title: str = ""
) -> list[bytes]:
    figure = Figure((PANEL_WIDTH * len(panels), height + 0.3 * bool(title)), layout="constrained")
    if title:
        figure.suptitle(title.replace("$", r"\$"), wrap=True)
    files = []
    with warnings.catch_warnings():
        # Such as a letter that the font lacks; the tables still show it.
        warnings.simplefilter("ignore", UserWarning)
        row = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, panel in zip(row, panels, strict=True):
            panel(axes)
        for kind in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=DPI, metadata=_WITHOUT_DATE[kind])
            files.append(buffer.getvalue())
    return files


def figure_files(plots: Iterable[Plot]) -> dict[str, bytes]:
    """Return each plot as PNG and as PDF, by the files' names."""
    formats = list(_WITHOUT_DATE)
    files: dict[str, bytes] = {}
    for plot in plots:
        names = [f"{plot.name}.{suffix}" for suffix in formats]
        contents = rendered(plot.panels, plot.height, formats, plot.title)
        files |= dict(zip(names, contents, strict=True))
    return files


@dataclass(frozen=True)
class DrawnPlot:
    """A plot whose panels are drawn, as PNG in Base64."""

    title: str
    caption: str
    images: list[str]

    @classmethod
    def of(cls, plot: Plot) -> "DrawnPlot":
        images = (rendered([panel], plot.height, ["png"])[0] for panel in plot.panels)
        return cls(plot.title, plot.caption, [base64.b64encode(png).decode() for png in images])


def page_files(
    title: str,
    warnings: Sequence[str],
    content: Sequence[Block | Plot],
    lead: Points | None = None,
) -> dict[str, bytes]:
    """Return the page and its figures. The first point of the `lead` is the headline."""
    blocks = [DrawnPlot.of(item) if isinstance(item, Plot) else item for item in content]
    page = as_html(
        "reports/page.html",
        title=title,
        lead=lead,
        warnings=warnings,
        blocks=blocks,
    )
    return {PAGE: page.encode(), **figure_files(item for item in content if isinstance(item, Plot))}


def settings_block(settings: Json, folded: bool = False) -> Code:
    text = _PACKED_ARRAY.sub('"(an array; config.toml has it)"', toml_bytes(settings).decode())
    return Code("Settings", text, folded)
