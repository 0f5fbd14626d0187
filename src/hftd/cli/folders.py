"""Commands on folders."""

import shlex
from pathlib import Path
from typing import Any

import click

import hftd
from hftd.cli import flags
from hftd.cli.flags import PATH
from hftd.cli.output import print_json, show, working

stored = click.argument("folder", type=PATH, metavar="DIR", help="The --out of an earlier command.")


@click.command()
@stored
@click.option(
    "--out", type=PATH, metavar="DIR", help="A new folder for them, in place of that one."
)
@flags.as_json
def report(folder: Path, out: Path | None, as_json: bool) -> None:
    """Write one HTML page, and the figures as PNG and PDF."""
    with working("Drawing"):
        page = hftd.report(folder, out)
    if as_json:
        print_json({"page": str(page)})
    else:
        print(page)


@click.command()
@stored
@flags.threads
@flags.memory
@flags.ray
@flags.full
@flags.as_json
def resume(folder: Path, full: bool, as_json: bool, **keywords: Any) -> None:
    """Finish an interrupted run, fit, evaluation, rule, sweep or comparison."""
    with working("Resuming", folder) as progress:
        result = hftd.resume(folder, progress=progress, **keywords)
    show(result, as_json, folder, full)


@click.command()
@click.argument(
    "folder", type=PATH, required=False, metavar="[DIR]", help="A new folder, or else hftd-example."
)
@click.option("--out", type=PATH, metavar="DIR", help="The same as the argument.")
@flags.as_json
def example(folder: Path | None, out: Path | None, as_json: bool) -> None:
    """Write ready configurations and their data into a folder."""
    chosen = out or folder
    place = hftd.example(chosen) if chosen else hftd.example()
    if as_json:
        print_json({"folder": str(place)})
        return
    print(f"Wrote {place}. Try:")
    for name in ("flights.toml", "flights-wide.toml", "orders.toml", "trial.toml"):
        print(f"  hftd fit --config {shlex.quote(str(place / name))}")
    for name in ("repairs.toml", "sepsis.toml"):
        print(f"  hftd evaluate --config {shlex.quote(str(place / name))}")
    print(f"  hftd learn --config {shlex.quote(str(place / 'repairs.toml'))} --simple 2")
    print(f"  hftd compare {shlex.quote(str(place / 'simulation.toml'))}")


COMMANDS = (report, resume, example)
