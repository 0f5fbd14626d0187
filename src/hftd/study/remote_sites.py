"""The sites of a study as the coordinator sees them: each is waited for, and none is left out."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from hftd.errors import HftdError, listing
from hftd.protocol.messages import MalformedError, Message, from_message, to_message
from hftd.protocol.query import Objection, Query
from hftd.protocol.sites import Announcement, Batches, Sites
from hftd.study.envelopes import Masking, Reply, Request, message_digest
from hftd.study.settings import MOST_NAMED_SITES, StudySettings
from hftd.text.escaping import printable
from hftd.types import Json

POLL_SECONDS = 0.2
# A site whose reply is of no use so often stops the study.
ATTEMPTS = 3
NOT_CONNECTED = "it is not connected"

Queries = Sequence[Query[Any]]
Read = TypeVar("Read")


@dataclass(frozen=True)
class Delivery:
    """What came of sending some requests.

    Attributes:
        replies: By site.
        failures: Why each other site has none.
        size: The bytes both ways.
        hopeless: The failures that waiting would not mend.
    """

    replies: dict[str, Message]
    failures: dict[str, str]
    size: int
    hopeless: set[str] = field(default_factory=set)


class Link(Protocol):
    """Carries messages to the enrolled sites."""

    def online(self) -> list[str]:
        """The sites that are connected."""

    def deliver(self, requests: Mapping[str, Message], seconds: float) -> Delivery:
        """Send each site its request, and wait so long for the replies."""


class NoAnswer(Exception):
    """A site's reply is missing or of no use. If that `is_final`, asking again would not help."""

    def __init__(self, reason: str, is_final: bool = False) -> None:
        self.reason = reason
        self.is_final = is_final


class RemoteSites(Sites):
    in_study = True

    def __init__(self, link: Link, study: StudySettings, tell: Callable[[str], None]) -> None:
        super().__init__()
        self.link = link
        self.study = study
        self.tell = tell
        self._setup: Message = None
        self._setup_key = ""
        self._have_setup: set[str] = set()
        self._undelivered_memories: dict[str, Any] = {}
        self._carried_bytes = 0
        self._in_round = False
        self._round_seconds: list[float] = []
        self._round_bytes: list[float] = []

    def measurements(self) -> Json:
        """What kind of study it was, and medians over the exchanges of training."""
        kind = {"secure": self.secure, "sites": len(self.members)}
        if not self._round_seconds:
            return kind
        return {
            **kind,
            "seconds_per_round": statistics.median_high(self._round_seconds),
            "bytes_per_round_and_site": round(statistics.median_high(self._round_bytes)),
        }

    def gather(self) -> None:
        self.members = sorted(self.study.sites)
        until = time.monotonic() + self.study.wait
        named: set[str] = set()
        while absent := set(self.members).difference(self.link.online()):
            if time.monotonic() > until:
                raise _stopped(dict.fromkeys(sorted(absent), NoAnswer(NOT_CONNECTED)))
            if absent != named:
                self.tell(
                    f"Waiting for these sites to join: {listing(sorted(absent), MOST_NAMED_SITES)}."
                )
                named = absent
            time.sleep(POLL_SECONDS)
        self.tell("All sites have joined.")

    def announce(self, setup: Announcement) -> None:
        super().announce(setup)
        self._setup = to_message(setup)
        self._setup_key = message_digest(self._setup)
        self._have_setup.clear()
        self._in_round = False

    def begin_round(self) -> None:
        self._in_round = True

    def memories(self) -> dict[str, Any]:
        """Sites keep their own, once they have them."""
        return dict(self._undelivered_memories)

    def restore(self, memories: Mapping[str, Any]) -> None:
        self._undelivered_memories = dict(memories)

    def say_goodbye(self, results: Mapping[str, Message]) -> None:
        """Tell the sites that the study is over. `results` has a message for each."""
        requests = {
            name: to_message(Request(finish=True, result=result))
            for name, result in results.items()
        }
        delivery = self.link.deliver(requests, self.study.deadline)
        if delivery.failures:
            self.tell(
                f"These sites did not get their result: {_reasons(delivery.failures)}. To hand it "
                "out, serve the study again with another --out."
            )

    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        began = time.monotonic()
        self._carried_bytes = 0
        parts = self._parts(batches)
        if self._in_round:
            self._round_seconds.append(time.monotonic() - began)
            self._round_bytes.append(self._carried_bytes / len(batches))
        return iter(parts.items())

    def _parts(self, batches: Batches) -> dict[str, list[Any]]:
        return self._ask_all(batches, lambda queries, reply: self._accept(queries, reply.parts))

    def _ask_all(
        self,
        batches: Batches,
        read: Callable[[Queries, Reply], Read],
        masking: Masking | None = None,
    ) -> dict[str, Read]:
        """Return what is `read` of each reply. A missing site is waited for, and asked again."""
        answers: dict[str, Read] = {}
        faults: dict[str, NoAnswer] = {}
        bad_replies: Counter[str] = Counter()
        waits_until = None
        while missing := [name for name in batches if name not in answers]:
            if faults:
                waits_until = waits_until or time.monotonic() + self.study.wait
                self._wait_for(faults, waits_until)
            requests = {name: self._request(name, batches[name], masking) for name in missing}
            delivery = self.link.deliver(requests, self.study.deadline)
            self._carried_bytes += delivery.size
            earlier = faults
            faults = {}
            for name in missing:
                try:
                    answers[name] = _read(name, batches[name], delivery, read)
                except NoAnswer as fault:
                    faults[name] = fault
                    bad_replies[name] += name in delivery.replies
                    self._have_setup.discard(name)
                else:
                    self._have_setup.add(name)
                    self._undelivered_memories.pop(name, None)
            if any(
                fault.is_final or bad_replies[name] == ATTEMPTS for name, fault in faults.items()
            ):
                raise _stopped(faults)
            for name in sorted(faults.keys() - earlier.keys()):
                self.tell(f"Waiting for site '{name}': {faults[name].reason}.")
        return {name: answers[name] for name in batches}

    def _wait_for(self, faults: Mapping[str, NoAnswer], until: float) -> None:
        while time.monotonic() < until:
            time.sleep(POLL_SECONDS)
            if faults.keys() & self.link.online():
                return
        raise _stopped(faults)

    def _request(self, name: str, queries: Queries, masking: Masking | None) -> Message:
        memory = self._undelivered_memories.get(name)
        request = Request(
            queries=[(query.name, to_message(query)) for query in queries],
            setup_key=self._setup_key,
            setup=None if name in self._have_setup else self._setup,
            memory=memory and to_message(memory),
            masking=masking,
        )
        return to_message(request)


def _read(
    name: str, queries: Queries, delivery: Delivery, read: Callable[[Queries, Reply], Read]
) -> Read:
    """Raises `NoAnswer` or `Objection`."""
    if name in delivery.failures:
        raise NoAnswer(delivery.failures[name], is_final=name in delivery.hopeless)
    try:
        reply: Reply = from_message(delivery.replies[name], Reply, {})
        if reply.objects:
            raise Objection(f"site '{name}' objects")
        if reply.refused is not None:
            raise NoAnswer(f"it refused, since {printable(reply.refused)[:300]}", is_final=True)
        if len(reply.parts) != len(queries):
            raise NoAnswer("it could not answer")
        return read(queries, reply)
    except MalformedError as fault:
        raise NoAnswer(f"its reply was rejected, since {printable(str(fault))}") from None


def _reasons(by_site: Mapping[str, str]) -> str:
    sites: dict[str, list[str]] = {}
    for name, reason in by_site.items():
        sites.setdefault(reason, []).append(f"'{name}'")
    return "; ".join(
        f"site {listing(names, MOST_NAMED_SITES)}: {reason}" for reason, names in sites.items()
    )


def _stopped(faults: Mapping[str, NoAnswer]) -> HftdError:
    reasons = _reasons({name: fault.reason for name, fault in faults.items()})
    return HftdError(
        f"A study needs every site, and lacks {reasons}. Serve it again once that is put right. "
        "To go on without a site is a new study."
    )
