"""Sets of episodes that get figures of their own: all episodes, a group, or one site's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hftd.protocol.fields import Count
from hftd.protocol.parts import Part, Scattered
from hftd.site.mean_return import Endings, StepSums
from hftd.site.rows import Rows
from hftd.site.setup import PerOwnFeature
from hftd.types import Ints

# What messages call the sets that are not groups.
ALL_EPISODES = "all episodes"
THIS_SITE = "this site"


def group_label(column: str, level: str) -> str:
    """Return what messages call a group. The quotes keep apart names with an equals sign."""
    return f"{json.dumps(column, ensure_ascii=False)}={level}"


def group_members(rows: Rows, column: str) -> Iterator[tuple[str, Ints]]:
    """Yield each level with its episodes. In a study, that is each one that any site has."""
    labels = rows.log.groups[column]
    sizes = np.bincount(labels.codes, minlength=len(labels.levels))
    by_level = np.split(np.argsort(labels.codes, kind="stable"), np.cumsum(sizes))
    members = dict(zip(labels.levels, by_level, strict=False))
    for level in rows.setup.group_levels.get(column, labels.levels):
        yield level, members.get(level, np.zeros(0, np.int64))


def pooled_sets(rows: Rows) -> dict[str, Ints]:
    """Return the episodes here of each set that spans the sites, under the set's label."""
    groups = {
        group_label(column, level): members
        for column in rows.log.groups
        for level, members in group_members(rows, column)
    }
    return {ALL_EPISODES: np.arange(rows.log.episodes), **groups}


def start_features(rows: Rows, members: Ints) -> Scattered:
    """Return Σ φ over these episodes' first rows."""
    return Scattered.of(np.asarray(rows.start_phi[members].sum(axis=0)))


@dataclass(frozen=True)
class SetSums(Part):
    """A set's episodes, Σ φ over their first rows, and the sums behind their mean return.

    For a curve, it has their `endings` too.
    """

    episodes: Count
    start_features: PerOwnFeature
    by_step: StepSums
    endings: Endings | None = None

    @property
    def mean_start(self) -> Scattered:
        return self.start_features / max(1, self.episodes)
