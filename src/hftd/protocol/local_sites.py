"""Sites that one process directs. Their replies are checked and counted as if they travelled."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from hftd.errors import InputError
from hftd.protocol.messages import MalformedError, Message
from hftd.protocol.query import Query
from hftd.protocol.sites import Announcement, Batches, Sites
from hftd.runtime.threads import in_order

# Enough to keep the threads busy, and few enough that large replies do not pile up.
SITES_AHEAD_PER_THREAD = 2


class Response(NamedTuple):
    """One reply to each query.

    Attributes:
        replies: Of a group of sites, the first one's, whose sums are those of all.
        of_others: The group's other sites' own answers, with None for each sum.
    """

    replies: list[Message]
    of_others: dict[str, list[Any]]


class Respondent(Protocol):
    """One site, or a group of small ones that answer together."""

    memory: Any

    @property
    def names(self) -> Sequence[str]: ...

    def adopt(self, setup: Any) -> None: ...

    def response(self, queries: Sequence[Query[Any]]) -> Response: ...


class LocalSites(Sites):
    """`sites` has each respondent under the first of its names."""

    def __init__(self, sites: Mapping[str, Respondent], threads: int = 1) -> None:
        super().__init__()
        self.sites = sites
        self.threads = threads

    def gather(self) -> None:
        self.members = sorted(name for site in self.sites.values() for name in site.names)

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
        def response(name: str) -> Response:
            return self.sites[name].response(batches[name])

        asked = [name for name in batches if name in self.sites]
        responses = in_order(response, asked, self.threads, SITES_AHEAD_PER_THREAD)
        for name, (replies, of_others) in zip(asked, responses, strict=True):
            try:
                parts = self._accept(batches[name], replies)
            except MalformedError as fault:
                among = " or one of those beside it" * (len(self.sites[name].names) > 1)
                raise InputError(
                    f"At site '{name}'{among}, the sums overflow ({fault}). Rescale the data."
                ) from None
            yield name, parts
            yield from of_others.items()
