"""The queries by which a study finds its levels. No name leaves until it is known to be common.

A site names the levels that it has often enough by itself. It counts each of the others into some
places of a table, which it finds from the name and from a secret that only the sites share. Such a
level is common if all its places have enough episodes in the total: a count-min sketch.
"""

import hashlib
import hmac
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from hftd.logs import spellings
from hftd.logs.columns import Labels
from hftd.logs.policies import NO_ACTION
from hftd.logs.site_log import SiteLog
from hftd.protocol.fields import Count, Names, Positions, Shape
from hftd.protocol.query import Content, Query
from hftd.site.rows import Rows
from hftd.site.site import Site, SumOverRows
from hftd.site.small_cells.coarsening import CLUSTERS, feature_key, group_key
from hftd.site.small_cells.columns import common_levels, is_among, spelled_as
from hftd.site.small_cells.families import is_at
from hftd.site.small_cells.rules import cell_sizes
from hftd.types import Floats, Ints

PLACES_PER_LEVEL = 12


@dataclass(frozen=True)
class Introduction:
    """What a site tells of itself before anything is masked.

    Attributes:
        levels: The common ones, under the keys of a `Coarsening`.
        with_others: The keys under which it has more.
        varied: The numeric columns in which `min_cell` episodes differ from the usual value.
        usual: That value, if as many have it, and the column has just two or is not varied.
        many_valued: The numeric columns with more than two values.
        changing: Those that change within an episode.
        has_amounts: Whether its rewards are other than 0 and 1, or its rate is not constant.
        pays_earlier: Whether any row but an episode's last has a reward.
    """

    min_cell: Count
    levels: dict[str, Names]
    with_others: Names
    kept_apart: Names
    varied: Names
    usual: dict[str, str]
    many_valued: Names
    changing: Names
    has_amounts: bool
    pays_earlier: bool


@dataclass(frozen=True)
class Introduce(Query[Introduction]):
    """Asks a site for that."""

    content = Content.NAMES

    def answer(self, site: Site) -> Introduction:
        log = site.all_rows.recorded.respelled({})
        min_cell = site.all_rows.rule.min_cell
        levels = {}
        with_others = set()
        for key, column in _labelled(log).items():
            common = common_levels(column.labels, column.episode, min_cell)
            levels[key] = frozenset(common) - {NO_ACTION}
            if set(column.labels.levels) - levels[key] - {NO_ACTION}:
                with_others.add(key)
        numbers = {
            name: _Number.of(values, log, min_cell)
            for name, values in log.columns.items()
            if not isinstance(values, Labels)
        }
        is_constant_rate = not isinstance(site.all_rows.options.rate, str)
        return Introduction(
            min_cell=min_cell,
            levels=levels,
            with_others=frozenset(with_others),
            kept_apart=log.writing.kept_apart,
            varied=frozenset(name for name, number in numbers.items() if number.is_varied),
            usual={name: number.usual for name, number in numbers.items() if number.usual},
            many_valued=frozenset(name for name, number in numbers.items() if number.has_many),
            changing=frozenset(name for name, number in numbers.items() if number.changes),
            has_amounts=not (is_constant_rate and np.isin(log.reward, (0, 1)).all()),
            pays_earlier=bool(log.rate is not None or np.delete(log.reward, log.lasts).any()),
        )


@dataclass(frozen=True)
class CountNames(SumOverRows[Annotated[Floats, Shape(None)]]):
    """Asks for a table of so many `places`, with the episodes of the levels that nobody named."""

    content = Content.COUNTS

    places: Count

    def part(self, rows: Rows) -> Floats:
        table = np.zeros(self.places)
        for _, _, episodes, places in _unnamed(rows, self.places):
            table[places] += episodes
        return table


@dataclass(frozen=True)
class NameCommon(Query[dict[str, Names]]):
    """Asks for the names of the levels whose places in that table are all `full`."""

    content = Content.NAMES

    places: Count
    full: Positions

    def answer(self, site: Site) -> dict[str, frozenset[str]]:
        is_full = np.bincount(self.full, minlength=self.places) > 0
        names: dict[str, set[str]] = {}
        for key, level, _, places in _unnamed(site.all_rows, self.places):
            if is_full[places].all():
                names.setdefault(key, set()).add(level)
        return {key: frozenset(levels) for key, levels in names.items()}


class _Labelled(NamedTuple):
    labels: Labels
    episode: Ints
    as_written: bool


def _labelled(log: SiteLog) -> dict[str, _Labelled]:
    """Return each column of names, under its key."""
    episode = log.episode
    kept_apart = log.writing.kept_apart
    columns = {}
    for name, values in log.columns.items():
        if isinstance(values, Labels):
            columns[feature_key(name)] = _Labelled(values, episode, name in kept_apart)
    for name, labels in log.groups.items():
        columns[group_key(name)] = _Labelled(labels, np.arange(log.episodes), name in kept_apart)
    for role, values in log.action_columns.items():
        columns[role] = _Labelled(values, episode, as_written=False)
    if log.clusters:
        columns[CLUSTERS] = _Labelled(log.clusters, episode, as_written=True)
    return columns


def _unnamed(rows: Rows, table_size: int) -> Iterator[tuple[str, str, int, Ints]]:
    """Yield the key, name, episodes and places of each level that no site has named."""
    assert rows.rules is not None
    named = rows.setup.agreed_coarsening.levels
    for key, column in _labelled(rows.recorded.respelled(rows.setup.level_names)).items():
        known = named.get(key, [])
        labels = spelled_as(column.labels, known, column.as_written)
        meanings = {} if column.as_written else spellings.meanings(labels.levels)
        sizes = cell_sizes(labels.codes, column.episode, len(labels.levels))
        for code in np.flatnonzero(~is_among(labels, [*known, NO_ACTION])):
            level = labels.levels[code]
            text = repr((key, meanings.get(level, level))).encode()
            token = hmac.digest(rows.rules.common_secret, text, "sha256")
            draws = np.frombuffer(hashlib.shake_128(token).digest(4 * PLACES_PER_LEVEL), "<u4")
            yield key, level, int(sizes[code]), (draws % table_size).astype(np.int64)


class _Number(NamedTuple):
    """What an `Introduction` has of one numeric column."""

    is_varied: bool
    usual: str | None
    has_many: bool
    changes: bool

    @classmethod
    def of(cls, values: Floats, log: SiteLog, min_cell: int) -> "_Number":
        distinct, codes = np.unique(values, return_inverse=True)
        if not len(distinct):
            return cls(False, None, False, False)
        episode = log.episode
        sizes = cell_sizes(codes, episode, len(distinct))
        usual = float(distinct[sizes.argmax()]) + 0.0
        is_varied = len(np.unique(episode[~is_at(values, usual)])) >= min_cell
        has_many = len(distinct) > 2
        is_named = sizes.max() >= min_cell and not (is_varied and has_many)
        return cls(
            is_varied, repr(usual) if is_named else None, has_many, sizes.sum() > log.episodes
        )
