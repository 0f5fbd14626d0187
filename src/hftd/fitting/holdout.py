"""Does sharing help? Models from the training episodes, against the held-out returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.moments import SiteCounts
from hftd.fitting.personalization import clustered_total
from hftd.fitting.results import HeldOut, HoldoutResult
from hftd.fitting.site import Site
from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part, sum_of
from hftd.types import Floats, Json

MODELS = ("shared", "own", "personalized", "constant")
CLEAR_AT_STANDARD_ERRORS = 2
MOST_SITES_NAMED = 6


@dataclass(frozen=True)
class HeldOutSums(Part):
    """Of held-out rows.

    Attributes:
        rows: Those that have a return, and are scored.
        squared_errors: Their sum for each of `MODELS`.
        censored_episodes: The held-out episodes without returns.
        completed_episodes: The held-out episodes whose returns are completed by a value.
        without_own_model: The sites that have such rows, but no training data.
    """

    rows: Count
    squared_errors: Annotated[Floats, Shape(len(MODELS))]
    censored_episodes: Count
    completed_episodes: Count
    without_own_model: Count

    def scored(self) -> Json:
        """The rows, and each model's root mean squared error on them."""
        if not self.rows:
            return {"rows": 0, **dict.fromkeys(MODELS)}
        errors = np.sqrt(self.squared_errors / self.rows)
        fields: Json = {"rows": self.rows, **dict(zip(MODELS, errors, strict=True))}
        return fields | {"own": None} if self.without_own_model else fields


@dataclass(frozen=True)
class HeldOutErrors:
    """One site's held-out rows.

    Attributes:
        sharing_gain: The own model's squared errors less the shared one's, in standard errors.
    """

    sums: HeldOutSums
    sharing_gain: float

    @classmethod
    def of(
        cls,
        site: Site,
        models: tuple[Floats, Floats, Floats],
        has_own_model: bool,
        constant: float,
        completes: bool,
    ) -> "HeldOutErrors":
        """The shared, own and personalised `models` and `constant` are from the training episodes.

        If it `completes` censored returns, then by the mean of the shared and the own model's
        value, which favours neither.
        """
        log = site.log
        phi = site.phi
        returns = site.returns
        if completes:
            returns = site.completed_returns(phi @ (models[0] + models[1]) / 2)
        scored = site.held_rows & ~np.isnan(returns)
        censored = int((log.held & ~log.complete).sum())
        predictions = [*((phi @ model)[scored] for model in models), constant]
        squares = [np.square(returns[scored] - predicted) for predicted in predictions]
        gain, standard_error = clustered_total(squares[1] - squares[0], log.cluster[scored])
        sums = HeldOutSums(
            rows=int(scored.sum()),
            squared_errors=np.sum(squares, axis=1),
            censored_episodes=0 if completes else censored,
            completed_episodes=censored if completes else 0,
            without_own_model=int(scored.any() and not has_own_model),
        )
        return cls(sums, gain / standard_error if standard_error else 0.0)

    @property
    def verdict(self) -> str:
        if abs(self.sharing_gain) <= CLEAR_AT_STANDARD_ERRORS:
            return "unclear"
        return "helps" if self.sharing_gain > 0 else "hurts"


def site_holdout(name: str, errors: HeldOutErrors, shrinkage: float | None) -> HeldOut:
    return HeldOut(name=name, sharing=errors.verdict, shrinkage=shrinkage, **errors.sums.scored())


def holdout_result(
    total: HeldOutSums,
    errors: Mapping[str, HeldOutErrors],
    shrinkages: Mapping[str, float | None],
    census: Mapping[str, SiteCounts],
) -> HoldoutResult:
    """The last three are by site, for those that have shared them."""
    by_size = sorted(errors, key=lambda name: census[name].transitions)
    smallest = sorted(by_size[: math.ceil(len(by_size) / 4)])
    groups = {}
    if len(smallest) > 1:
        named = f" ({', '.join(smallest)})" if len(smallest) <= MOST_SITES_NAMED else ""
        title = f"the {len(smallest)} smallest{named}"
        groups[title] = sum_of(errors[name].sums for name in smallest)
    groups["all sites"] = total
    return HoldoutResult(
        sites=[site_holdout(name, own, shrinkages[name]) for name, own in errors.items()],
        groups=[
            HeldOut(name=title, sharing="", shrinkage=None, **sums.scored())
            for title, sums in groups.items()
        ],
        censored_episodes=total.censored_episodes,
        completed_episodes=total.completed_episodes,
    )
