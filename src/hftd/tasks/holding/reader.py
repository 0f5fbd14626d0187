"""`Reader`: turns files into sites, wherever their rows are then held."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from hftd.logs.batches import Batching
from hftd.logs.buckets import BatchRows
from hftd.logs.plan import Plan
from hftd.logs.reading import SPLIT_SITES, Scanner
from hftd.logs.roles import LogFormat
from hftd.logs.site_log import SiteLog
from hftd.logs.sources import Source
from hftd.protocol.local_sites import LocalSites
from hftd.site.site import Site

Note = TypeVar("Note")


class Prepared(NamedTuple, Generic[Note]):
    """What is made of a batch: a log to answer queries from, and a note for the caller."""

    log: SiteLog | None
    note: Note


Preparation = Callable[[BatchRows], Prepared[Note]]


def plain_log(rows: BatchRows) -> Prepared[None]:
    return Prepared(rows.log(), None)


@dataclass(frozen=True)
class ReadLog(Generic[Note]):
    """A log that has been read and checked.

    Attributes:
        by_name: Each site, or each group of small ones, under its first name.
        notes: Each batch's.
        threads: So many sites may be asked at a time.
    """

    by_name: dict[str, Site]
    notes: list[Note]
    plan: Plan
    threads: int

    @property
    def sites(self) -> LocalSites:
        return LocalSites(self.by_name, self.threads)


class Reader(Scanner, ABC):
    """What it holds lasts as long as the reader."""

    @abstractmethod
    def read(
        self,
        sources: Mapping[str, Source],
        log_format: LogFormat,
        prepare: Preparation[Note],
        batching: Batching = SPLIT_SITES,
    ) -> ReadLog[Note]: ...
