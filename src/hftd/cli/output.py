"""Results go to standard output; progress, warnings and errors go to standard error."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hftd.runtime import compiling
from hftd.text.escaping import printable

if TYPE_CHECKING:
    from hftd.display.summary import Summarised


# The status of a program that Ctrl-C has ended.
INTERRUPTED = 130


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def working(
    label: str, folder: Path | None = None
) -> Iterator[Callable[[float, float], None] | None]:
    """A progress bar on a terminal. What a policy or a library prints is kept off stdout."""
    try:
        with redirect_stdout(sys.stderr):
            if not sys.stderr.isatty():
                yield None
                return
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task(label, total=None)
                labels = {False: label, True: f"{label}: compiling"}
                with compiling.heard_by(lambda state: bar.update(task, description=labels[state])):
                    yield lambda done, total: bar.update(task, completed=done, total=total)
    except KeyboardInterrupt:
        if folder is not None and (folder / "manifest.json").exists():
            say(f"Stopped. Go on with: hftd resume {shlex.quote(str(folder))}")
        else:
            say("Stopped.")
        sys.exit(INTERRUPTED)


def show(result: "Summarised", as_json: bool, out: Path | None = None, full: bool = False) -> None:
    from hftd.display.summary import blocks_of, brief_of, print_blocks, warnings_of

    if as_json:
        print_json(result.to_dict())
    else:
        print_blocks(blocks_of(result) if full else brief_of(result), sys.stdout)
    sys.stdout.flush()
    warn(warnings_of(result))
    if out is not None:
        say(f"Saved in {out}. For a page with figures: hftd report {shlex.quote(str(out))}")


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields, allow_nan=False))


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
