"""What all results have in common: typed fields that turn into JSON and back."""

import json
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from hftd.types import Floats, Ints, Json

Array = Annotated[
    Floats,
    PlainValidator(lambda values: np.asarray(values, float)),
    PlainSerializer(lambda array: array.tolist(), return_type=Any),
]
IntArray = Annotated[
    Ints,
    PlainValidator(lambda values: np.asarray(values, np.int64)),
    PlainSerializer(lambda array: array.tolist(), return_type=Any),
]


def if_recorded(shown: bool = True) -> Any:
    """Declare a field that JSON has only if it holds something."""
    return Field(None, exclude_if=lambda value: value is None, repr=shown)


class Result(BaseModel):
    """The base of all results. They cannot be changed."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)

    def to_dict(self) -> Json:
        """The fields as plain JSON values: what the command prints with `--json`.

        Returns:
            Each field under its name, with arrays as lists.
        """
        return dict(json.loads(self.model_dump_json(by_alias=True)))
