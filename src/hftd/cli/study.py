"""Commands for a fit across organisations."""

import shlex
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

import hftd
from hftd.cli import flags, logs
from hftd.cli.flags import PATH, CommandGroup, CommandWithOptions, Declarations
from hftd.cli.output import print_json, say, show, working
from hftd.settings.flag_text import assignments, comma_separated
from hftd.text.escaping import printable

Command = TypeVar("Command", bound=Callable[..., Any])


@click.group("study", cls=CommandGroup)
def group() -> None:
    """Fit or evaluate with each site on its own machine, over Flower."""
    # So that a terminated command still ends its children and removes its files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _study_options(*keys: str) -> Declarations:
    from hftd.study.settings import StudySettings

    return [*((StudySettings, key) for key in keys), *logs.evaluation_options()]


def _min_cell(default: int) -> Callable[[Command], Command]:
    purpose = "Each site pools or withholds cells of fewer episodes."
    return click.option(
        "--min-cell", type=int, default=default, show_default=True, metavar="N", help=purpose
    )


_site_folder = click.argument("folder", type=PATH, metavar="SITE_DIR", help="This site's folder.")
_site_log = click.argument(
    "data", type=PATH, required=False, help="Its log, unless site.toml names it."
)


@group.command()
@_site_folder
@flags.as_json
def keygen(folder: Path, as_json: bool) -> None:
    """Make a site's keys, on its own machine."""
    public = hftd.study.keygen(folder)
    if as_json:
        print_json({"public_key": str(public)})
    else:
        print(f"Send {public} to the coordinator. The other files in {folder} are private.")


@group.command(
    cls=CommandWithOptions,
    declared=lambda: _study_options("secure", "port", "quorum", "deadline", "wait", "time_budget"),
)
@click.argument("folder", type=PATH, metavar="STUDY_DIR", help="A new folder for the study.")
@logs.config
@click.option("--public-key", multiple=True, metavar="SITE=FILE", help="What a site's keygen made.")
@click.option("--sites", default="", metavar="A,B,C", help="Sites to make a key for, for a trial.")
@_min_cell(5)
@click.option("--address", metavar="HOST:PORT", help="Where other machines reach this one.")
@flags.as_json
def init(
    folder: Path, sites: str, public_key: Sequence[str], as_json: bool, **keywords: Any
) -> None:
    """Make a study folder: settings, certificates and a folder per site."""
    from hftd.study.enrolment import advice

    names = comma_separated(sites)
    keys = assignments("--public-key", public_key)
    folders = hftd.study.init(folder, names, public_keys=keys, **keywords)
    for sentence in advice(folder):
        say(sentence)
    if as_json:
        print_json({"sites": {name: str(path) for name, path in folders.items()}})
        return
    print(f"Start the coordinator:\n  hftd study serve {shlex.quote(str(folder))}")
    if keywords["address"]:
        print(f"  nginx -p {shlex.quote(str(folder.resolve()))} -c nginx.conf")
    if keys:
        print("Send these files to their sites, which put them in the folder with their keys:")
        for name in keys:
            print(f"  {printable(name)}: all in {folders[name]}")
    if keyed_here := [path for name, path in folders.items() if name not in keys]:
        print("Hand over these folders privately, since each holds a private key:")
        for path in keyed_here:
            print(f"  {path}")
    print("Each site checks what would leave it, and joins:")
    print("  hftd study preview ITS_FOLDER ITS_LOG.csv\n  hftd study join ITS_FOLDER ITS_LOG.csv")


@group.command()
@_site_folder
@_site_log
@click.option("--config", type=PATH, metavar="FILE", help="The study's options, if not fit.toml.")
@flags.as_json
def preview(folder: Path, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Show what would leave a site, without a network."""
    with working("Previewing"):
        result = hftd.study.preview(folder, data, config=config)
    show(result, as_json)


@group.command()
@click.argument("folder", type=PATH, metavar="STUDY_DIR", help="The folder that init made.")
@flags.out
@flags.full
@flags.as_json
def serve(folder: Path, out: Path | None, full: bool, as_json: bool) -> None:
    """Coordinate the study, or go on from its checkpoint."""
    with working("Coordinating") as progress:
        result = hftd.study.serve(folder, out=out, progress=progress, tell=say)
    show(result, as_json, out or folder / "result", full)


@group.command()
@_site_folder
@_site_log
@click.option("--key", type=PATH, metavar="FILE", help="The site's own private key.")
@flags.as_json
def join(folder: Path, data: Path | None, key: Path | None, as_json: bool) -> None:
    """Take part as a site, until the study is over."""
    with working("Taking part"):
        record = hftd.study.join(folder, data, key=key, tell=say)
    if as_json:
        from hftd.study.site_state import SiteState

        result = SiteState(record.parent).own_result()
        print_json({"record": str(record), "result": result and str(result)})


@group.command(cls=CommandWithOptions, declared=lambda: _study_options("secure", "time_budget"))
@logs.data
@logs.config
@_min_cell(1)
@flags.out
@flags.full
@flags.as_json
def rehearse(out: Path | None, full: bool, as_json: bool, **keywords: Any) -> None:
    """Run a whole study on this machine, from one file."""
    with working("Rehearsing") as progress:
        result = hftd.study.rehearse(out=out, progress=progress, tell=say, **keywords)
    show(result, as_json, out, full)
