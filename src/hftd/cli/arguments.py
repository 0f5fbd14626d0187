"""Arguments that several commands share, and the values written in them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from hftd.core.errors import InputError

Config = Annotated[
    Path | None,
    typer.Argument(metavar="[CONFIG.toml]", help="Without one, the gridworld.", show_default=False),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one key, like training.rounds=50."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder for the results.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="At most this many. The result is the same.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on a Ray cluster, or start one with 'local'."),
]


def new_app(purpose: str) -> typer.Typer:
    # Plain help needs no Rich, whose import would take longer than all the rest.
    return typer.Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def toml_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        try:
            return (
                float(text)
                if text.strip()[:1] == "."
                else {"true": True, "false": False}[text.lower()]
            )
        except (ValueError, KeyError):
            return text.strip()
    return value


def pairs(option: str, items: list[str] | None) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise InputError(f"{option} takes NAME=VALUE, but got '{item}'.")
    return {key.strip(): value for key, _, value in (item.partition("=") for item in items or [])}


def overrides(items: list[str] | None) -> dict[str, Any]:
    return {key: toml_value(value) for key, value in pairs("--set", items).items()}


def value_list(text: str) -> list[Any]:
    """Values with commas between them, with or without brackets around them."""
    values = toml_value(text) if text.lstrip().startswith("[") else None
    values = values if isinstance(values, list) else toml_value(f"[{text}]")
    return (
        values
        if isinstance(values, list)
        else [toml_value(part) for part in names(text.strip("[] "))]
    )


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
