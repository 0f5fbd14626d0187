"""Logs that this process holds, in memory or on its disk."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Generic, NamedTuple

from hftd.logs.account import Account
from hftd.logs.batches import Batch, Batching
from hftd.logs.buckets import BatchRows
from hftd.logs.log_files import log_files
from hftd.logs.plan import Plan
from hftd.logs.reading import SPLIT_SITES, TypedLog
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Source
from hftd.runtime.spill import Spill
from hftd.site.batches import HeldBatches, Turns, spilling_rows
from hftd.site.rows import Rows
from hftd.site.site import Site
from hftd.tasks.holding.reader import (
    Note,
    Preparation,
    Reader,
    ReadLog,
)

ROWS_WORTH_THREADS = 5_000
# A thread needs about so many times the bytes of its batch's cells.
COPIES_OF_A_BATCH = 6


class HeldBatch(NamedTuple, Generic[Note]):
    batch: Batch
    rows: Rows | None
    note: Note


def held(prepare: Preparation[Note], spill: Spill, batch_rows: BatchRows) -> HeldBatch[Note]:
    log, note = prepare(batch_rows)
    return HeldBatch(batch_rows.batch, spilling_rows(log, spill) if log else None, note)


def rows_by_site(batches: Iterable[HeldBatch[Note]]) -> dict[str, list[Rows]]:
    """Return the batches that have a log, under their first site's name."""
    by_site = defaultdict(list)
    for _, rows, _ in batches:
        if rows:
            by_site[rows.site].append(rows)
    return dict(by_site)


class InProcess(Reader):
    def __init__(self, spill: Spill, threads: int) -> None:
        super().__init__(spill)
        self._threads = threads

    def read(
        self,
        sources: Mapping[str, Source],
        log_format: LogFormat,
        prepare: Preparation[Note],
        batching: Batching = SPLIT_SITES,
    ) -> ReadLog[Note]:
        typed = TypedLog.of(log_files(sources), log_format, self.spill)
        plan = Plan.of(typed.overview, batching, Account())
        turns = Turns(self._threads_for(plan))
        batches = typed.made_into(partial(held, prepare, self.spill), plan, turns.threads)
        sites = {
            name: Site(rows[0].site_names, HeldBatches(rows, turns))
            for name, rows in rows_by_site(batches).items()
        }
        return ReadLog(sites, [each.note for each in batches], plan, turns.threads)

    def _threads_for(self, plan: Plan) -> int:
        """Small batches are not worth a thread, and large ones may not leave room for one."""
        division = plan.division
        if division.bucket_rows.sum() <= ROWS_WORTH_THREADS * len(division.batches):
            return 1
        per_thread = COPIES_OF_A_BATCH * 8 * plan.columns.width * division.bucket_rows.max()
        return int(max(1, min(self._threads, self.spill.memory // per_thread)))
