"""Small cells in a log's columns. They are pooled as it is read, before any name or sum leaves.

The rows themselves are changed, so all sums agree with each other, and their differences do not
show what was pooled.
"""

from dataclasses import replace

import numpy as np

from hftd.logs.columns import RARE_LEVEL, Labels
from hftd.logs.policies import NO_ACTION
from hftd.logs.site_log import SiteLog
from hftd.options.fit import FitOptions
from hftd.protocol.query import Refusal
from hftd.site.small_cells.account import cell_sizes, episodes_with, in_small_cells
from hftd.types import Bools, Floats, Ints


def without_small_cells(
    log: SiteLog, options: FitOptions, min_cell: int
) -> tuple[SiteLog, dict[str, int]]:
    """Return the log without small cells, and how many episodes were changed, by kind.

    Raises `Refusal`.
    """
    _require_common_actions(log, min_cell)
    episode = log.episode
    labels = {name: values for name, values in log.columns.items() if isinstance(values, Labels)}
    # Under a ridge most episodes have some rare combination, which is withheld later.
    crossed = [] if options.ridge else options.interactions
    labels = _pooled_levels(labels, crossed, episode, min_cell)
    groups = {name: _pooled_groups(log, name, labels, min_cell) for name in log.groups}
    has_rare_level = np.zeros(log.episodes, bool)
    for column in labels.values():
        has_rare_level[episode[_is_rare(column)]] = True
    for column in groups.values():
        has_rare_level |= _is_rare(column)

    numbers = {}
    was_evened = np.zeros(log.rows, bool)
    for name, values in log.columns.items():
        if not isinstance(values, Labels):
            numbers[name], changed = _evened(values, log, min_cell)
            was_evened |= changed

    clusters, bundled = _bundled_clusters(log, min_cell)
    pooled = replace(log, columns=log.columns | labels | numbers, groups=groups, clusters=clusters)
    _require_large_clusters_in_groups(pooled, min_cell)
    evened = episodes_with(was_evened, episode)
    return pooled, {"levels": int(has_rare_level.sum()), "numbers": evened, "clusters": bundled}


def _pooled_levels(
    columns: dict[str, Labels], interactions: list[list[str]], episode: Ints, min_cell: int
) -> dict[str, Labels]:
    """A row in a small combination of levels becomes rare in each of its columns."""
    columns = dict(columns)
    tables = [[name] for name in columns]
    crossed = [[name for name in factors if name in columns] for factors in interactions]
    tables += [names for names in crossed if len(names) > 1]
    unchecked = list(tables)
    while unchecked:
        names = unchecked.pop(0)
        shape = [len(columns[name].levels) for name in names]
        codes = np.ravel_multi_index([columns[name].codes for name in names], shape)
        rows = _rows_to_pool(codes, episode, min_cell)
        if rows.any():
            columns |= {name: _made_rare(columns[name], rows) for name in names}
            affected = [table for table in tables if table != names and set(table) & set(names)]
            unchecked += [column for column in affected if column not in unchecked]
    return columns


def _pooled_groups(log: SiteLog, name: str, features: dict[str, Labels], min_cell: int) -> Labels:
    groups = log.groups[name]
    if name in features:
        groups = _made_rare(groups, _is_rare(features[name])[log.starts])
    return _made_rare(groups, _rows_to_pool(groups.codes, np.arange(log.episodes), min_cell))


def _rows_to_pool(codes: Ints, episode: Ints, min_cell: int) -> Bools:
    """Return the rows of small cells.

    If even they together are too few, the largest cell makes them up.
    """
    _, cell = np.unique(codes, return_inverse=True)
    sizes = cell_sizes(cell, episode)
    rows: Bools = sizes[cell] < min_cell
    lacking = min_cell - episodes_with(rows, episode)
    if lacking <= 0 or not rows.any():
        return rows
    in_largest: Bools = cell == sizes.argmax()
    spare = np.setdiff1d(episode[in_largest], episode[rows])
    if sizes.max() - lacking < min_cell:
        return rows | in_largest
    # The same in every exchange, and unrelated to the outcomes.
    borrowed = np.random.default_rng(0).choice(spare, lacking, replace=False)
    return rows | (in_largest & np.isin(episode, borrowed))


def _made_rare(labels: Labels, rows: Bools) -> Labels:
    if not rows.any():
        return labels
    codes = np.where(rows, len(labels.levels), labels.codes)
    # Renaming sorts the levels, and joins the new one to a level of that name.
    marked = Labels(codes, [*labels.levels, RARE_LEVEL]).renamed({RARE_LEVEL: RARE_LEVEL})
    return marked.taking(np.arange(len(rows)))


def _is_rare(labels: Labels) -> Bools:
    return np.array([level == RARE_LEVEL for level in labels.levels], bool)[labels.codes]


def _evened(values: Floats, log: SiteLog, min_cell: int) -> tuple[Floats, Bools]:
    """A number that is the same in all but a few episodes, like a rare flag, marks those few."""
    distinct, counts = np.unique(values[log.starts], return_counts=True)
    usual = distinct[counts.argmax()]
    differs = ~np.isnan(values) if np.isnan(usual) else values != usual
    if episodes_with(differs, log.episode) >= min_cell:
        return values, np.zeros(log.rows, bool)
    return np.full(log.rows, usual), differs


def _bundled_clusters(log: SiteLog, min_cell: int) -> tuple[Labels | None, int]:
    """Small clusters go into bundles that are just large enough. With the episodes in those."""
    if not (clusters := log.clusters):
        return None, 0
    sizes = np.bincount(clusters.codes[log.starts], minlength=len(clusters.levels))
    small = np.flatnonzero(sizes < min_cell).tolist()
    if small and sizes[small].sum() < min_cell:
        small.append(int(np.where(sizes < min_cell, np.inf, sizes).argmin()))
    episodes = left = int(sizes[small].sum())
    names = {}
    bundle = 1
    held = 0
    for code in small:
        if held >= min_cell and left >= min_cell:
            bundle += 1
            held = 0
        names[clusters.levels[code]] = f"{RARE_LEVEL} {log.name} {bundle}"
        held += sizes[code]
        left -= sizes[code]
    return clusters.renamed(names), episodes


def _require_large_clusters_in_groups(log: SiteLog, min_cell: int) -> None:
    if not log.clusters:
        return
    cluster = log.clusters.codes[log.starts].astype(np.int64)
    for name, groups in log.groups.items():
        codes = cluster * len(groups.levels) + groups.codes
        if in_small_cells(codes, np.arange(log.episodes), min_cell).any():
            raise Refusal(
                f"sums by both cluster and '{name}' would rest on fewer than its min_cell of "
                f"{min_cell} episodes. Leave out --cluster or --by"
            )


def _require_common_actions(log: SiteLog, min_cell: int) -> None:
    """Pooling actions would change what a policy means."""
    columns = [values for values in log.decisions.values() if isinstance(values, Labels)]
    sizes = [
        zip(column.levels, cell_sizes(column.codes, log.episode), strict=True) for column in columns
    ]
    common = {NO_ACTION}
    # The actions that were taken come first. A candidate may name one of those however seldom.
    for counts_left in map(dict, sizes):
        common |= {action for action, size in counts_left.items() if size >= min_cell}
        if rare := sorted(counts_left.keys() - common):
            raise Refusal(
                f"an action occurs in fewer than its min_cell of {min_cell} episodes. "
                "Merge rare actions",
                details=f"That action is '{rare[0]}'.",
            )
