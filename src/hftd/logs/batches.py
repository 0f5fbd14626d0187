"""Which rows are worked on together: a large site in several batches, and small sites in one.

That depends on the rows alone. So neither memory nor a cluster changes any number.
"""

import itertools
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from hftd.logs import spellings
from hftd.logs.agreement import gist
from hftd.logs.options import EpisodeOptions
from hftd.logs.roles import LogFormat
from hftd.types import Floats, Ints

# A batch has about so many cells, but no more rows than this.
CELLS = 2**22
MOST_ROWS = 2**20
# Sites are cut where a sample says, which has so many rows of each batch.
SAMPLED_ROWS = 256
# Where flags end the episodes, one in so many ends is a place to cut at.
ENDS_PER_SAMPLED = 16
# If there are more sites of at most so many rows, they share batches.
MANY_SITES = 100
ROWS_OF_A_SMALL_SITE = 2_000
MOST_SITES_IN_A_BATCH = 500
_EXACT_FLOATS = 2**53


class Batch(NamedTuple):
    """All rows of some `sites`, or else part `number` of one's. It has about so many `rows`."""

    sites: tuple[str, ...]
    number: int
    rows: int


@dataclass(frozen=True)
class Batching:
    """What the work on a log allows."""

    splits_sites: bool = False
    joins_sites: bool = False


def rows_in_a_batch(log_format: LogFormat) -> int:
    return min(MOST_ROWS, CELLS // max(1, len(log_format.columns)))


def sample_of(table: pl.DataFrame, log_format: LogFormat) -> pl.DataFrame:
    """Return the `site` and `place` of some rows, and whether each `is_end` or is sampled."""
    options = log_format.episodes
    numbers = table["row"].to_numpy() + np.uint32(table["file"][0])
    # Knuth's multiplicative hash, since every n-th row could be the same step of each episode.
    draws = numbers * np.uint32(2654435761) / 2**32
    is_end = np.zeros(table.height, bool)
    if _flags_end_episodes(options):
        for role in {"terminal", "truncated"} & set(table.columns):
            is_end |= table[role].fill_null(False).to_numpy() & (draws < 1 / ENDS_PER_SAMPLED)
    chosen = {False: draws < SAMPLED_ROWS / rows_in_a_batch(log_format), True: is_end}
    roles = [role for role in ("file", "row", "site", "episode", "order") if role in table.columns]
    samples = []
    for are_ends, rows in chosen.items():
        some = table.select(roles).filter(rows)
        columns = {"site": some["site"].cast(pl.String), "place": places(some, options)}
        samples.append(pl.DataFrame(columns).with_columns(is_end=are_ends))
    return pl.concat(samples)


def places(table: pl.DataFrame, options: EpisodeOptions) -> Floats:
    """Return each row's place among its site's. An episode's rows are in one place or adjoin."""
    if options.episode:
        episodes = table["episode"]
        numbers = _numbered(episodes) if episodes.dtype == pl.String else episodes
    elif options.order and not options.stop:
        numbers = table["order"]
    else:
        numbers = table["file"].cast(pl.Int64) * 2**32 + table["row"]
    return numbers.cast(pl.Float64).to_numpy()


def _numbered(episodes: pl.Series) -> pl.Series:
    """All spellings that may be of one episode get one number. A whole number keeps its own."""
    distinct = episodes.unique()
    with_value = distinct.filter(distinct.str.contains(f"{spellings.NUMBER}|{spellings.DATE}"))
    values = distinct.replace({key: spellings.by_value(key) for key in with_value})
    gists = pl.select(gist(pl.lit(values))).to_series()
    # Unlike Polars' own hash, this one is the same on all machines and in all versions.
    hashes = pl.Series([zlib.crc32(text.encode()) for text in gists], dtype=pl.Int64)
    numbers = gists.cast(pl.Int64, strict=False).fill_null(hashes)
    return episodes.replace_strict(distinct, numbers, return_dtype=pl.Int64)


def _flags_end_episodes(options: EpisodeOptions) -> bool:
    return not (options.episode or options.stop)


@dataclass(frozen=True)
class Division:
    """A log's rows by batch, and its batches by bucket. A bucket is sorted and checked at once.

    Attributes:
        first_batches: Each site's.
        cuts: For each site that is split, the last place of each of its batches but the last.
        buckets: Each batch's.
    """

    batches: list[Batch]
    first_batches: dict[str, int]
    cuts: dict[str, Floats]
    buckets: Ints

    @classmethod
    def of(
        cls, rows: Mapping[str, int], sample: pl.DataFrame, log_format: LogFormat, how: Batching
    ) -> "Division":
        """`rows` are each site's, and `sample` has all that `sample_of` gave."""
        most = rows_in_a_batch(log_format)
        small = [site for site in rows if how.joins_sites and rows[site] <= ROWS_OF_A_SMALL_SITE]
        small = small if len(small) > MANY_SITES else []
        sizes = [rows[site] for site in small]
        groups = _groups(sizes, most, MOST_SITES_IN_A_BATCH)
        batches = []
        for _, positions in itertools.groupby(range(len(small)), groups.__getitem__):
            sites = tuple(small[position] for position in positions)
            batches.append(Batch(sites, 0, sum(rows[site] for site in sites)))
        first_batches = dict(zip(small, groups, strict=True))
        cuts = {}
        for site in (site for site in rows if site not in first_batches):
            parts = 1
            if how.splits_sites and rows[site] > most:
                own = sample.filter(site=site)
                cuts[site] = _cuts(own, -(-rows[site] // most), log_format.episodes)
                parts += len(cuts[site])
            first_batches[site] = len(batches)
            batches += [Batch((site,), number, rows[site] // parts) for number in range(parts)]
        buckets = _groups([batch.rows for batch in batches], most, len(batches))
        return cls(batches, first_batches, cuts, np.array(buckets, np.int32))

    @property
    def changes_sites(self) -> bool:
        """Whether any batch is other than one whole site."""
        return any(batch.number or len(batch.sites) > 1 for batch in self.batches)

    @property
    def bucket_rows(self) -> Floats:
        return np.bincount(self.buckets, [batch.rows for batch in self.batches]).astype(float)

    def batch_of(self, table: pl.DataFrame, options: EpisodeOptions) -> Ints:
        """Return each row's batch."""
        sites = table["site"].unique()
        names = sites.cast(pl.String).to_list()
        firsts = pl.Series([self.first_batches[name] for name in names], dtype=pl.Int32)
        first = table["site"].replace_strict(sites, firsts).to_numpy()
        split = sorted(self.cuts.keys() & names, key=self.first_batches.__getitem__)
        if not split:
            return first
        batch = first.copy()
        row_places = places(table, options)
        order = np.argsort(first, kind="stable")
        in_order = first[order]
        for site in split:
            own = self.first_batches[site]
            rows = order[slice(*np.searchsorted(in_order, [own, own + 1]))]
            batch[rows] += np.searchsorted(self.cuts[site], row_places[rows])
        return batch


def _cuts(sample: pl.DataFrame, parts: int, options: EpisodeOptions) -> Floats:
    sampled = np.sort(sample.filter(~pl.col("is_end"))["place"].to_numpy())
    cuts = sampled[len(sampled) * np.arange(1, parts) // parts] if len(sampled) else sampled
    if _flags_end_episodes(options):
        ends = np.sort(sample.filter("is_end")["place"].to_numpy())
        # Beyond this, the row after an end may have the same place.
        ends = ends[abs(ends) < _EXACT_FLOATS]
        following = np.searchsorted(ends, cuts)
        cuts = ends[following[following < len(ends)]]
    return np.unique(cuts)


def _groups(sizes: Sequence[int], most_rows: int, most_members: int) -> list[int]:
    """Return each one's group, where those that follow each other share one while they fit."""
    groups = []
    group = rows = members = 0
    for size in sizes:
        if members and (rows + size > most_rows or members == most_members):
            group += 1
            rows = members = 0
        groups.append(group)
        rows += size
        members += 1
    return groups
