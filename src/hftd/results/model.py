"""A fitted value model: all that is needed to predict from a state's columns."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hftd.design.coding import with_unseen_level
from hftd.design.design import Design
from hftd.inference.covariance import combination_errors, covariance_root
from hftd.inference.small_samples import interval_factor
from hftd.logs.periods import discounted_time
from hftd.results.fitted_rows import FitErrors, NumberSummary
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes, require_known_format
from hftd.storage.folders import Folder, damaged
from hftd.types import Floats, Json
from hftd.types.result import Array, IntArray, Result

FORMAT = 7
# These are too long for JSON.
ARRAYS = ("covariance_root", "mean_features")


class ReturnRange(Result):
    """The bounds that no return exceeds, where known.

    Attributes:
        rate: If returns are a constant rate over time, that rate. The time left then bounds them.
        gamma: The discount of that time.
    """

    low: float | None = None
    high: float | None = None
    rate: float | None = None
    gamma: float = 1.0

    def nearest(self, values: Floats, time_left: Floats | None = None) -> Floats:
        """Return the nearest possible values, given the time up to the horizon if there is one."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        values = np.clip(values, low, high)
        if time_left is None:
            return values
        if self.rate is not None:
            most = self.rate * discounted_time(np.maximum(time_left, 0.0), self.gamma)
            values = np.clip(values, np.minimum(0.0, most), np.maximum(0.0, most))
        return np.where(time_left > 0, values, 0 * values)


class SiteChange(Result):
    """What a site adds to some of the shared model's coefficients."""

    features: IntArray
    values: Array

    @classmethod
    def of(cls, change: Floats) -> "SiteChange":
        features = np.flatnonzero(change)
        return cls(features=features, values=change[features])


class Model(Result):
    """A value model. Its vectors are in the design's features.

    Attributes:
        design: Turns columns into features.
        theta: The shared model.
        covariance_root: An R for which RRᵀ is the covariance of `theta`, if it has one.
        clusters: How many clusters the covariance rests on.
        degrees_of_freedom: Those of its intervals.
        unseen: The features for which the fit had no data.
        rare: The levels that had too few rows for an interval.
        flaw: Why its values are no answer, if so.
        several_rows: Whether some episode had more than one row.
        start_shift: What a first row's value gets besides, if the features cannot tell such rows.
        start_shift_se: Its standard error.
        level_shares: How common each level of a column was.
        return_range: What no return exceeded.
        imputes: Whether a missing value is filled in, and not an error.
        site_column: The column that named the sites, if one did.
        site_changes: How each site's personalised model differs from the shared one.
        decimal_marks: Those of the files that it was fitted on.
        missing_values: The fit's option, which predictions follow.
        time_unit: Likewise. For a fit on dates it is their unit.
        codes: Likewise.
        recode: Likewise.
        currencies: By column, the currency that the fit's files named.
        event_options: With a history, the fit's options that say how to read an event table.
        mean_features: Those of the fit's transitions.
        numbers: What each numeric column was like.
        errors: How well it did in the fit.
    """

    format: Literal[7] = 7
    design: Design
    theta: Array
    covariance_root: Array | None = Field(repr=False)
    clusters: int
    degrees_of_freedom: float
    unseen: list[int]
    rare: list[int] = []
    flaw: str | None = None
    several_rows: bool
    start_shift: float = 0.0
    start_shift_se: float = 0.0
    level_shares: dict[str, Array]
    return_range: ReturnRange
    imputes: bool
    site_column: str | None
    site_changes: dict[str, SiteChange]
    decimal_marks: list[str]
    missing_values: list[str] | None
    time_unit: str | None
    codes: list[str] | None = None
    recode: dict[str, dict[str, str]] | None = None
    currencies: dict[str, str] = {}
    event_options: Json | None = None
    mean_features: Array | None = Field(default=None, repr=False)
    numbers: dict[str, NumberSummary] = {}
    errors: FitErrors | None = None

    @property
    def interval_factor(self) -> float:
        """The multiple of a standard error that is half the width of a 95% interval."""
        return interval_factor(self.degrees_of_freedom)

    def nearest_start_value(self, value: float) -> float:
        """Return the nearest value that a whole episode's return can have."""
        timing = self.design.timing
        time_left = np.array(timing.horizon) if timing else None
        return float(self.return_range.nearest(np.array(value), time_left))

    def standard_errors(self, gradients: Any) -> Floats | None:
        """Return the standard error of gᵀθ, for each row g of a dense or sparse matrix."""
        if self.covariance_root is None:
            return None
        return combination_errors(gradients, self.covariance_root)

    def theta_of(self, site: str) -> Floats:
        """Return the site's personalised model."""
        change = self.site_changes[site]
        theta = self.theta.copy()
        theta[change.features] += change.values
        return theta

    def with_unseen_level(self, columns: Collection[str]) -> "Model":
        """Return the model with one more level in these columns, as the average of the others."""
        design, extension = with_unseen_level(self.design, columns, self.level_shares)
        root = self.covariance_root
        # A feature that the new level shares with known ones has data if any of those has.
        has_data = np.ones(len(self.theta))
        has_data[self.unseen] = 0.0
        is_rare = np.bincount(self.rare, minlength=len(self.theta))
        site_changes = {
            site: SiteChange.of(extension @ (self.theta_of(site) - self.theta))
            for site in self.site_changes
        }
        changes = {
            "design": design,
            "theta": extension @ self.theta,
            "covariance_root": None if root is None else extension @ root,
            "unseen": np.flatnonzero(extension @ has_data == 0).tolist(),
            "rare": np.flatnonzero(extension @ is_rare == 1).tolist(),
            "site_changes": site_changes,
            "mean_features": None,
        }
        return self.model_copy(update=changes)

    def for_candidate(
        self,
        theta: Floats,
        root: Floats | None,
        degrees: float,
        unseen: list[int],
        flaw: str | None,
    ) -> "Model":
        """Return a candidate's model, which differs from the logged policy's in these alone."""
        changes = {
            "theta": theta,
            "covariance_root": root,
            "degrees_of_freedom": degrees,
            "unseen": unseen,
            "flaw": flaw,
        }
        return self.model_copy(update=changes)

    def files(self) -> dict[str, bytes]:
        small = self.model_copy(update=dict.fromkeys(ARRAYS)).to_dict()
        large = {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}
        return {"model.json": json_bytes(small), "model.npz": npz_bytes(large)}

    @classmethod
    def stored_in(cls, folder: Folder) -> "Model":
        fields = folder.read_json("model.json")
        fields |= npz_arrays(folder.read("model.npz"), folder.path)
        try:
            require_known_format(f"The model in {folder.path}", fields["format"], FORMAT)
            if fields["format"] < 5:
                fields = _migrated(fields, folder.result())
            if fields["format"] < 7:
                fields["numbers"] = _from_scales(fields["design"]["terms"])
            return cls.model_validate(fields | {"format": FORMAT})
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(folder.path / "model.json") from error


def _from_scales(terms: list[Json]) -> Json:
    """Before format 7, a number's deviation is known only where it was the scale of its line."""
    lines = (term for term in terms if len(term["numbers"]) == 1 and not term["groups"])
    return {term["numbers"][0]: {"deviation": term["scale"]} for term in lines if term["centre"]}


def _migrated(old: Json, result: Json) -> Json:
    """Return the fields of a model of format 1 to 4 as those of format 5."""
    lacking: Json = {
        "covariance_root": None,
        "level_shares": {},
        "return_range": {},
        "site_changes": {},
        "decimal_marks": [],
        "missing_values": None,
        "time_unit": None,
        "several_rows": result["transitions"] > result["episodes"],
    }
    fields: Json = lacking | old | {"design": old["encoding"]}
    fields["degrees_of_freedom"] = old.get("degrees_of_freedom") or max(1, old["clusters"] - 1)
    if old.get("covariance") is not None:
        fields["covariance_root"] = covariance_root(np.asarray(old["covariance"]))
    for site, theta in old["personalized"].items():
        fields["site_changes"][site] = SiteChange.of(np.subtract(theta, old["theta"]))
    return fields
