"""Sets of episodes: all, one site's, or a group. Each has a start value and a mean return."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hftd.fitting.mean_return import EpisodeSteps, Sensitivities, StepSums
from hftd.fitting.scores import ByCluster, Influence, Powers, SiteScores
from hftd.fitting.setup import PerOwnFeature
from hftd.fitting.site import Site
from hftd.logs.columns import Labels
from hftd.protocol.fields import Count
from hftd.protocol.parts import Part, Scattered
from hftd.types import Floats, Ints


def group_members(site: Site, column: str) -> Iterator[tuple[str, Ints]]:
    """Each level that is reported, with its episodes. Under masks, so is every other, with none."""
    labels = site.log.groups[column]
    sizes = np.bincount(labels.codes, minlength=len(labels.levels))
    by_level = np.split(np.argsort(labels.codes, kind="stable"), np.cumsum(sizes))
    members = dict(zip(labels.levels, by_level, strict=False))
    reported = {level: members[level] for level in reported_levels(labels, site.smallest_cell)}
    agreed = dict.fromkeys(site.setup.group_levels.get(column, []), np.zeros(0, np.int64))
    yield from (agreed | reported).items()


def reported_levels(labels: Labels, smallest_cell: int) -> list[str]:
    """Of a column of groups. A level with fewer episodes than the smallest cell is withheld."""
    sizes = np.bincount(labels.codes, minlength=len(labels.levels))
    return list(itertools.compress(labels.levels, sizes >= smallest_cell))


def start_features(site: Site, members: Ints) -> Scattered:
    """Σ φ over these episodes' first rows."""
    first_rows = site.phi[site.log.starts[members]]
    if not site.is_wide:
        return Scattered.whole(np.asarray(first_rows.sum(axis=0)))
    sums = first_rows.T @ np.ones(len(members))
    occurring = np.flatnonzero(sums)
    return Scattered.at(len(sums), occurring, sums[occurring])


@dataclass(frozen=True)
class SetSums(Part):
    """`start_features` is Σ φ over the first rows."""

    episodes: Count
    start_features: PerOwnFeature
    by_step: StepSums

    @classmethod
    def of(cls, site: Site, steps: EpisodeSteps, members: Ints, fewest: int) -> "SetSums":
        return cls(len(members), start_features(site, members), steps.sums(members, fewest))

    @property
    def mean_start(self) -> Scattered:
        return self.start_features / max(1, self.episodes)

    def figures(self, theta: Floats) -> "SetFigures":
        start_value = float(self.mean_start @ theta)
        return SetFigures(self.episodes, start_value, self.by_step.sensitivities())


@dataclass(frozen=True)
class SetFigures:
    """What a site must know of a whole set, to tell how its own members move it."""

    episodes: Count
    start_value: float
    sensitivities: Sensitivities


@dataclass(frozen=True)
class SetInfluences(Part):
    """How a set's episodes move its start value, its excess (negated) and its mean return.

    The mean return's are not centred at each site, so that its standard error is the usual one.
    """

    start: Influence
    excess: Influence
    returns: Powers
    returns_by_cluster: ByCluster

    @classmethod
    def of(
        cls,
        scores: SiteScores,
        steps: EpisodeSteps,
        members: Ints,
        figures: SetFigures,
        fewest: int,
    ) -> "SetInfluences":
        on_start = scores.on_start_value(members, figures.start_value, figures.episodes)
        on_return = steps.influences(members, figures.sensitivities, fewest)
        return cls(
            start=scores.influence(members, on_start),
            excess=scores.influence(members, on_start - on_return),
            returns=Powers.of(on_return),
            returns_by_cluster=scores.by_cluster(members, on_return),
        )
