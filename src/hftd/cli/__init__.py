"""The command line: arguments in, tables and progress out."""

import sys
from typing import Annotated

import typer

import hftd
from hftd.cli import folders, logs, simulations, study
from hftd.cli.arguments import new_app
from hftd.cli.output import say

app = new_app(
    "Federated policy evaluation: one value model from many sites, without sharing a transition."
)
for _command in (*logs.COMMANDS, *simulations.COMMANDS, *folders.COMMANDS):
    app.command()(_command)
app.add_typer(study.app, name="study")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"hftd {metadata.version('hftd')}")
        raise typer.Exit


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="hftd")
    except (hftd.HftdError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say("Error: there is not enough memory. Use fewer agents, states, features or repeats.")
        sys.exit(1)
