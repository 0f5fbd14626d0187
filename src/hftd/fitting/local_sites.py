"""All sites in this process, on a pool of threads."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor

from hftd.core.errors import InputError
from hftd.fitting.protocol import Check, Message, Setup, message_size
from hftd.fitting.site import Site

# Enough to keep the threads busy, and few enough that large replies do not pile up.
SITES_AT_ONCE = 16
ROWS_WORTH_THREADS = 5_000


class LocalSites:
    def __init__(self, sites: list[Site], pool: Executor) -> None:
        self.sites = {site.log.name: site for site in sites}
        self.bytes_sent, self.problems = 0, list[str]()
        rows = sum(site.log.rows for site in sites)
        self._map = pool.map if rows > ROWS_WORTH_THREADS * len(sites) else map

    def gather(self) -> list[str]:
        return list(self.sites)

    def ask(
        self, query: str, setup: Setup, requests: Mapping[str, Message], check: Check
    ) -> Iterator[tuple[str, Message]]:
        names = list(requests)
        for start in range(0, len(names), SITES_AT_ONCE):
            batch = names[start : start + SITES_AT_ONCE]
            replies = self._map(
                lambda name: self.sites[name].answer(query, setup, requests[name]), batch
            )
            for name, reply in zip(batch, replies, strict=True):
                if fault := check(name, reply):
                    raise InputError(
                        f"At site '{name}', the sums overflow ({fault}). Rescale the data."
                    )
                self.bytes_sent += message_size(requests[name]) + message_size(reply)
                yield name, reply
