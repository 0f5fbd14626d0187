"""A fitted value model: all that is needed to predict from a state's columns."""

from collections.abc import Collection
from typing import Literal

import numpy as np
from pydantic import Field

from hftd.design.design import Design
from hftd.design.unseen import with_unseen_level
from hftd.protocol.parts import Scattered
from hftd.results import Array, IntArray, Result
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes, require_known_format
from hftd.storage.folders import Folder, damaged
from hftd.types import Bools, Floats

CONFIDENCE = 0.95
FORMAT = 4


def interval_factor(degrees_of_freedom: float) -> float:
    """Times a standard error, it is half the width of a 95% interval (Student's t)."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))


class ReturnRange(Result):
    """The bounds that no return exceeded, where known. A value may exceed them by `margin`."""

    low: float | None = None
    high: float | None = None
    margin: float = 0.0

    def excludes(self, values: Floats) -> Bools:
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return (values < low - self.margin) | (values > high + self.margin)

    def __str__(self) -> str:
        if self.low is not None and self.high is not None:
            return f"{self.low:g} to {self.high:g}"
        return f"at most {self.high:g}" if self.low is None else f"at least {self.low:g}"


class SiteChange(Result):
    """What a site adds to some of the shared model's coefficients."""

    features: IntArray
    values: Array

    @classmethod
    def of(cls, change: Scattered | None) -> "SiteChange":
        values = np.zeros(0) if change is None else change.to_array()
        features = np.flatnonzero(values)
        return cls(features=features, values=values[features])


class Model(Result):
    """A value model. Its vectors are in the design's features.

    Attributes:
        design: Turns columns into features. It is stored as "encoding".
        theta: The shared model.
        covariance: That of `theta`, if it has one.
        covariance_root: In a wide model, a thin R whose RRᵀ stands for the covariance.
        clusters: How many clusters the covariance rests on.
        degrees_of_freedom: Of its intervals. Format 1 has none, and means `clusters` − 1.
        unseen: The features for which the fit had no data.
        level_shares: How common each level of a column was. Format 1 has none.
        return_range: What no return exceeded. Format 1 has none.
        imputes: Whether a missing value is filled in, and not an error.
        site_column: The column that named the sites, if one did.
        personalized: Each site's own model, if those were fitted.
        site_changes: In a wide model, how each of those differs from the shared one.
        decimal_marks: Those of the files that it was fitted on. Formats 1 to 3 have none.
        missing_values: The fit's option, which predictions follow. Likewise from format 4.
        time_unit: Likewise.
    """

    format: Literal[1, 2, 3, 4] = 4
    design: Design = Field(validation_alias="encoding", serialization_alias="encoding")
    theta: Array
    covariance: Array | None = None
    covariance_root: Array | None = None
    clusters: int
    degrees_of_freedom: float | None = None
    unseen: list[int]
    level_shares: dict[str, Array] = {}
    return_range: ReturnRange = Field(default_factory=ReturnRange)
    imputes: bool
    site_column: str | None
    personalized: dict[str, Array]
    site_changes: dict[str, SiteChange] = {}
    decimal_marks: list[str] = []
    missing_values: list[str] | None = None
    time_unit: str | None = None

    @property
    def encoding(self) -> Design:
        """The design, under the name that it has in the stored model."""
        return self.design

    @property
    def interval_factor(self) -> float:
        """Of 95% intervals."""
        return interval_factor(self.degrees_of_freedom or max(1, self.clusters - 1))

    @property
    def personalized_sites(self) -> Collection[str]:
        return self.personalized or self.site_changes

    def theta_of(self, site: str) -> Floats:
        """Its personalised model."""
        if site in self.personalized:
            return self.personalized[site]
        change = self.site_changes[site]
        theta = self.theta.copy()
        theta[change.features] += change.values
        return theta

    def with_unseen_level(self, columns: Collection[str]) -> "Model":
        """The model with one more level in these columns, as the average of the others."""
        design, extension = with_unseen_level(self.design, columns, self.level_shares)
        covariance = self.covariance
        root = self.covariance_root
        # A feature that the new level shares with known ones has data if any of those has.
        has_data = np.ones(len(self.theta))
        has_data[self.unseen] = 0.0
        changes = {
            "design": design,
            "theta": extension @ self.theta,
            "covariance": None if covariance is None else extension @ (extension @ covariance).T,
            "covariance_root": None if root is None else extension @ root,
            "unseen": np.flatnonzero(extension @ has_data == 0).tolist(),
            "personalized": {name: extension @ own for name, own in self.personalized.items()},
        }
        return self.model_copy(update=changes)

    def for_candidate(
        self, theta: Floats, covariance_root: Floats | None, degrees: float, unseen: list[int]
    ) -> "Model":
        """A candidate policy's model differs from the logged policy's in nothing but these."""
        changes = {
            "theta": theta,
            "covariance": None,
            "covariance_root": covariance_root,
            "degrees_of_freedom": degrees,
            "unseen": unseen,
        }
        return self.model_copy(update=changes)

    def files(self) -> dict[str, bytes]:
        matrices = {"covariance": self.covariance, "covariance_root": self.covariance_root}
        small = self.model_copy(update={**dict.fromkeys(matrices), "format": FORMAT}).to_dict()
        large = {name: matrix for name, matrix in matrices.items() if matrix is not None}
        return {"model.json": json_bytes(small), "model.npz": npz_bytes(large)}

    @classmethod
    def stored_in(cls, folder: Folder) -> "Model":
        fields = folder.read_json("model.json")
        matrices = npz_arrays(folder.read("model.npz"), folder.path)
        try:
            require_known_format(f"The model in {folder.path}", fields["format"], FORMAT)
            return cls.model_validate(fields | matrices)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(folder.path / "model.json") from error
