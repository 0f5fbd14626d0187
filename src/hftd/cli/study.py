"""Commands for a fit across organisations."""

import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer

from hftd.cli.arguments import AsJson, Out, names, new_app, pairs
from hftd.cli.fit_arguments import Keywords, with_fit_options
from hftd.cli.logs import Data
from hftd.cli.output import print_json, say, show, working

app = new_app("Fit with each site on its own machine, over Flower.")

Study = Annotated[Path, typer.Argument(metavar="STUDY_DIR")]
TimeBudget = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Each site takes as many local steps as it manages."),
]


@app.callback()
def _clean_up_when_terminated() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@app.command()
@with_fit_options
def init(
    options: Keywords,
    folder: Study,
    sites: Annotated[str, typer.Option(metavar="A,B,C", help="The sites to make a key for.")] = "",
    public_key: Annotated[
        list[str] | None, typer.Option(metavar="SITE=FILE", help="A site's own public key.")
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where other machines reach this one.")
    ] = None,
    port: Annotated[int, typer.Option(help="Flower's own port, on loopback.")] = 9092,
    quorum: Annotated[
        int | None, typer.Option(help="Sites needed in a round. By default, over half.")
    ] = None,
    deadline: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a round waits for a site.")
    ] = 120,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the start waits for all sites.")
    ] = 600,
    time_budget: TimeBudget = None,
    as_json: AsJson = False,
) -> None:
    """Make a study folder: settings, certificates and a key per site."""
    from hftd import study

    folders = study.init(
        folder,
        names(sites),
        public_keys=pairs("--public-key", public_key),
        address=address,
        port=port,
        quorum=quorum,
        deadline=deadline,
        wait=wait,
        time_budget=time_budget,
        **options,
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


@app.command()
def serve(folder: Study, out: Out = None, as_json: AsJson = False) -> None:
    """Coordinate the study, or go on from its checkpoint."""
    from hftd import study

    with working("Coordinating") as progress:
        result = study.serve(folder, out=out, progress=progress, tell=say)
    show("fit", result, as_json, out or folder / "result")


@app.command()
def join(
    folder: Annotated[Path, typer.Argument(metavar="SITE_DIR")],
    data: Annotated[
        Path | None, typer.Argument(help="This site's log, unless site.toml names it.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The site's own private key.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take part as a site, until the study is over."""
    from hftd import study

    with working("Taking part"):
        record = study.join(folder, data, key=key, tell=say)
    if as_json:
        print_json({"record": str(record)})


@app.command()
@with_fit_options
def rehearse(
    options: Keywords,
    data: Data = None,
    time_budget: TimeBudget = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run a whole study on this machine, from one file."""
    from hftd import study

    with working("Rehearsing") as progress:
        result = study.rehearse(
            data or None, time_budget=time_budget, out=out, progress=progress, tell=say, **options
        )
    show("fit", result, as_json, out)
