"""All sites in this process. Their replies are checked and counted as if they had travelled."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from hftd.errors import InputError
from hftd.protocol.messages import MalformedError, Message
from hftd.protocol.query import Query
from hftd.protocol.sites import Announcement, Batches, Sites

# Enough to keep the threads busy, and few enough that large replies do not pile up.
SITES_AHEAD_PER_THREAD = 4


class Respondent(Protocol):
    """One site."""

    memory: Any

    def adopt(self, setup: Any) -> None: ...

    def replies(self, queries: Sequence[Query[Any]]) -> list[Message]: ...


class LocalSites(Sites):
    def __init__(self, sites: Mapping[str, Respondent], threads: int = 1) -> None:
        super().__init__()
        self.sites = sites
        self.threads = threads

    def gather(self) -> None:
        self.members = list(self.sites)

    def announce(self, setup: Announcement) -> None:
        super().announce(setup)
        for site in self.sites.values():
            site.adopt(setup)

    def memories(self) -> dict[str, Any]:
        return {name: site.memory for name, site in self.sites.items() if site.memory}

    def restore(self, memories: Mapping[str, Any]) -> None:
        for name, memory in memories.items():
            self.sites[name].memory = memory

    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        for (name, queries), replies in zip(batches.items(), self._replies(batches), strict=True):
            try:
                parts = self._accept(queries, replies)
            except MalformedError as fault:
                raise InputError(
                    f"At site '{name}', the sums overflow ({fault}). Rescale the data."
                ) from None
            yield name, parts

    def _replies(self, batches: Batches) -> Iterator[list[Message]]:
        if self.threads == 1:
            yield from (self.sites[name].replies(queries) for name, queries in batches.items())
            return
        waiting: deque[Future[list[Message]]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for name, queries in batches.items():
                waiting.append(pool.submit(self.sites[name].replies, queries))
                if len(waiting) >= SITES_AHEAD_PER_THREAD * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
