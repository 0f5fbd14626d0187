"""`Sites`: all that a coordinator can do with its sites, in one process or across a network."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hftd.protocol.fields import Lengths
from hftd.protocol.messages import Message, message_size, to_message
from hftd.protocol.parts import sum_of
from hftd.protocol.query import Answer, Query
from hftd.types import Ints

# What each site is asked in one exchange.
Batches = Mapping[str, Sequence[Query[Any]]]


class Announcement(Protocol):
    """A dataclass with what the sites must know to answer."""

    @property
    def lengths(self) -> Lengths:
        """The lengths of the named axes in queries and parts."""


@dataclass(frozen=True)
class Answers:
    """What one exchange has given."""

    totals: Mapping[str, Any]
    per_site: Mapping[str, dict[str, Any]]

    def total(self, query: type[Query[Answer]]) -> Answer:
        """Return the sum of the sites' answers to a query of sums."""
        total: Answer = self.totals[query.name]
        return total

    def by_site(self, query: type[Query[Answer]]) -> dict[str, Answer]:
        """Return the answers to any other query, from the sites that have shared theirs."""
        return self.per_site.get(query.name, {})


class Sites(ABC):
    """The sites of a fit. An exchange may take seconds, so one can carry several queries.

    Every site that is asked is in the answer, since a total without one is of other episodes.

    Attributes:
        members: The sites that are asked, in the order in which their parts are added.
        bytes_sent: The content of all queries and parts so far.
        exchanges: How many there have been.
        in_study: Whether the sites have rules of their own, about small cells among others.
        secure: Whether sums are masked. A site may then keep its own results to itself.
    """

    in_study = False
    secure = False

    def __init__(self) -> None:
        self.members: list[str] = []
        self.bytes_sent = 0
        self.exchanges = 0
        self._lengths: Lengths = {}
        # By the `id` of each query of this exchange, since most go to all sites alike.
        self._query_bytes: dict[int, int] = {}

    def ask(self, *queries: Query[Any]) -> Answers:
        """Put these queries to all members, in one exchange."""
        return self._collect(dict.fromkeys(self.members, queries))

    def ask_each(self, queries: Mapping[str, Query[Any]]) -> Answers:
        """Put its own query to each named site, in one exchange. The queries are of one kind."""
        return self._collect({name: [query] for name, query in queries.items()})

    def total(self, query: Query[Answer]) -> Answer:
        """Return the sum of all members' answers to one query."""
        return self.ask(query).total(type(query))

    def begin_round(self) -> None:  # noqa: B027
        """Called before each round of training."""

    @property
    def spent(self) -> Ints:
        """The exchanges and the bytes so far, as `count_earlier` takes them."""
        return np.array([self.exchanges, self.bytes_sent])

    def count_earlier(self, exchanges: int, bytes_sent: int) -> None:
        """Count the exchanges and bytes of work that a checkpoint spares."""
        self.exchanges += exchanges
        self.bytes_sent += bytes_sent

    def announce(self, setup: Announcement) -> None:
        """Later queries are answered under this setup."""
        self._lengths = setup.lengths

    @abstractmethod
    def gather(self) -> None:
        """Make the sites the members, once all are there."""

    @abstractmethod
    def memories(self) -> dict[str, Any]:
        """Return what sites remember between rounds but cannot keep, for a checkpoint."""

    @abstractmethod
    def restore(self, memories: Mapping[str, Any]) -> None:
        """Give sites back the `memories` of a checkpoint."""

    @abstractmethod
    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        """Yield each site's checked parts, always in the same order.

        A part that cannot be seen is None. Under masks, one site's part is the total of all.
        """

    def _collect(self, batches: Batches) -> Answers:
        self.exchanges += 1
        self._query_bytes.clear()
        by_site: defaultdict[str, dict[str, Any]] = defaultdict(dict)

        def summands() -> Iterator[dict[str, Any]]:
            for name, parts in self._exchange(batches):
                sums = {}
                for query, part in zip(batches[name], parts, strict=True):
                    if query.content.adds_up:
                        sums[query.name] = part
                    elif part is not None:
                        by_site[query.name][name] = part
                yield sums

        totals = sum_of(summands())
        in_order = {
            query: {name: parts[name] for name in batches if name in parts}
            for query, parts in by_site.items()
        }
        return Answers(totals, in_order)

    def _accept(self, queries: Sequence[Query[Any]], replies: Sequence[Message]) -> list[Any]:
        """Return one site's checked parts, whose bytes then count. Raises `MalformedError`."""
        pairs = zip(queries, replies, strict=True)
        parts = [query.read_reply(reply, self._lengths) for query, reply in pairs]
        for query, reply in zip(queries, replies, strict=True):
            if id(query) not in self._query_bytes:
                self._query_bytes[id(query)] = message_size(to_message(query))
            self.bytes_sent += self._query_bytes[id(query)] + message_size(reply)
        return parts
