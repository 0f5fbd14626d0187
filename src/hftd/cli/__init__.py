"""The command line: arguments in, tables and progress out."""

import sys

import click

import hftd
from hftd.cli import folders, logs, simulations, study
from hftd.cli.flags import CommandGroup
from hftd.cli.output import INTERRUPTED, say
from hftd.runtime.allocator import reuse_freed_memory


@click.group(
    cls=CommandGroup,
    commands=[*logs.COMMANDS, *simulations.COMMANDS, *folders.COMMANDS, study.group],
    context_settings={"max_content_width": 100},
)
@click.version_option(package_name="hftd", message="hftd %(version)s", help="Show the version.")
def app() -> None:
    """Federated policy evaluation: one value model from many sites that share no transition."""


def main() -> None:
    reuse_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        sys.exit(app.main(prog_name="hftd", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except (hftd.HftdError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say("Error: there is not enough memory. Give less --memory, or use a smaller problem.")
        sys.exit(1)
