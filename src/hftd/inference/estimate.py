"""`Estimate`: a number that knows how the episodes move it.

Estimates can be added, subtracted and scaled. Each stays a linear combination of statistics, so
`a - b` has the right standard error also where both come from the same episodes. No error is
worked out here: `find_errors` gets those of any number of estimates in one exchange.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hftd.protocol.parts import Scattered, added
from hftd.site.episode_sets import ALL_EPISODES, THIS_SITE, group_label
from hftd.site.mean_return import StepSums
from hftd.site.moments import SiteCounts
from hftd.site.scores import ValueModel
from hftd.site.statistics import MEAN_RETURN, START_VALUE, Statistic
from hftd.types import Floats


class SetKey(NamedTuple):
    """Names a set of episodes: a group, a site if it has no column, or else all episodes."""

    column: str | None = None
    name: str | None = None

    @property
    def is_site(self) -> bool:
        return self.column is None and self.name is not None

    @property
    def label(self) -> str:
        """What messages call the set."""
        if self.name is None:
            return ALL_EPISODES
        return THIS_SITE if self.column is None else group_label(self.column, self.name)

    def __str__(self) -> str:
        """Return what warnings call a site or a group."""
        return f"site '{self.name}'" if self.is_site else f"{self.column}={self.name}"


EVERYONE = SetKey()


@dataclass(frozen=True, eq=False)
class EpisodeSet:
    """A set of episodes, as far as the coordinator knows it.

    Attributes:
        mean_start: The mean features of its first rows.
        by_step: For a set that spans the sites, the sums behind each mean return.
        site_means: For a site, the mean returns that it has worked out itself.
    """

    key: SetKey
    episodes: int
    mean_start: Scattered
    by_step: Mapping[str, StepSums] = field(default_factory=dict)
    site_means: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of_site(cls, name: str, counts: SiteCounts) -> "EpisodeSet":
        return cls(SetKey(name=name), counts.episodes, counts.start_features / counts.episodes)


class SetStatistic(NamedTuple):
    """One statistic of one set."""

    statistic: Statistic
    episodes: EpisodeSet


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number, with its influence.

    Attributes:
        value: The number, which is NaN if the data do not tell it.
        terms: The statistics that it combines, each with its coefficient.
        noise: Errors that the episodes' influences do not show, by their source. Each is a vector
            of loadings on independent errors of unit variance.
    """

    value: float
    terms: Mapping[SetStatistic, float] = field(default_factory=dict)
    noise: Mapping[str, Floats] = field(default_factory=dict)

    def __add__(self, other: "Estimate") -> "Estimate":
        terms = added(dict(self.terms), dict(other.terms))
        return Estimate(self.value + other.value, terms, added(dict(self.noise), dict(other.noise)))

    def __mul__(self, factor: float) -> "Estimate":
        terms = {term: factor * coefficient for term, coefficient in self.terms.items()}
        noise = {source: factor * loadings for source, loadings in self.noise.items()}
        return Estimate(factor * self.value, terms, noise)

    __rmul__ = __mul__

    def __neg__(self) -> "Estimate":
        return self * -1.0

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + -other

    def __truediv__(self, divisor: float) -> "Estimate":
        return self * (1 / divisor)

    @property
    def known_value(self) -> float | None:
        return None if math.isnan(self.value) else self.value

    @property
    def sets(self) -> set[SetKey]:
        return {term.episodes.key for term in self.terms}

    @property
    def start_values(self) -> dict[SetStatistic, float]:
        """The terms that rest on a model."""
        terms = self.terms.items()
        return {term: factor for term, factor in terms if term.statistic.kind == START_VALUE}

    @property
    def noise_variance(self) -> float:
        return float(sum(np.square(loadings).sum() for loadings in self.noise.values()))

    @property
    def formula(self) -> str:
        """What messages call it. Equal combinations have one formula."""
        return " ".join(
            sorted(
                f"{factor:+.17g} {term.statistic} of {term.episodes.key.label}"
                for term, factor in self.terms.items()
            )
        )


def start_value(model: ValueModel, episodes: EpisodeSet) -> Estimate:
    """Return the model's mean value of these episodes' first rows."""
    term = SetStatistic(Statistic(START_VALUE, model.policy), episodes)
    return Estimate(float(episodes.mean_start @ model.theta), {term: 1.0})


def mean_return(
    episodes: EpisodeSet, kind: str = MEAN_RETURN, policy: int | None = None
) -> Estimate:
    """Return these episodes' mean return: of what happened, or of another of the `OUTCOMES`."""
    statistic = Statistic(kind, policy)
    by_step = episodes.by_step.get(str(statistic))
    value = by_step.mean_return if by_step else episodes.site_means.get(str(statistic))
    return Estimate(math.nan if value is None else value, {SetStatistic(statistic, episodes): 1.0})
