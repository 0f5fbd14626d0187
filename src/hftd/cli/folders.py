"""Commands on folders."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import hftd
from hftd.cli.arguments import AsJson, Out, Ray, Threads
from hftd.cli.output import print_json, show, working

Stored = Annotated[Path, typer.Argument(metavar="DIR", help="The --out of an earlier command.")]


def report(folder: Stored, out: Out = None, as_json: AsJson = False) -> None:
    """Write one HTML page, and the figures as PNG and PDF."""
    with working("Drawing"):
        page = hftd.report(folder, out)
    print_json({"page": str(page)}) if as_json else print(page)


def resume(
    folder: Stored, threads: Threads = None, ray: Ray = None, as_json: AsJson = False
) -> None:
    """Finish an interrupted run, fit, sweep or comparison."""
    from hftd.storage.folders import Folder

    with working("Resuming", folder) as progress:
        result = hftd.resume(folder, threads=threads, ray=ray, progress=progress)
    show(Folder.open(folder).kind, result, as_json, folder)


def example(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("hftd-example"),
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Write ready configurations and their data into a folder."""
    place = hftd.example(out or folder)
    if as_json:
        print_json({"folder": str(place)})
        return
    print(f"Wrote {place}. Try:")
    print(f"  hftd fit --config {shlex.quote(str(place / 'flights.toml'))}")
    print(f"  hftd compare {shlex.quote(str(place / 'simulation.toml'))}")


COMMANDS = (report, resume, example)
