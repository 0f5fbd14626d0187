"""Blocks as text for a terminal, and as HTML for a page or a notebook."""

import io
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from hftd.display.blocks import Block, Points, Table
from hftd.text.escaping import printable
from hftd.types.result import Result

WIDTH_WITHOUT_TERMINAL = 120


class Summary(str):
    """Text that a Python prompt shows without quotes, and a notebook as tables."""

    _blocks: Sequence[Block] = ()
    _warnings: Sequence[str] = ()

    @classmethod
    def of(cls, blocks: Sequence[Block], warnings: Sequence[str]) -> Self:
        text = io.StringIO()
        print_blocks([*blocks, *(f"Warning: {warning}" for warning in warnings)], text)
        summary = cls("\n".join(line.rstrip() for line in text.getvalue().splitlines()))
        summary._blocks = blocks
        summary._warnings = warnings
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html("display/notebook.html", blocks=self._blocks, warnings=self._warnings)


class Summarised(Result):
    """A result that a command prints as tables. A notebook shows them too."""

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

    def _summary(self, full: bool = True) -> Summary:
        return Summary.of(self._blocks() if full else self._brief(), warnings_of(self))

    def _brief(self) -> list[Block]:
        return self._blocks()

    @abstractmethod
    def _blocks(self) -> list[Block]: ...


def blocks_of(result: Summarised) -> list[Block]:
    """Return the tables and sentences of a result's summary."""
    return result._blocks()


def brief_of(result: Summarised) -> list[Block]:
    """Return what a command prints unless it is asked for all."""
    return result._brief()


def warnings_of(result: Summarised) -> list[str]:
    """Return its warnings. An analysis and a plan have none."""
    return getattr(result, "warnings", [])


def as_html(template: str, **content: Any) -> str:
    import jinja2

    loader = jinja2.PackageLoader("hftd", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    return environment.get_template(template).render(**content)


def print_blocks(blocks: Sequence[Block], file: Any) -> None:
    for previous, block in itertools.pairwise([None, *blocks]):
        if isinstance(previous, str) and not isinstance(block, str):
            print(file=file)
        if isinstance(block, Table):
            _print_table(block, file)
        elif isinstance(block, Points):
            lines = [block.title, *(f" {point}" for point in block.points), ""]
            print(printable("\n".join(lines)), file=file)
        else:
            print(printable(str(block)), file=file)


def _print_table(table: Table, file: Any) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    width = None if file.isatty() else WIDTH_WITHOUT_TERMINAL
    console = Console(file=file, width=width, force_jupyter=False, force_terminal=file.isatty())
    shown = RichTable(
        box=box.SIMPLE_HEAD, show_header=bool(table.header), show_edge=False, collapse_padding=True
    )
    for index, name in enumerate(table.header or ["", ""]):
        justify: Any = "left" if index in table.prose else "right"
        shown.add_column(Text(printable(name)), justify=justify, overflow="fold")
    for row in table.cells:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(printable(table.title), "bold"), shown)
    console.print(Text(printable(table.caption.strip()) + "\n" * bool(table.caption), "dim"))
