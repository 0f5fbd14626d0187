"""A log with its rare levels, flags and clusters coarsened, before any feature is made of it."""

import itertools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hftd.design.knots import nearest
from hftd.logs import spellings
from hftd.logs.columns import RARE_LEVEL, Columns, Labels
from hftd.logs.policies import NO_ACTION
from hftd.logs.site_log import SiteLog
from hftd.protocol.query import Refusal
from hftd.site.small_cells.coarsening import CLUSTERS, Coarsening, feature_key, group_key
from hftd.site.small_cells.rules import CellRule, cell_sizes
from hftd.types import Bools, Ints


def coarsened(log: SiteLog, coarsening: Coarsening, rule: CellRule) -> SiteLog:
    """Return the log, whose levels have their agreed names, with only those that are kept."""

    def pooled(labels: Labels, column: str, key: str, episode: Ints) -> Labels:
        kept = coarsening.levels.get(key, [])
        labels = spelled_as(labels, kept, column in log.writing.kept_apart)
        is_rare = ~is_among(labels, kept)
        if rule.masked:
            lent = coarsening.lent.get(key, 0)
            return _made_rare(labels, is_rare, episode, lent, left=1)
        is_rare |= cell_sizes(labels.codes, episode, len(labels.levels)) < rule.min_cell
        own = len(np.unique(episode[is_rare[labels.codes]]))
        return _made_rare(labels, is_rare, episode, own and rule.min_cell - own, rule.min_cell)

    columns: Columns = {}
    for column, values in log.columns.items():
        if isinstance(values, Labels):
            columns[column] = pooled(values, column, feature_key(column), log.episode)
        elif column in coarsening.rounded:
            # Two curves' products would show single rows' numbers. Rounded, they are counts.
            columns[column] = nearest(coarsening.rounded[column], values)
        else:
            columns[column] = np.zeros(log.rows) if column in coarsening.withheld else values
    groups = {
        column: pooled(labels, column, group_key(column), np.arange(log.episodes))
        for column, labels in log.groups.items()
    }
    clusters = _bundled_clusters(log, coarsening.levels.get(CLUSTERS, []), rule)
    return replace(log, columns=columns, groups=groups, clusters=clusters)


def with_named_actions(log: SiteLog, actions: Collection[str]) -> SiteLog:
    """Return the log with only these actions. Pooling others would change what a policy means."""
    decisions = dict(log.decisions)
    for role, values in log.action_columns.items():
        decisions[role] = labels = spelled_as(values, actions, as_written=False)
        if rare := sorted(set(labels.levels) - {NO_ACTION, *actions}):
            raise Refusal(
                "an action occurs in too few episodes to be named. Merge rare actions",
                details=f"That action is '{rare[0]}'.",
            )
    return replace(log, decisions=decisions)


def spelled_as(labels: Labels, known: Collection[str], as_written: bool) -> Labels:
    """A spelling that is rare here was not named, so the sites could not agree on it."""
    return labels if as_written else labels.renamed(spellings.known_spellings(labels.levels, known))


def is_among(labels: Labels, names: Collection[str]) -> Bools:
    """Tell for each level whether it is one of these."""
    known = set(names)
    return np.array([level in known for level in labels.levels], bool)


def common_levels(labels: Labels, episode: Ints, min_cell: int) -> list[str]:
    """Return those that `min_cell` episodes have, given each row's episode."""
    is_common = cell_sizes(labels.codes, episode, len(labels.levels)) >= min_cell
    return list(itertools.compress(labels.levels, is_common))


def at_random(episodes: Ints, count: int) -> Ints:
    """Return some of these: the same in every exchange, and unrelated to their outcomes."""
    return np.random.default_rng(0).permutation(episodes)[:count]


def _made_rare(labels: Labels, is_rare: Bools, episode: Ints, lent: int, left: int) -> Labels:
    """The commonest level lends the rare one some episodes, or all unless so many are `left`."""
    rows = is_rare[labels.codes]
    if lent > 0 and not is_rare.all():
        sizes = cell_sizes(labels.codes, episode, len(labels.levels)) * ~is_rare
        lends = labels.codes == sizes.argmax()
        if sizes.max() - lent >= left:
            lends &= np.isin(episode, at_random(np.setdiff1d(episode[lends], episode[rows]), lent))
        rows |= lends
    if not rows.any():
        return labels
    codes = np.where(rows, len(labels.levels), labels.codes)
    # Renaming sorts the levels, and joins the new one to a level of that name.
    marked = Labels(codes, [*labels.levels, RARE_LEVEL]).renamed({RARE_LEVEL: RARE_LEVEL})
    return marked.taking(np.arange(len(rows)))


def _bundled_clusters(log: SiteLog, common: Collection[str], rule: CellRule) -> Labels | None:
    """Small clusters go into bundles that are just large enough, or else into another cluster."""
    if not (clusters := log.clusters):
        return None
    sizes = np.bincount(clusters.codes[log.starts], minlength=len(clusters.levels))
    is_large = is_among(clusters, common) if rule.masked else sizes >= rule.min_cell
    small = np.flatnonzero(~is_large).tolist()
    left = int(sizes[small].sum())
    if left < rule.min_cell and is_large.any():
        smallest = clusters.levels[int(np.where(is_large, sizes, np.inf).argmin())]
        return clusters.renamed({clusters.levels[code]: smallest for code in small})
    names = {}
    bundle = 1
    held = 0
    for code in small:
        if held >= rule.min_cell and left >= rule.min_cell:
            bundle += 1
            held = 0
        names[clusters.levels[code]] = f"{RARE_LEVEL} {log.name} {bundle}"
        held += sizes[code]
        left -= sizes[code]
    return clusters.renamed(names)
