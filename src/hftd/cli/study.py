"""Commands for a fit across organisations."""

import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import hftd
from hftd.cli import flags, logs
from hftd.cli.flags import PATH, CommandGroup, CommandWithOptions, Declarations
from hftd.cli.output import print_json, say, show, working
from hftd.settings.flag_text import assignments, comma_separated
from hftd.text.escaping import printable


@click.group("study", cls=CommandGroup)
def group() -> None:
    """Fit, evaluate or learn with each site on its own machine, over Flower."""
    # So that a terminated command still ends its children and removes its files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _study_options(*keys: str) -> Declarations:
    from hftd.study.settings import StudySettings

    return [*((StudySettings, key) for key in keys), *logs.learning_options()]


def _site_options(*keys: str) -> Declarations:
    from hftd.study.settings import SiteSettings

    return [(SiteSettings, key) for key in ("min_cell", "min_episodes", *keys)]


_study_folder = click.argument(
    "folder", type=PATH, metavar="STUDY_DIR", help="The folder that init made."
)
_public_key = click.option(
    "--public-key", multiple=True, metavar="SITE=FILE", help="What a site's keygen made."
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
    declared=lambda: [
        *_site_options(),
        *_study_options("secure", "port", "deadline", "wait", "time_budget"),
    ],
)
@click.argument("folder", type=PATH, metavar="STUDY_DIR", help="A new folder for the study.")
@logs.config
@_public_key
@click.option("--sites", default="", metavar="A,B,C", help="Sites whose keys are yet to come.")
@click.option("--address", metavar="HOST:PORT", help="Where other machines reach this one.")
@flags.as_json
def init(
    folder: Path, sites: str, public_key: Sequence[str], as_json: bool, **keywords: Any
) -> None:
    """Make a study folder: settings, certificates and a folder per site."""
    keys = assignments("--public-key", public_key)
    folders = hftd.study.init(folder, comma_separated(sites), public_keys=keys, **keywords)
    _print_next_steps(folder, folders, as_json)


@group.command()
@_study_folder
@_public_key
@flags.as_json
def enrol(folder: Path, public_key: Sequence[str], as_json: bool) -> None:
    """Add the public keys that sites have sent since init."""
    folders = hftd.study.enrol(folder, assignments("--public-key", public_key))
    _print_next_steps(folder, folders, as_json)


def _print_next_steps(folder: Path, folders: dict[str, Path], as_json: bool) -> None:
    from hftd.study.settings import StudySettings

    if as_json:
        print_json({"sites": {name: str(path) for name, path in folders.items()}})
        return
    study = StudySettings.read(folder)
    quoted = shlex.quote(str(folder))
    if keyless := [printable(name) for name, key in study.sites.items() if not key]:
        print(f"These sites have yet to make their keys, each by itself: {', '.join(keyless)}.")
        print("  hftd study keygen ITS_FOLDER\nWhen they have sent you site.key.pub, go on with:")
        print(f"  hftd study enrol {quoted} --public-key SITE=FILE ...")
        return
    print("Send these files to their sites, which put them in the folder with their keys:")
    for name, path in folders.items():
        print(f"  {printable(name)}: all in {path}")
    if study.secure:
        print("Each site previews, compares the fingerprint with the other sites, and joins:")
    else:
        print("Each site that allows open sums sets secure = false in its site.toml, and runs:")
    confirming = " --fingerprint FINGERPRINT" if study.secure else ""
    print("  hftd study preview ITS_FOLDER ITS_LOG.csv")
    print(f"  hftd study join ITS_FOLDER ITS_LOG.csv{confirming}")
    print(f"Start the coordinator:\n  hftd study serve {quoted}")
    if (folder / "nginx.conf").exists():
        print(f"  nginx -p {shlex.quote(str(folder.resolve()))} -c nginx.conf")


@group.command()
@_site_folder
@_site_log
@click.option("--config", type=PATH, metavar="FILE", help="The study's options, if not fit.toml.")
@flags.as_json
def preview(folder: Path, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Show what would leave a site. It then answers this plan and no other."""
    with working("Previewing"):
        result = hftd.study.preview(folder, data, config=config)
    show(result, as_json)


@group.command()
@_study_folder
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
@click.option("--fingerprint", help="The roster's, once you have compared it with the other sites.")
@click.option("--key", type=PATH, metavar="FILE", help="The site's own private key.")
@flags.as_json
def join(
    folder: Path, data: Path | None, fingerprint: str | None, key: Path | None, as_json: bool
) -> None:
    """Take part as a site, until the study is over."""
    with working("Taking part"):
        record = hftd.study.join(folder, data, fingerprint=fingerprint, key=key, tell=say)
    if as_json:
        from hftd.study.site_state import SiteState

        result = SiteState(record.parent).own_result()
        print_json({"record": str(record), "result": result and str(result)})


@group.command(
    cls=CommandWithOptions,
    declared=lambda: [*_site_options("own_levels"), *_study_options("secure", "time_budget")],
)
@logs.data
@logs.config
@flags.out
@flags.full
@flags.as_json
def rehearse(out: Path | None, full: bool, as_json: bool, **keywords: Any) -> None:
    """Run a whole study on this machine, from one file."""
    with working("Rehearsing") as progress:
        result = hftd.study.rehearse(out=out, progress=progress, tell=say, **keywords)
    show(result, as_json, out, full)
