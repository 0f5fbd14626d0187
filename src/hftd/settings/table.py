"""Options, each declared once, and tables of them that are checked with clear messages.

A field of a `Settings` class gives an option's key, type, bounds and default, and its `Option`
gives the words. Flags, keywords, error messages and the reference page all come from there.
"""

import json
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hftd.errors import InputError, suggestion
from hftd.text.decoding import read_text
from hftd.text.nesting import parsed_toml, too_deep
from hftd.types import Json, PathLike

LONGEST_SHOWN_VALUE = 60


@dataclass(frozen=True)
class Option:
    """The words of an option, and how its flag is read.

    Attributes:
        help: What it does, in a sentence or two.
        must_be: Completes "It must be …". A switch or a choice of words needs none.
        metavar: Stands for the value in `--help`.
        parse: Turns the flag's text into the value, where the field's type does not say how.
        repeated: Whether the flag may be given many times. `parse` then gets all its texts.
    """

    help: str
    must_be: str | None = None
    metavar: str | None = None
    parse: Callable[[Any], Any] | None = None
    repeated: bool = False


Version = Annotated[
    Literal[1], Option("The version of the file's format.", "1; a later version needs a newer hftd")
]
Seed = Annotated[int, Field(ge=0)]
FROM_ZERO = "a whole number, 0 or more"
FROM_ONE = "a whole number of at least 1"


class Settings(BaseModel):
    """A table of options."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, strict=True, defer_build=True
    )

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "", **tables: "Settings") -> Self:
        """Return checked settings from a user's values.

        `tables` are inner tables that have been checked already.
        """
        values = plain(values)
        try:
            return cls.model_validate({**values, **tables})
        except ValidationError as error:
            raise InputError(_explain(cls, values, error, prefix)) from None

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """The options by key, in the order of their declaration."""
        return {
            key: note
            for key, field in cls.model_fields.items()
            for note in field.metadata
            if isinstance(note, Option)
        }

    @staticmethod
    def flag(key: str) -> str:
        return "--" + key.replace("_", "-")

    @classmethod
    def choices(cls, key: str) -> list[str]:
        """The words that an option's type lists, if any."""
        kinds = _nested_types(cls.model_fields[key].annotation)
        return [kind for kind in kinds if isinstance(kind, str)]

    @classmethod
    def requirement(cls, key: str) -> str:
        """Completes "It must be …"."""
        if stated := cls.declared()[key].must_be:
            return stated
        if cls.model_fields[key].annotation is bool:
            return "true or false"
        *others, last = (f"'{word}'" for word in cls.choices(key))
        return f"{', '.join(others)} or {last}"

    def as_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True, serialize_as_any=True)

    def changes(self) -> Json:
        """The options that differ from their defaults. A new option leaves this as it was."""
        return self.model_dump(mode="json", exclude_defaults=True, serialize_as_any=True)


def plain(values: Mapping[str, Any]) -> Json:
    """A deep copy in which tuples, arrays and paths have become lists and strings."""

    def convert(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    try:
        return dict(json.loads(json.dumps(dict(values), default=convert)))
    except RecursionError:
        raise too_deep("A setting") from None


def read_toml(path: PathLike) -> Json:
    try:
        return parsed_toml(str(path), read_text(Path(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def toml_bytes(values: Json) -> bytes:
    return tomli_w.dumps(values).encode()


def _explain(table: type[Settings], values: Json, error: ValidationError, prefix: str) -> str:
    problems = error.errors()
    unknown_keys = [problem["loc"] for problem in problems if problem["type"] == "extra_forbidden"]
    if unknown_keys:
        return _unknown_key(table, str(unknown_keys[0][0]), str(unknown_keys[0][-1]), prefix)
    # Each kind of value that a key may have gives a problem of its own.
    of_first_key = [problem for problem in problems if problem["loc"][:1] == problems[0]["loc"][:1]]
    if worded := [problem for problem in of_first_key if problem["type"] == "value_error"]:
        return str(worded[0]["ctx"]["error"])
    key = str(problems[0]["loc"][0])
    if key not in values:
        return f"'{prefix}{key}' is missing. It must be {table.requirement(key)}."
    shown = json.dumps(values[key], ensure_ascii=False)
    if len(shown) >= LONGEST_SHOWN_VALUE:
        shown = shown[: LONGEST_SHOWN_VALUE - 4] + " …"
    return f"'{prefix}{key}' is {shown}, but it must be {table.requirement(key)}."


def _unknown_key(table: type[Settings], outer: str, key: str, prefix: str) -> str:
    """`outer` is the key itself, or the option whose own table holds it."""
    if outer in table.model_fields:
        prefix = f"{prefix}{outer}."
        kinds = _nested_types(table.model_fields[outer].annotation)
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Settings)]
        table = inner[0]
    return f"Unknown key '{prefix}{key}'. {suggestion(key, table.model_fields)}"


def _nested_types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _nested_types(argument)
