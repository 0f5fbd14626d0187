"""Commands for a fit across organisations."""

import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import hftd
from hftd.cli import flags, logs
from hftd.cli.flags import PATH, CommandGroup, CommandWithOptions, Declarations, Keywords
from hftd.cli.output import print_json, say, show, working
from hftd.flag_text import assignments, comma_separated

if TYPE_CHECKING:
    from hftd.results import Result


@click.group("study", cls=CommandGroup)
def group() -> None:
    """Fit or evaluate with each site on its own machine, over Flower."""
    # So that a terminated command still ends its children and removes its files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _study_options(*keys: str) -> Declarations:
    from hftd.study.settings import StudySettings

    return [*((StudySettings, key) for key in keys), *logs.evaluation_options()]


def _kind(result: "Result") -> str:
    return "evaluate" if isinstance(result, hftd.Evaluation) else "fit"


@group.command(
    cls=CommandWithOptions,
    declared=lambda: _study_options("port", "quorum", "deadline", "wait", "time_budget"),
)
@click.argument("folder", type=PATH, metavar="STUDY_DIR", help="A new folder for the study.")
@logs.config
@click.option("--sites", default="", metavar="A,B,C", help="The sites to make a key for.")
@click.option("--public-key", multiple=True, metavar="SITE=FILE", help="A site's own public key.")
@click.option("--address", metavar="HOST:PORT", help="Where other machines reach this one.")
@flags.as_json
def init(
    folder: Path,
    config: Path | None,
    sites: str,
    public_key: Sequence[str],
    address: str | None,
    as_json: bool,
    options: Keywords,
) -> None:
    """Make a study folder: settings, certificates and a key per site."""
    names = comma_separated(sites)
    keys = assignments("--public-key", public_key)
    folders = hftd.study.init(
        folder, names, public_keys=keys, address=address, config=config, **options
    )
    if as_json:
        print_json({"sites": {name: str(own) for name, own in folders.items()}})
        return
    print(f"Start the coordinator:\n  hftd study serve {shlex.quote(str(folder))}")
    if address:
        print(f"  nginx -p {shlex.quote(str(folder.resolve()))} -c nginx.conf")
    print("Hand each site its folder, privately. There, they run:")
    for own in folders.values():
        print(f"  hftd study join {shlex.quote(str(own))} THEIR_LOG.csv")


@group.command()
@click.argument("folder", type=PATH, metavar="STUDY_DIR", help="The folder that init made.")
@flags.out
@flags.as_json
def serve(folder: Path, out: Path | None, as_json: bool) -> None:
    """Coordinate the study, or go on from its checkpoint."""
    with working("Coordinating") as progress:
        result = hftd.study.serve(folder, out=out, progress=progress, tell=say)
    show(_kind(result), result, as_json, out or folder / "result")


@group.command()
@click.argument(
    "folder", type=PATH, metavar="SITE_DIR", help="The folder that this site was given."
)
@click.argument("data", type=PATH, required=False, help="Its log, unless site.toml names it.")
@click.option("--key", type=PATH, metavar="FILE", help="The site's own private key.")
@flags.as_json
def join(folder: Path, data: Path | None, key: Path | None, as_json: bool) -> None:
    """Take part as a site, until the study is over."""
    with working("Taking part"):
        record = hftd.study.join(folder, data, key=key, tell=say)
    if as_json:
        print_json({"record": str(record)})


@group.command(cls=CommandWithOptions, declared=lambda: _study_options("time_budget"))
@logs.data
@logs.config
@flags.out
@flags.as_json
def rehearse(
    data: tuple[Path, ...], config: Path | None, out: Path | None, as_json: bool, options: Keywords
) -> None:
    """Run a whole study on this machine, from one file."""
    with working("Rehearsing") as progress:
        result = hftd.study.rehearse(
            data or None, config=config, out=out, progress=progress, tell=say, **options
        )
    show(_kind(result), result, as_json, out)
