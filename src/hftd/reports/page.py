"""`report`: one HTML page that needs nothing else, and the figures as files."""

import base64
from pathlib import Path

import jinja2

from hftd.core.errors import StorageError
from hftd.core.settings import PathLike, toml_bytes
from hftd.core.types import Json
from hftd.reports.figures import PLOTS, figure_files, rendered
from hftd.reports.summaries import SUMMARIES
from hftd.storage.files import require_unused, write_atomically
from hftd.storage.folders import Folder

PAGE = "report.html"
TITLES = {
    "run": "Federated TD run",
    "compare": "Comparison of methods",
    "sweep": "Sweep",
    "reproduce": "The HFTD paper, reproduced",
    "fit": "Federated value model",
}


def report(folder: PathLike, out: PathLike | None = None) -> Path:
    """Write the page and figures into a result's folder, or into `out`. Returns the page."""
    stored = Folder.open(Path(folder))
    if stored.kind not in TITLES:
        raise StorageError(f"{folder} holds work of the unknown kind '{stored.kind}'.")
    result, place = stored.result(), Path(out or folder)
    if place.resolve() != stored.path.resolve():
        require_unused(place)
    for name, data in report_files(stored.kind, result).items():
        if place != stored.path or name not in (stored.files or {}) or not (place / name).exists():
            write_atomically(place / name, data)
    return place / PAGE


def report_files(kind: str, result: Json) -> dict[str, bytes]:
    plots = [
        (
            plot,
            [
                base64.b64encode(rendered([panel], plot.height, ["png"])[0]).decode()
                for panel in plot.panels
            ],
        )
        for plot in PLOTS[kind](result)
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hftd.reports", "."), autoescape=True
    )
    page = environment.get_template("page.html").render(
        title=TITLES[kind],
        warnings=result["warnings"],
        blocks=SUMMARIES[kind](result),
        plots=plots,
        settings=toml_bytes(result.get("config") or result["options"]).decode(),
    )
    return {PAGE: page.encode(), **figure_files(kind, result)}
