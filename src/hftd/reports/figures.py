"""Plots as PNG and PDF bytes. No window opens, and Matplotlib's global state is left alone."""

import io
import warnings
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure

from hftd.reports.style import Panel, Plot
from hftd.types import Json

PANEL_WIDTH = 4.6
DPI = 150
_WITHOUT_DATE: Json = {"png": {}, "pdf": {"CreationDate": None}}


def rendered(
    panels: Sequence[Panel], height: float, formats: Sequence[str], title: str = ""
) -> list[bytes]:
    figure = Figure((PANEL_WIDTH * len(panels), height + 0.3 * bool(title)), layout="constrained")
    if title:
        figure.suptitle(title, wrap=True)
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
