"""What runs on a cluster's workers: reading a share of a file, and holding a shard of the rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple

import polars as pl

from hftd.logs.batches import Batch
from hftd.logs.buckets import Buckets, Findings
from hftd.logs.log_files import LogFile
from hftd.logs.overview import Overview, numbered
from hftd.logs.plan import Plan
from hftd.logs.reading import made_of_buckets
from hftd.logs.roles import LogFormat, TypedFile
from hftd.logs.witnesses import Deciding, Share
from hftd.protocol.local_sites import Response
from hftd.protocol.query import Query
from hftd.runtime.ray_cluster import Actor, ActorLost, fetched
from hftd.runtime.spill import Spill
from hftd.site.batches import HeldBatches
from hftd.site.rounds.memory import SiteMemory
from hftd.site.rows import Rows, SiteSize
from hftd.site.setup import Setup
from hftd.site.site import Site
from hftd.tasks.holding.in_process import held, rows_by_site
from hftd.tasks.holding.reader import Note, Preparation


@dataclass(frozen=True)
class FileShare:
    """One task's share of the file with this `number`. It may use so much `memory`."""

    number: int
    file: LogFile
    share: Share
    memory: int
    deciding: Deciding = ()

    def overview(self, log_format: LogFormat) -> Overview:
        overview = Overview(log_format)
        for piece in self._pieces(log_format):
            overview.include(Overview.of(self.number, piece, log_format))
        return overview

    def send(self, plan: Plan, actors: Mapping[int, Actor], shard_of: list[int]) -> set[int]:
        """Read it again, and hand these shards their buckets. Return those that were lost."""
        lost: set[int] = set()
        for piece in self._pieces(plan.log_format):
            by_shard: dict[int, dict[int, pl.DataFrame]] = {}
            by_bucket = plan.by_bucket([numbered(piece, self.number)]) if piece.table.height else {}
            for bucket, table in by_bucket.items():
                by_shard.setdefault(shard_of[bucket], {})[bucket] = table
            wanted = by_shard.keys() & actors.keys() - lost
            calls = {shard: actors[shard].call(Shard.take, by_shard[shard]) for shard in wanted}
            for shard, call in calls.items():
                try:
                    fetched(call)
                except ActorLost:
                    lost.add(shard)
        return lost

    def _pieces(self, log_format: LogFormat) -> Iterator[TypedFile]:
        with Spill(self.memory) as spill:
            yield from self.file.typed_pieces(log_format, spill, self.deciding, self.share)


class Announced(NamedTuple):
    """The `number` of a setup, and a stand-in for it. `whole` is the size of a split site."""

    number: int
    setup: Any
    whole: SiteSize | None = None


class Contents(NamedTuple, Generic[Note]):
    """What a shard has made of its rows. `checksum` tells whether they are those of last time."""

    batches: list[Batch]
    notes: list[Note]
    findings: Findings
    checksum: int


class Shard:
    """Some buckets of a log, and then their batches."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._rows: dict[str, list[Rows]] = {}
        self._checksums: dict[tuple[int, ...], int] = {}
        self._setups: dict[int, Setup] = {}
        self._adopted: dict[str, Announced] = {}

    @cached_property
    def _spill(self) -> Spill:
        return Spill(self._memory)

    @cached_property
    def _buckets(self) -> Buckets:
        return Buckets(self._spill)

    def take(self, by_bucket: Mapping[int, pl.DataFrame]) -> None:
        self._buckets.add(by_bucket)
        for table in by_bucket.values():
            self._checksums[table.select("file", "row").row(0)] = int(table.hash_rows().sum())

    def prepare(self, plan: Plan, prepare: Preparation[Note]) -> Contents[Note]:
        make = partial(held, prepare, self._spill)
        batches, findings = made_of_buckets(make, self._buckets, plan, threads=1)
        self._rows = rows_by_site(batches)
        with_logs = [each.batch for each in batches if each.rows]
        notes = [each.note for each in batches]
        return Contents(with_logs, notes, findings, sum(self._checksums.values()))

    def response(
        self, name: str, announced: Announced, memory: SiteMemory | None, *queries: Query[Any]
    ) -> tuple[Response, SiteMemory | None]:
        """Answer for a site that is all here. Its memory stays with the driver, to outlast this."""
        rows = self._under(name, announced)
        site = Site(rows[0].site_names, HeldBatches(rows))
        site.setup = rows[0].setup
        site.memory = memory
        return site.response(queries), site.memory

    def total(self, name: str, announced: Announced, summand: Callable[[Rows], Any]) -> Any:
        return HeldBatches(self._under(name, announced), is_split=True).total(summand)

    def _under(self, name: str, announced: Announced) -> list[Rows]:
        """Return a site's batches, which have adopted the setup."""
        if announced.number not in self._setups:
            self._setups = {announced.number: fetched(announced.setup)}
        if self._adopted.get(name) != (key := announced._replace(setup=None)):
            HeldBatches(self._rows[name]).adopt(self._setups[announced.number], announced.whole)
            self._adopted[name] = key
        return self._rows[name]
