"""Settings from TOML files and mappings, checked with messages that name the key."""

import json
import os
import tomllib
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hftd.core.errors import InputError, suggestion
from hftd.core.text import decode, read_bytes
from hftd.core.types import Json

PathLike = str | os.PathLike[str]


class Settings(BaseModel):
    """A table of settings. A field's description completes the sentence "It must be …"."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "", **tables: "Settings") -> Self:
        """`tables` are inner tables that have been checked already."""
        values = plain(values)
        try:
            return cls.model_validate({**values, **tables})
        except ValidationError as error:
            raise InputError(_explain(cls, values, error, prefix)) from None

    def as_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True, serialize_as_any=True)


def plain(values: Mapping[str, Any]) -> Json:
    """A deep copy in which tuples, arrays and paths have become lists and strings."""

    def convert(value: Any) -> Any:
        if isinstance(value, Mapping | range):
            return dict(value) if isinstance(value, Mapping) else list(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return dict(json.loads(json.dumps(dict(values), default=convert)))


def read_toml(path: PathLike) -> Json:
    try:
        return tomllib.loads(decode(read_bytes(Path(path)), str(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def toml_bytes(values: Json) -> bytes:
    import tomli_w

    return tomli_w.dumps(values).encode()


def _explain(model: type[BaseModel], values: Any, error: ValidationError, prefix: str) -> str:
    problems = error.errors()
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    name = str(problem["loc"][0])
    inner = model.model_fields[name].annotation if name in model.model_fields else None
    if problem["type"] == "extra_forbidden":
        known = next(_tables(inner), model).model_fields
        key = str(problem["loc"][-1])
        path = f"{prefix}{name}.{key}" if inner else prefix + key
        return f"Unknown key '{path}'. {suggestion(key, known)}"
    if name not in values:
        return f"'{prefix}{name}' is missing. It must be {model.model_fields[name].description}."
    shown = json.dumps(values[name], ensure_ascii=False)
    shown = shown if len(shown) < 60 else shown[:56] + " …"
    return f"'{prefix}{name}' is {shown}, but it must be {model.model_fields[name].description}."


def _tables(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _tables(argument)
