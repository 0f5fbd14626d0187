"""The files of a report: one HTML page that needs nothing else, and the figures."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hftd.display.blocks import Block, Code, Points
from hftd.display.summary import as_html
from hftd.reports.figures import figure_files, rendered
from hftd.reports.style import Plot
from hftd.settings.table import toml_bytes
from hftd.types import Json

PAGE = "report.html"
_PACKED_ARRAY = re.compile(r'"npz:[\w+/=]{100,}"')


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
    headlines: int = 1,
) -> dict[str, bytes]:
    """Return the page and its figures. So many `headlines` of the `lead` are in bold."""
    blocks = [DrawnPlot.of(item) if isinstance(item, Plot) else item for item in content]
    page = as_html(
        "reports/page.html",
        title=title,
        lead=lead,
        headlines=headlines,
        warnings=warnings,
        blocks=blocks,
    )
    return {PAGE: page.encode(), **figure_files(item for item in content if isinstance(item, Plot))}


def settings_block(settings: Json, folded: bool = False) -> Code:
    text = _PACKED_ARRAY.sub('"(an array; config.toml has it)"', toml_bytes(settings).decode())
    return Code("Settings", text, folded)
