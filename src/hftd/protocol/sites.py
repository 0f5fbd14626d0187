"""`Sites`: all that a coordinator can do with its sites, in one process or across a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from hftd.protocol.fields import Lengths
from hftd.protocol.messages import Message, message_size, to_message
from hftd.protocol.parts import sum_of
from hftd.protocol.query import Answer, Query
from hftd.types import Ints

Shown = TypeVar("Shown")
# What each site is asked in one exchange.
Batches = Mapping[str, Sequence[Query[Any]]]

ATTEMPTS = 3


class Setup(Protocol):
    """A dataclass with what the sites must know to answer."""

    @property
    def lengths(self) -> Lengths:
        """Of the named axes in queries and parts."""


@dataclass(frozen=True)
class Total(Generic[Answer]):
    """The sum of the parts, and the sites whose parts are in it."""

    sum: Answer
    counted: list[str]


class Regroup(Exception):
    """The set of sites has changed, so features and weights must be agreed anew."""


class Sites(ABC):
    """Each call of `total` or `total_and_each` is one exchange.

    Attributes:
        members: The sites that are asked, in the order in which their parts are added.
        bytes_sent: The content of all queries and parts so far.
        exchanges: How many there have been.
        secure: Whether sums are masked. A site may then keep its own results to itself.
    """

    secure = False

    def __init__(self) -> None:
        self.members: list[str] = []
        self.bytes_sent = 0
        self.exchanges = 0
        self._lengths: Lengths = {}

    def total(self, query: Query[Answer] | Mapping[str, Query[Answer]]) -> Total[Answer]:
        """Add up the answers to one query for all members, or to one query per site."""
        queries = dict.fromkeys(self.members, query) if isinstance(query, Query) else query
        batches = {name: [own] for name, own in queries.items()}
        return _total((name, parts[0]) for name, parts in self._counted_exchange(batches))

    def complete_total(self, query: Query[Answer]) -> Answer:
        """The sum over all members, for what is of no use without one of them.

        It asks again if a site is missing, and in the end raises `Regroup`.
        """
        for _ in range(ATTEMPTS):
            total = self.total(query)
            if total.counted == self.members:
                return total.sum
        self._give_up_on([name for name in self.members if name not in total.counted])
        raise Regroup

    def total_and_each(
        self, summed: Query[Answer], shown: Query[Shown]
    ) -> tuple[Total[Answer], dict[str, Shown]]:
        """A total, and each site's own answer, which is shown per site and is never for the model.

        Both come in one exchange, since an exchange across a network takes seconds.
        """
        by_site = {}

        def summands() -> Iterator[tuple[str, Answer]]:
            batches = dict.fromkeys(self.members, (summed, shown))
            for name, parts in self._counted_exchange(batches):
                if parts[1] is not None:
                    by_site[name] = parts[1]
                yield name, parts[0]

        return _total(summands()), by_site

    @property
    def problems(self) -> list[str]:
        """What went wrong on the way, in sentences."""
        return []

    def begin_round(self) -> None:  # noqa: B027
        """Called before each round of training. Raises `Regroup` if a site has come late."""

    @property
    def spent(self) -> Ints:
        """The exchanges and the bytes so far, as `count_earlier` takes them."""
        return np.array([self.exchanges, self.bytes_sent])

    def count_earlier(self, exchanges: int, bytes_sent: int) -> None:
        """Those of work that a checkpoint spares."""
        self.exchanges += exchanges
        self.bytes_sent += bytes_sent

    def announce(self, setup: Setup) -> None:
        """Later queries are answered under this setup."""
        self._lengths = setup.lengths

    @abstractmethod
    def gather(self) -> None:
        """Make all sites that can take part the members."""

    @abstractmethod
    def memories(self) -> dict[str, Any]:
        """For a checkpoint: what sites remember between rounds, where they cannot keep it."""

    @abstractmethod
    def restore(self, memories: Mapping[str, Any]) -> None:
        """Give sites back the `memories` of a checkpoint."""

    @abstractmethod
    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        """The checked parts of the sites that answer, at least one, in the order of `batches`.

        A part that cannot be seen is None. Under masks, one site's part is the total of all.
        """

    def _give_up_on(self, names: list[str]) -> None:  # noqa: B027
        """Hears of the sites that keep missing an exchange."""

    def _counted_exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        self.exchanges += 1
        return self._exchange(batches)

    def _accept(self, queries: Sequence[Query[Any]], replies: Sequence[Message]) -> list[Any]:
        """One site's checked parts, whose bytes then count. Raises `MalformedError`."""
        pairs = zip(queries, replies, strict=True)
        parts = [query.read_reply(reply, self._lengths) for query, reply in pairs]
        self.bytes_sent += message_size([*map(to_message, queries), *replies])
        return parts


def _total(named_parts: Iterator[tuple[str, Answer]]) -> Total[Answer]:
    counted = []

    def parts() -> Iterator[Answer]:
        for name, part in named_parts:
            counted.append(name)
            yield part

    return Total(sum_of(parts()), counted)
