"""Observed against expected, for one set of episodes and for several side by side."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hftd.inference import small_samples
from hftd.inference.estimate import EpisodeSet, Estimate, SetKey, mean_return, start_value
from hftd.inference.sandwich import Sandwich, clusters_in, varies
from hftd.site.influence_sums import Powers
from hftd.site.scores import ValueModel
from hftd.types import Floats

# A small set's own variance is blended with that of all sets, as if from so many more episodes.
BORROWED_DEGREES = 4
FEW_EPISODES = 10
# Such a bias costs an interval three points of its 95%.
UNSEEN_IN_ERRORS = 0.5
NEGLIGIBLE_SHARE = 1e-9


class ObservedAndExpected(NamedTuple):
    """A mean return of one set of episodes, and what a model expects of it."""

    episodes: EpisodeSet
    observed: Estimate
    expected: Estimate

    @classmethod
    def under(cls, model: ValueModel, episodes: EpisodeSet) -> "ObservedAndExpected":
        """Return what happened in these episodes, and the model's start value for them."""
        return cls(episodes, mean_return(episodes), start_value(model, episodes))

    @property
    def estimates(self) -> list[Estimate]:
        """The estimates that need a standard error: both, and the excess."""
        return [self.observed, self.expected, self.observed - self.expected]


@dataclass(frozen=True)
class SetFigures:
    """A set's observed and expected values, as numbers.

    Attributes:
        clusters: The set's effective number of clusters.
        degrees: The degrees of freedom of its mean return.
        lopsided: Whether a few episodes decide its mean return.
        borrowed_variance: By how much the variance of its mean return has been raised.
    """

    episodes: int
    start_value: float
    mean_return: float | None = None
    start_value_se: float | None = None
    mean_return_se: float | None = None
    excess_se: float | None = None
    shrunk_excess: float | None = None
    shrunk_excess_se: float | None = None
    clusters: float = 0.0
    degrees: float = 1.0
    lopsided: bool = False
    borrowed_variance: float = 0.0

    @classmethod
    def of(cls, pair: ObservedAndExpected, sandwich: Sandwich) -> "SetFigures":
        episodes = pair.episodes.episodes
        observed, expected, excess = pair.estimates
        figures = cls(
            episodes=episodes,
            start_value=expected.value,
            mean_return=observed.known_value,
            start_value_se=sandwich.standard_error(expected),
            mean_return_se=sandwich.standard_error(observed),
            excess_se=sandwich.standard_error(excess),
        )
        if (sums := sandwich.influence(observed)) is None:
            return figures
        clusters = clusters_in(pair.episodes, sums)
        if figures.mean_return_se is None:
            return replace(figures, clusters=clusters, degrees=max(1.0, clusters - 1))
        assert sums.powers is not None
        return replace(
            figures,
            clusters=clusters,
            degrees=small_samples.degrees_of_freedom(clusters, sums.powers, episodes),
            lopsided=varies(observed, sums) and small_samples.is_lopsided(sums.powers, episodes),
        )

    @property
    def excess(self) -> float | None:
        return None if self.mean_return is None else self.mean_return - self.start_value

    def unless_cut_short(self, share_unseen: float) -> "SetFigures":
        """Return them without the mean return, if what it leaves out would spoil its interval."""
        left_out = share_unseen * abs(self.mean_return or 0.0)
        allowed = UNSEEN_IN_ERRORS * (self.mean_return_se or 0.0)
        if share_unseen <= NEGLIGIBLE_SHARE or left_out <= allowed or self.mean_return_se is None:
            return self
        return replace(self, mean_return=None, mean_return_se=None, excess_se=None, lopsided=False)

    def borrowing(self, episodes: int, standard_error: float | None) -> "SetFigures":
        """Return those of a small set, with a variance raised towards that of all `episodes`."""
        is_small = self.episodes < FEW_EPISODES and episodes >= 2 * FEW_EPISODES
        if not (is_small and standard_error) or self.mean_return_se is None:
            return self
        typical = standard_error**2 * episodes / self.episodes
        share = BORROWED_DEGREES / (BORROWED_DEGREES + self.clusters - 1)
        borrowed = max(0.0, share * (typical - self.mean_return_se**2))
        raised = math.sqrt(self.mean_return_se**2 + borrowed)
        return replace(self, mean_return_se=raised, borrowed_variance=borrowed)


class Tails(NamedTuple):
    """The degrees of freedom of some overall estimates, and whether a few episodes decide one."""

    degrees: float
    lopsided: bool

    @classmethod
    def of(cls, influences: Iterable[Powers], clusters: float, episodes: int) -> "Tails":
        powers = list(influences)
        degrees = [small_samples.degrees_of_freedom(clusters, each, episodes) for each in powers]
        lopsided = any(small_samples.is_lopsided(each, episodes) for each in powers)
        return cls(min(degrees, default=max(1.0, clusters - 1)), lopsided)


def side_by_side(sets: Mapping[SetKey, SetFigures]) -> dict[SetKey, SetFigures]:
    """Return the sets, after each has borrowed from the others for its excess."""
    errors = _moderated_errors(sets)
    excesses = np.array([sets[name].excess for name in errors], float)
    between = _variance_between(excesses, np.square(list(errors.values())))
    compared = dict(sets)
    for (name, error), excess in zip(errors.items(), excesses, strict=True):
        compared[name] = replace(sets[name], excess_se=error)
        if between is not None:
            kept = between / (between + error**2) if between else 0.0
            shrunk = {"shrunk_excess": kept * excess, "shrunk_excess_se": math.sqrt(kept) * error}
            compared[name] = replace(compared[name], **shrunk)
    return compared


def _moderated_errors(sets: Mapping[SetKey, SetFigures]) -> dict[SetKey, float]:
    """A few alike episodes can make a standard error far too small. None is made smaller."""
    errors = {name: row.excess_se for name, row in sets.items() if row.excess_se is not None}
    if not errors:
        return {}
    episodes = np.array([sets[name].episodes for name in errors])
    degrees = np.array([sets[name].clusters - 1 for name in errors])
    variances = episodes * np.square(list(errors.values()))
    pooled = np.average(variances, weights=degrees)
    blended = (degrees * variances + BORROWED_DEGREES * pooled) / (degrees + BORROWED_DEGREES)
    return dict(
        zip(errors, np.sqrt(np.maximum(variances, blended) / episodes).tolist(), strict=True)
    )


def _variance_between(values: Floats, variances: Floats) -> float | None:
    """Return τ², by the method of DerSimonian and Laird."""
    if len(values) < 2:
        return None
    if not variances.all():
        return float(values.var(ddof=1))
    weights = 1 / variances
    shares = weights / weights.sum()
    scatter = weights @ np.square(values - shares @ values)
    return max(0.0, float((scatter - (len(values) - 1)) / (weights @ (1 - shares))))
