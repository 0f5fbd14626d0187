"""From users' files to checked logs, in one process.

Each piece of each file is typed, and adds to an `Overview`. That gives a `Plan`, by which the rows
go into buckets of whole episodes. A bucket is then sorted, and cut into batches.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import polars as pl

from hftd.logs.account import Account
from hftd.logs.batches import Batching
from hftd.logs.buckets import BatchRows, Buckets, Findings, batches_in
from hftd.logs.kept_tables import KeptTable, bytes_in_table, in_runs
from hftd.logs.large_files import is_columnar
from hftd.logs.log_files import LogFile, log_files
from hftd.logs.overview import Overview, numbered
from hftd.logs.plan import Plan
from hftd.logs.roles import LogFormat, TypedFile
from hftd.logs.site_log import SiteLog
from hftd.logs.sources import Source, TableFile
from hftd.logs.witnesses import ALL_PIECES, Deciding, OfPieces, settled
from hftd.runtime.spill import Spill
from hftd.runtime.threads import in_order

Made = TypeVar("Made")

WHOLE_SITES = Batching()
SPLIT_SITES = Batching(splits_sites=True)


def read_logs(
    sources: Mapping[str, Source], log_format: LogFormat, spill: Spill | None = None
) -> tuple[list[SiteLog], Account]:
    """Return each site's whole log, in the order of their names, and how the files were read."""
    typed = TypedLog.of(log_files(sources), log_format, spill or Spill())
    account = Account()
    return typed.site_logs(account), account


class Scanner:
    """Goes through files of any size, and keeps only what is made of their rows."""

    def __init__(self, spill: Spill) -> None:
        self.spill = spill

    def made_of(
        self,
        sources: Mapping[str, Source],
        log_format: LogFormat,
        make: Callable[[BatchRows], Made],
    ) -> tuple[list[Made], Plan]:
        """Return what is made of each batch of whole episodes, and how the log was read."""
        typed = TypedLog.of(log_files(sources), log_format, self.spill)
        plan = Plan.of(typed.overview, SPLIT_SITES, Account())
        return typed.made_into(make, plan), plan

    def pieces(self, make: OfPieces[Made], file: TableFile, deciding: Deciding) -> Iterator[Made]:
        """Yield what is made of each piece of a file, in order."""
        return iter(make(file, self.spill, deciding, ALL_PIECES))


@dataclass
class TypedLog:
    """The typed pieces of a log's files. Each of the `files` yields its tables once."""

    overview: Overview
    files: list[Iterator[pl.DataFrame]]
    spill: Spill

    @classmethod
    def of(cls, files: Iterable[LogFile], log_format: LogFormat, spill: Spill) -> "TypedLog":
        typed = cls(Overview(log_format), [], spill)
        for number, file in enumerate(files):
            settled(partial(typed._add_file, number, file))
        return typed

    @classmethod
    def of_whole(cls, files: Iterable[TypedFile], log_format: LogFormat) -> "TypedLog":
        """Return that of files which are typed already."""
        typed = cls(Overview(log_format), [], Spill())
        for number, file in enumerate(files):
            typed._add(number, partial(iter, [file]), is_quick_to_read=False)
        return typed

    def _add_file(self, number: int, file: LogFile, deciding: Deciding) -> None:
        read = partial(file.typed_pieces, self.overview.log_format, self.spill, deciding)
        self._add(number, read, is_columnar(file.table))

    def _add(
        self, number: int, read: Callable[[], Iterator[TypedFile]], is_quick_to_read: bool
    ) -> None:
        """Add all pieces of one file, or none. Rather than spill them, it may be read again."""
        overview = Overview(self.overview.log_format)
        kept: list[KeptTable] | None = []
        for piece in read():
            overview.include(Overview.of(number, piece, overview.log_format))
            if is_quick_to_read and not self.spill.has_room(bytes_in_table(piece.table)):
                kept = None
            if kept is not None and piece.table.height:
                kept.append(KeptTable(numbered(piece, number), self.spill))
            del piece  # Its cells need not stay in memory while the next is read.
        self.overview.include(overview)
        self.files.append(_read_again(number, read) if kept is None else _emptying(kept))

    def site_logs(self, account: Account) -> list[SiteLog]:
        """Return each site's whole log, in the order of their names. The account is filled in."""
        logs = self.made_into(BatchRows.log, Plan.of(self.overview, WHOLE_SITES, account))
        return sorted(logs, key=lambda log: log.name)

    def made_into(
        self, make: Callable[[BatchRows], Made], plan: Plan, threads: int = 1
    ) -> list[Made]:
        """Return what is made of each batch. That uses up the pieces."""
        buckets = Buckets(self.spill)
        tables = itertools.chain.from_iterable(self.files)
        for by_bucket in map(plan.by_bucket, in_runs(tables, self.spill.memory)):
            buckets.add(by_bucket)
            del by_bucket
        made, findings = made_of_buckets(make, buckets, plan, threads)
        findings.judge(plan)
        return made


def made_of_buckets(
    make: Callable[[BatchRows], Made], buckets: Buckets, plan: Plan, threads: int
) -> tuple[list[Made], Findings]:
    """Return what is made of each batch in these buckets, and what they have shown."""

    def of_bucket(bucket: int) -> tuple[list[Made], Findings]:
        batches, findings = batches_in(bucket, buckets, plan)
        return list(map(make, batches)), findings

    all_made = []
    all_findings = Findings()
    for made, findings in in_order(of_bucket, buckets.filled, threads):
        all_made += made
        all_findings.include(findings)
    return all_made, all_findings


def _emptying(tables: list[KeptTable]) -> Iterator[pl.DataFrame]:
    while tables:
        yield tables.pop(0).get()


def _read_again(number: int, read: Callable[[], Iterator[TypedFile]]) -> Iterator[pl.DataFrame]:
    return (numbered(piece, number) for piece in read() if piece.table.height)
