"""Flags: those that several commands share, and those made from declared options."""

import typing
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from hftd.settings.table import Settings

PATH = click.Path(path_type=Path)
# It may be a URL, whose two slashes a `Path` would join.
LOCATION = click.Path(path_type=str)

out = click.option("--out", type=PATH, metavar="DIR", help="A new folder for the results.")
threads = click.option(
    "--threads", type=int, metavar="N", help="At most this many. The result is the same."
)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, and no more."
)
full = click.option("--full", is_flag=True, help="Print the tables too.")
memory = click.option(
    "--memory", metavar="SIZE", help="For the rows, such as 2GB. Beyond that they go to disk."
)
ray = click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster, or start one: 'local'.")

Keywords = dict[str, Any]
# Options, each as its table and its key.
Declarations = Sequence[tuple[type["Settings"], str]]


class CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in the order of their use, not of the alphabet."""
        return list(self.commands)


class CommandWithOptions(click.Command):
    """Has a flag for each of some declared options. Only those that are given are passed on.

    The declarations are loaded only when this very command is used, which keeps `--help` instant.
    """

    def __init__(self, *arguments: Any, declared: Callable[[], Declarations], **keywords: Any):
        super().__init__(*arguments, **keywords)
        self._declared = declared

    @cached_property
    def _flags(self) -> list[click.Parameter]:
        return [_flag(table, key) for table, key in self._declared()]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._flags, *super().get_params(ctx)]

    def invoke(self, ctx: click.Context) -> Any:
        for table, key in self._declared():
            value = ctx.params.pop(key)
            if ctx.get_parameter_source(key) is ParameterSource.COMMANDLINE:
                parse = table.declared()[key].parse
                ctx.params[key] = parse(value) if parse else value
        return super().invoke(ctx)


def _flag(table: type["Settings"], key: str) -> click.Option:
    option = table.declared()[key]
    field = table.model_fields[key]
    flag = table.flag(key)
    if field.annotation is bool:
        is_on = field.default is True
        spelling = f"{flag}/--no-{flag[2:]}" if is_on else flag
        return click.Option(
            [spelling], is_flag=True, default=is_on, show_default=True, help=option.help
        )
    has_default = not field.is_required() and field.default not in (None, [], {})
    return click.Option(
        [flag],
        type=str if option.parse else _plain_type(field.annotation),
        multiple=option.repeated,
        metavar=option.metavar or "|".join(table.choices(key)),
        help=f"{option.help}  [default: {field.default}]" if has_default else option.help,
    )


def _plain_type(annotation: Any) -> type:
    """int or float, if the annotation is one, or is one or None. Otherwise str."""
    if annotation in (int, float):
        return typing.cast(type, annotation)
    inner = [_plain_type(argument) for argument in typing.get_args(annotation)]
    return inner[0] if inner else str
