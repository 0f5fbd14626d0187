"""`report`: one HTML page that needs nothing else, and the figures as files."""

import base64
from pathlib import Path

import jinja2

from hftd.errors import StorageError
from hftd.reports.figures import PLOTS, figure_files, rendered
from hftd.reports.style import Plot
from hftd.reports.summaries import SUMMARIES
from hftd.settings import toml_bytes
from hftd.storage.files import require_unused, write_atomically
from hftd.storage.folders import Folder
from hftd.types import Json, PathLike

PAGE = "report.html"
TITLES = {
    "run": "Federated TD run",
    "compare": "Comparison of methods",
    "sweep": "Sweep",
    "reproduce": "The HFTD paper, reproduced",
    "fit": "Federated value model",
}


def report(folder: PathLike, out: PathLike | None = None) -> Path:
    """Write one HTML page that needs nothing else, and the figures as PNG and PDF.

    Args:
        folder: The `out` of a finished `run`, `compare`, `sweep`, `reproduce` or `fit`.
        out: A new folder to write into, in place of that one.

    Returns:
        The path of the page.

    Examples:
        >>> result = hftd.run(out="first")
        >>> hftd.report("first").name
        'report.html'
    """
    stored = Folder.open(Path(folder))
    if stored.kind not in TITLES:
        raise StorageError(f"{folder} holds work of the unknown kind '{stored.kind}'.")
    result = stored.result()
    place = Path(out or folder)
    if place.resolve() != stored.path.resolve():
        require_unused(place)
    for name, data in report_files(stored.kind, result).items():
        if place != stored.path or name not in (stored.files or {}) or not (place / name).exists():
            write_atomically(place / name, data)
    return place / PAGE


def _embedded_panels(plot: Plot) -> list[str]:
    images = (rendered([panel], plot.height, ["png"])[0] for panel in plot.panels)
    return [base64.b64encode(image).decode() for image in images]


def report_files(kind: str, result: Json) -> dict[str, bytes]:
    plots = [(plot, _embedded_panels(plot)) for plot in PLOTS[kind](result)]
    loader = jinja2.PackageLoader("hftd.reports", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    page = environment.get_template("page.html").render(
        title=TITLES[kind],
        warnings=result["warnings"],
        blocks=SUMMARIES[kind](result),
        plots=plots,
        settings=toml_bytes(result.get("config") or result["options"]).decode(),
    )
    return {PAGE: page.encode(), **figure_files(kind, result)}
