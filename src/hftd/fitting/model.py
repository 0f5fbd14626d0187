"""A fitted value model: all that is needed to predict from a state's columns."""

import json
from typing import Literal

from pydantic import Field

from hftd.design.design import Design
from hftd.results import Array, Result
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes
from hftd.storage.folders import Folder
from hftd.types import Json

CONFIDENCE = 0.95


class Model(Result):
    """A value model. Its vectors are in the design's features.

    Attributes:
        design: Turns columns into features. Format 1 stores it as "encoding".
        theta: The shared model.
        covariance: That of `theta`, if it has one.
        clusters: How many clusters the covariance rests on.
        unseen: The features for which the fit had no data.
        imputes: Whether a missing value is filled in, and not an error.
        site_column: The column that named the sites, if one did.
        personalized: Each site's own model, if those were fitted.
    """

    format: Literal[1] = 1
    design: Design = Field(validation_alias="encoding", serialization_alias="encoding")
    theta: Array
    covariance: Array | None = None
    clusters: int
    unseen: list[int]
    imputes: bool
    site_column: str | None
    personalized: dict[str, Array]

    @property
    def encoding(self) -> Design:
        """The design, under the name that it has in the stored model."""
        return self.design

    @property
    def interval_factor(self) -> float:
        """Of 95% intervals, from Student's t with one degree of freedom less than clusters."""
        from scipy.special import stdtrit

        return float(stdtrit(max(1, self.clusters - 1), (1 + CONFIDENCE) / 2))

    def files(self) -> dict[str, bytes]:
        small = self.model_copy(update={"covariance": None}).to_dict()
        large = {} if self.covariance is None else {"covariance": self.covariance}
        return {"model.json": json_bytes(small), "model.npz": npz_bytes(large)}

    @classmethod
    def stored_in(cls, folder: Folder) -> "Model":
        fields: Json = json.loads(folder.read("model.json"))
        return cls.model_validate(fields | npz_arrays(folder.read("model.npz"), folder.path))
