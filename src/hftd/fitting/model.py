"""A fitted value model: all that is needed to predict from a state's columns."""

from typing import Literal

import numpy as np

from hftd.core.results import Array, Result
from hftd.core.types import Floats, Json
from hftd.logs.encoding import Encoding
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes
from hftd.storage.folders import Folder

CONFIDENCE = 0.95


class Model(Result):
    """`theta`, `covariance` and the personalised models are in the encoded features.

    `unseen` lists the features for which the fit had no data.
    """

    format: Literal[1] = 1
    encoding: Encoding
    theta: Array
    covariance: Array | None = None
    clusters: int
    unseen: list[int]
    imputes: bool
    site_column: str | None
    personalized: dict[str, Array]

    def half_widths(self, standard_errors: Floats | float) -> Floats:
        """Of the 95% intervals, from Student's t with one degree of freedom less than clusters."""
        from scipy.special import stdtrit

        return np.asarray(
            stdtrit(max(1, self.clusters - 1), (1 + CONFIDENCE) / 2) * standard_errors
        )

    def files(self) -> dict[str, bytes]:
        small = self.model_copy(update={"covariance": None}).to_dict()
        large = {} if self.covariance is None else {"covariance": self.covariance}
        return {"model.json": json_bytes(small), "model.npz": npz_bytes(large)}

    @classmethod
    def stored_in(cls, folder: Folder) -> "Model":
        import json

        fields: Json = json.loads(folder.read("model.json"))
        return cls.model_validate(fields | npz_arrays(folder.read("model.npz"), folder.path))
