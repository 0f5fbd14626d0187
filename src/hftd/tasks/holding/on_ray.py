"""Logs that the actors of a Ray cluster hold. This process gets sums, and never a row.

Tasks read the files twice: for an overview, and to send each shard its rows. So a shard that is
lost can be made again from the files.
"""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Generic

import numpy as np

from hftd.errors import HftdError, InputError
from hftd.logs.account import Account
from hftd.logs.batches import Batching
from hftd.logs.buckets import BatchRows, Findings
from hftd.logs.large_files import is_columnar
from hftd.logs.log_files import log_files
from hftd.logs.overview import Overview
from hftd.logs.plan import Plan
from hftd.logs.reading import SPLIT_SITES, Made
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Source, TableFile, resolved
from hftd.logs.witnesses import Deciding, OfPieces, Share, settled
from hftd.protocol.local_sites import Response
from hftd.protocol.parts import sum_of
from hftd.protocol.query import Query
from hftd.runtime.memory import bytes_allowed
from hftd.runtime.ray_cluster import RETRIES, Actor, ActorLost, Cluster, fetched
from hftd.runtime.spill import Spill
from hftd.runtime.threads import available_threads
from hftd.site.batches import Sums
from hftd.site.rows import Rows, SiteSize
from hftd.site.setup import Setup
from hftd.site.site import Site
from hftd.tasks.holding.reader import (
    Note,
    Preparation,
    Prepared,
    Reader,
    ReadLog,
)
from hftd.tasks.holding.shards import Announced, Contents, FileShare, Shard

# Sites that are asked at a time, for each shard. The next is then waiting when one is done.
SITES_PER_SHARD = 4
REMEMBERED_ARGUMENTS = 8


class OnRay(Reader):
    """`memory` is each machine's. Its actors end with the `stack`."""

    def __init__(
        self, cluster: Cluster, spill: Spill, memory: int | str | None, stack: ExitStack
    ) -> None:
        super().__init__(spill)
        self._cluster = cluster
        self._memory = memory
        self._stack = stack

    def read(
        self,
        sources: Mapping[str, Source],
        log_format: LogFormat,
        prepare: Preparation[Note],
        batching: Batching = SPLIT_SITES,
    ) -> ReadLog[Note]:
        files = log_files({name: _for_any_process(source) for name, source in sources.items()})
        by_file = [
            [
                FileShare(number, file, share, self._worker_memory)
                for share in self._shares(file.table, len(files))
            ]
            for number, file in enumerate(files)
        ]
        overview, shares = self._overview(by_file, log_format)
        plan = Plan.of(overview, batching, Account())
        shards = _Shards(self._cluster, shares, plan, prepare)
        self._stack.callback(shards.end)
        contents = shards.fill()
        findings = Findings()
        for each in contents:
            findings.include(each.findings)
        findings.judge(plan)
        notes = [note for each in contents for note in each.notes]
        return ReadLog(_sites(shards, contents), notes, plan, SITES_PER_SHARD * len(contents))

    def made_of(
        self,
        sources: Mapping[str, Source],
        log_format: LogFormat,
        make: Callable[[BatchRows], Made],
    ) -> tuple[list[Made], Plan]:
        log = self.read(sources, log_format, lambda batch: Prepared(None, make(batch)))
        return log.notes, log.plan

    def pieces(self, make: OfPieces[Made], file: TableFile, deciding: Deciding) -> Iterator[Made]:
        file = replace(file, source=_for_any_process(file.source))
        of_share = partial(_made_of_share, make, file, self._worker_memory, deciding)
        streams = [self._cluster.stream(of_share, share) for share in self._shares(file, 1)]
        return itertools.chain.from_iterable(streams)

    @cached_property
    def _worker_memory(self) -> int:
        """All workers get the same, so that a task which is run again cuts the same pieces."""
        return int(fetched(self._cluster.submit(_memory_per_core, self._memory)))

    def _shares(self, file: TableFile, files: int) -> list[Share]:
        readers = self._cluster.cores // files
        readers = readers if readers > 1 and is_columnar(file) else 1
        return [Share(reader, readers) for reader in range(readers)]

    def _overview(
        self, by_file: list[list[FileShare]], log_format: LogFormat
    ) -> tuple[Overview, list[FileShare]]:
        """Return that of all files, and their shares with their deciding rows."""

        def started(shares: list[FileShare]) -> list[Any]:
            return [self._cluster.submit(share.overview, log_format) for share in shares]

        def of_file(
            shares: list[FileShare], first_tasks: list[Any], deciding: Deciding
        ) -> tuple[list[Overview], list[FileShare]]:
            shares = [replace(share, deciding=deciding) for share in shares]
            return list(map(fetched, started(shares) if deciding else first_tasks)), shares

        overview = Overview(log_format)
        all_shares = []
        tasks = list(map(started, by_file))
        for first_shares in by_file:
            overviews, shares = settled(partial(of_file, first_shares, tasks.pop(0)))
            all_shares += shares
            for each in overviews:
                overview.include(each)
        return overview, all_shares


def _for_any_process(source: Source) -> Source:
    return resolved(source) or source


def _memory_per_core(memory: int | str | None) -> int:
    return bytes_allowed(memory) // available_threads()


def _made_of_share(
    make: OfPieces[Made], file: TableFile, memory: int, deciding: Deciding, share: Share
) -> Iterator[Made]:
    with Spill(memory) as spill:
        yield from make(file, spill, deciding, share)


class _Shards(Generic[Note]):
    """The actors that hold one log."""

    def __init__(
        self, cluster: Cluster, shares: list[FileShare], plan: Plan, prepare: Preparation[Note]
    ) -> None:
        self._cluster = cluster
        self._shares = shares
        self._plan = cluster.shared(plan)
        self._prepare = prepare
        self._shard_of = _balanced(plan.division.bucket_rows.tolist(), cluster.cores)
        self._actors: dict[int, Actor] = {}
        self._checksums: dict[int, int] = {}
        self._rebuilding = threading.Lock()
        self._sharing = threading.Lock()
        self._shared: dict[int, tuple[object, Any]] = {}
        self._announced: tuple[Setup, Announced] | None = None

    def fill(self, shards: Collection[int] = ()) -> list[Contents[Note]]:
        """Start these shards anew, or else all, and return what they hold."""
        wanted = sorted(shards or set(self._shard_of))
        contents: dict[int, Contents[Note]] = {}
        for _ in range(RETRIES):
            contents |= self._filled_once([shard for shard in wanted if shard not in contents])
            if len(contents) == len(wanted):
                return [contents[shard] for shard in wanted]
        raise _lost_too_often()

    def results(
        self, shards: Sequence[int], function: Callable[..., Any], *arguments: Any
    ) -> Iterator[Any]:
        """Yield what the function gives on each of these shards. A lost one is made again."""
        actors = [self._actors[shard] for shard in shards]
        calls = [actor.call(function, *arguments) for actor in actors]
        for shard, actor in zip(shards, actors, strict=True):
            call = calls.pop(0)
            for _ in range(RETRIES):
                try:
                    yield fetched(call)
                    break
                except ActorLost:
                    actor = self._in_place_of(actor, shard)
                    call = actor.call(function, *arguments)
            else:
                raise _lost_too_often()

    def shared(self, value: object) -> Any:
        """Return a stand-in for the value. Most go to all sites alike, and are sent only once."""
        with self._sharing:
            if id(value) not in self._shared:
                self._shared = dict(list(self._shared.items())[1 - REMEMBERED_ARGUMENTS :])
                self._shared[id(value)] = (value, self._cluster.shared(value))
            return self._shared[id(value)][1]

    def announced(self, setup: Setup) -> Announced:
        with self._sharing:
            if self._announced is None or self._announced[0] is not setup:
                number = self._announced[1].number + 1 if self._announced else 0
                self._announced = (setup, Announced(number, self._cluster.shared(setup)))
            return self._announced[1]

    def end(self) -> None:
        for actor in self._actors.values():
            actor.end()

    def _in_place_of(self, lost: Actor, shard: int) -> Actor:
        with self._rebuilding:
            if self._actors[shard] is lost:
                self.fill([shard])
            return self._actors[shard]

    def _filled_once(self, shards: list[int]) -> dict[int, Contents[Note]]:
        """Return what each of these shards holds, unless it was lost on the way."""
        actors = {
            shard: self._cluster.actor(Shard(self._shares[0].memory), shard) for shard in shards
        }
        arguments = (self._plan, actors, self._shard_of)
        sending = [self._cluster.submit(share.send, *arguments) for share in self._shares]
        lost = {shard for task in sending for shard in fetched(task)}
        calls = {
            shard: actor.call(Shard.prepare, self._plan, self._prepare)
            for shard, actor in actors.items()
            if shard not in lost
        }
        contents = {}
        for shard, call in calls.items():
            try:
                contents[shard] = fetched(call)
            except ActorLost:
                continue
            checksum = contents[shard].checksum
            if self._checksums.setdefault(shard, checksum) != checksum:
                raise InputError(
                    "A worker was lost, and the files have changed since it read them."
                )
            # Only now may other threads ask it. An actor without a handle is ended by Ray.
            self._actors[shard] = actors[shard]
        return contents


def _lost_too_often() -> HftdError:
    return HftdError(
        f"A worker was lost {RETRIES} times in a row. If its machine ran out of memory, give less "
        "--memory. Every node needs this version of hftd."
    )


def _balanced(rows: list[float], most_shards: int) -> list[int]:
    """Return each bucket's shard. Buckets that follow each other go to different ones."""
    loads = np.zeros(min(most_shards, len(rows)))
    shards = []
    for size in rows:
        shards.append(int(loads.argmin()))
        loads[shards[-1]] += size
    return shards


class _RemoteBatches:
    """One site's batches, of which each of some `shards` has at least one."""

    def __init__(self, name: str, all_shards: _Shards[Any], shard_of_batch: list[int]) -> None:
        self._name = name
        self._all_shards = all_shards
        self._count = len(shard_of_batch)
        self._shards = sorted(set(shard_of_batch))

    def __len__(self) -> int:
        return self._count

    def adopt(self, setup: Setup, whole: SiteSize | None) -> None:
        self._announced = self._all_shards.announced(setup)._replace(whole=whole)

    def total(self, summand: Callable[[Rows], Sums]) -> Sums:
        sums: Iterator[Sums] = self.results(Shard.total, self._all_shards.shared(summand))
        return sum_of(sums)

    def end_exchange(self) -> None:
        """A shard lets its batches rest by itself."""

    def response(self, memory: Any, queries: Sequence[Query[Any]]) -> tuple[Response, Any]:
        (outcome,) = self.results(Shard.response, memory, *map(self._all_shards.shared, queries))
        return outcome  # type: ignore[no-any-return]

    def results(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        site = (self._name, self._announced)
        return self._all_shards.results(self._shards, function, *site, *arguments)


class _RemoteSite(Site):
    """A site of one batch answers where that is. A split one adds up its batches' sums here."""

    batches: _RemoteBatches

    def response(self, queries: Sequence[Query[Any]]) -> Response:
        if len(self.batches) > 1:
            return super().response(queries)
        response, self.memory = self.batches.response(self.memory, queries)
        return response


def _sites(shards: _Shards[Note], contents: list[Contents[Note]]) -> dict[str, Site]:
    shards_by_sites = defaultdict(list)
    for shard, each in enumerate(contents):
        for batch in each.batches:
            shards_by_sites[batch.sites].append(shard)
    return {
        names[0]: _RemoteSite(names, _RemoteBatches(names[0], shards, own))
        for names, own in shards_by_sites.items()
    }
