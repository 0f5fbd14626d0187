"""What a fit reports."""

from pydantic import Field

from hftd.fitting.model import Model
from hftd.results import Result
from hftd.types import Json


class SiteResult(Result):
    """One site, under the shared model.

    Attributes:
        name: The site's name.
        episodes: Its episodes.
        transitions: Its transitions.
        start_value: The shared model's mean value of this site's first rows, if it has any.
        start_value_se: The standard error of that, if the site answered to the end.

    Examples:
        >>> site = hftd.fit(config=hftd.example() / "flights.toml").sites[0]
        >>> site.name, site.episodes
        ('9E', 1362)
    """

    name: str
    episodes: int
    transitions: int
    start_value: float | None
    start_value_se: float | None


class HeldOut(Result):
    """Root mean squared errors against the held-out returns, at one site or a group of sites.

    Attributes:
        name: The site or the group.
        rows: The held-out rows that have a return. Without any, the errors are None.
        shared: The error of the model from all sites' training episodes.
        own: That of the site's model from its own alone; None if a site has none.
        personalized: That of the site's personalised model.
        constant: That of always predicting the pooled mean return.
        sharing: For a site, whether sharing `helps`, `hurts` or is `unclear`: shared against own,
            at two standard errors.
        shrinkage: How many pooled transitions the personalised model adds to the site's own.
            None means that it is the shared model.

    Examples:
        >>> result = hftd.fit(config=hftd.example() / "flights.toml", holdout="day>7")
        >>> smallest = result.holdout.groups[0]
        >>> round(smallest.shared, 1), round(smallest.own, 1)
        (59.4, 83.7)
    """

    name: str
    rows: int
    shared: float | None
    own: float | None
    personalized: float | None
    constant: float | None
    sharing: str
    shrinkage: float | None = None


class HoldoutResult(Result):
    """Whether sharing helps.

    Attributes:
        sites: One row per site.
        groups: The smallest quarter of the sites, if that is more than one, and then all sites.
        censored_episodes: The held-out episodes that have no return, and are not scored.

    Examples:
        >>> result = hftd.fit(config=hftd.example() / "flights.toml", holdout=0.25)
        >>> result.holdout.groups[-1].name
        'all sites'
    """

    sites: list[HeldOut]
    groups: list[HeldOut]
    censored_episodes: int


class CalibrationBin(Result):
    """Rows with similar predictions, from terminated episodes; with a holdout, held-out ones.

    Attributes:
        rows: How many there are.
        predicted: Their mean predicted value.
        realised: Their mean return.

    Examples:
        >>> bins = hftd.fit(config=hftd.example() / "flights.toml").calibration
        >>> sum(one.rows for one in bins)
        71123
    """

    rows: int
    predicted: float
    realised: float


class FitResult(Result):
    """What `fit` and a study return.

    Attributes:
        start_value: The model's mean value of the episodes' first rows.
        start_value_se: Its standard error, clustered by episode or by `cluster`. It is None with
            fewer than two clusters.
        interval_factor: Times a standard error, it is half the width of a 95% interval.
        coefficients: By feature, in the columns' own units.
        coefficient_se: Their standard errors.
        episodes: The episodes of all sites.
        transitions: The transitions of all sites.
        censored_rows: The last rows of censored episodes, which served only as next states.
        rounds: The rounds of training; 1 for `lstd`.
        converged: Whether training stopped by itself.
        gaps: The relative distance from the pooled solution, at the start and after each round.
        bytes_sent: The content of all queries and answers.
        lstd_bytes: The part of that which `lstd` would have sent too.
        sites: One row per site, in the order of their names.
        holdout: Whether sharing helps, if episodes were held out.
        calibration: Predicted values against realised returns.
        warnings: What may make these figures mislead, and what to do about it.
        notes: What to keep in mind when reading them.
        options: The options, with their defaults filled in.
        deployment: For a study, the seconds and bytes of a typical round.
        model: What `predict` uses. It is not part of `to_dict()`.

    Examples:
        >>> result = hftd.fit(config=hftd.example() / "flights.toml")
        >>> half_width = result.interval_factor * result.start_value_se
        >>> print(f"{result.start_value:.2f} ± {half_width:.2f}")
        -16.76 ± 0.49
    """

    start_value: float
    start_value_se: float | None
    interval_factor: float
    coefficients: dict[str, float]
    coefficient_se: dict[str, float]
    episodes: int
    transitions: int
    censored_rows: int
    rounds: int
    converged: bool
    gaps: list[float] = Field(repr=False)
    bytes_sent: int
    lstd_bytes: int
    sites: list[SiteResult]
    holdout: HoldoutResult | None
    calibration: list[CalibrationBin] = Field(repr=False)
    warnings: list[str]
    notes: list[str]
    options: Json
    deployment: Json | None = None
    model: Model = Field(exclude=True, repr=False)
