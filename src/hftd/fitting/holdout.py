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
from hftd.types import Floats, Json

MODELS = ("shared", "own", "personalized", "constant")
CLEAR_AT_STANDARD_ERRORS = 2
MOST_SITES_NAMED = 6


@dataclass(frozen=True)
class HeldOutErrors:
    """One site's held-out rows.

    Attributes:
        rows: Those that have a return, and are scored.
        squared_errors: Their sum for each of `MODELS`.
        censored_episodes: The held-out episodes without returns.
        completed_episodes: The held-out episodes whose returns are completed by a value.
        has_own_model: Whether the site has training data.
        sharing_gain: The own model's squared errors less the shared one's, in standard errors.
    """

    rows: Count
    squared_errors: Annotated[Floats, Shape(len(MODELS))]
    censored_episodes: Count
    completed_episodes: Count
    has_own_model: bool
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
        return cls(
            rows=int(scored.sum()),
            squared_errors=np.sum(squares, axis=1),
            censored_episodes=0 if completes else censored,
            completed_episodes=censored if completes else 0,
            has_own_model=has_own_model,
            sharing_gain=gain / standard_error if standard_error else 0.0,
        )

    @property
    def verdict(self) -> str:
        if abs(self.sharing_gain) <= CLEAR_AT_STANDARD_ERRORS:
            return "unclear"
        return "helps" if self.sharing_gain > 0 else "hurts"


def holdout_result(
    errors: Mapping[str, HeldOutErrors],
    shrinkages: Mapping[str, float | None],
    census: Mapping[str, SiteCounts],
) -> HoldoutResult:
    """All three are by site."""
    sites = [
        HeldOut(name=name, sharing=own.verdict, shrinkage=shrinkages[name], **_scored([own]))
        for name, own in errors.items()
    ]
    by_size = sorted(errors, key=lambda name: census[name].transitions)
    smallest = sorted(by_size[: math.ceil(len(by_size) / 4)])
    groups = {}
    if len(smallest) > 1:
        named = f" ({', '.join(smallest)})" if len(smallest) <= MOST_SITES_NAMED else ""
        groups[f"the {len(smallest)} smallest{named}"] = smallest
    groups["all sites"] = by_size
    group_rows = [
        HeldOut(name=title, sharing="", shrinkage=None, **_scored([errors[name] for name in names]))
        for title, names in groups.items()
    ]
    return HoldoutResult(
        sites=sites,
        groups=group_rows,
        censored_episodes=sum(own.censored_episodes for own in errors.values()),
        completed_episodes=sum(own.completed_episodes for own in errors.values()),
    )


def _scored(sites: list[HeldOutErrors]) -> Json:
    """The rows of some sites, and each model's root mean squared error on them."""
    rows = sum(site.rows for site in sites)
    if not rows:
        return {"rows": 0, **dict.fromkeys(MODELS)}
    errors = np.sqrt(np.sum([site.squared_errors for site in sites], axis=0) / rows)
    fields: Json = {"rows": rows, **dict(zip(MODELS, errors, strict=True))}
    if any(site.rows and not site.has_own_model for site in sites):
        fields["own"] = None
    return fields
