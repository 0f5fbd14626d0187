"""The sites of a study as the coordinator sees them: late, silent or faulty."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from hftd.errors import HftdError, listing
from hftd.protocol.messages import MalformedError, Message, from_message, to_message
from hftd.protocol.query import Query
from hftd.protocol.sites import Announcement, Batches, Regroup, Sites
from hftd.study.envelopes import Masking, Reply, Request, message_digest
from hftd.study.settings import StudySettings
from hftd.text.escaping import printable
from hftd.types import Json

POLL_SECONDS = 0.2
# A site that fails this often before training, or stalls a wide fit, is not waited for again.
CHANCES = 2


@dataclass(frozen=True)
class Delivery:
    """One exchange: by site, its reply or else why there is none, and the bytes both ways."""

    replies: dict[str, Message]
    failures: dict[str, str]
    size: int


class Link(Protocol):
    """Carries messages to the enrolled sites."""

    def online(self) -> list[str]:
        """The sites that are connected."""

    def deliver(self, requests: Mapping[str, Message], seconds: float) -> Delivery:
        """Send each site its request, and wait so long for the replies."""


class LeftOut(Exception):
    """A site's reply cannot be counted."""

    def __init__(self, reason: str, is_refusal: bool = False) -> None:
        self.reason = reason
        self.is_refusal = is_refusal


class RemoteSites(Sites):
    def __init__(self, link: Link, study: StudySettings, tell: Callable[[str], None]) -> None:
        super().__init__()
        self.link = link
        self.study = study
        self.tell = tell
        self._enrolled = sorted(study.sites)
        self._waits_until = time.monotonic() + study.wait
        self._faults: Counter[tuple[str, str]] = Counter()
        self._lost_chances: Counter[str] = Counter()
        self._setup: Message = None
        self._setup_key = ""
        self._have_setup: set[str] = set()
        self._undelivered_memories: dict[str, Any] = {}
        self._training_has_begun = False
        self._in_round = False
        self._round_seconds: list[float] = []
        self._round_bytes: list[float] = []

    @property
    def problems(self) -> list[str]:
        problems = [
            f"Site '{name}' was left out of {count} exchange(s): {reason}."
            for (name, reason), count in self._faults.items()
        ]
        heard_of = {*self.members, *(name for name, _ in self._faults)}
        absent = [name for name in self._enrolled if name not in heard_of]
        return problems + [f"Site '{name}' never joined." for name in absent]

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
        while (
            len(self.link.online()) < len(self._enrolled) and time.monotonic() < self._waits_until
        ):
            time.sleep(POLL_SECONDS)
        self.members = self._welcome()
        self._training_has_begun = False
        self._undelivered_memories.clear()
        absent = [name for name in self._enrolled if name not in self.members]
        reasons = dict.fromkeys(absent, "it is not connected, or keeps failing")
        self._require_quorum(len(self.members), self.study.quorum, reasons)
        self.tell(f"Starting with {len(self.members)} of {len(self._enrolled)} sites.")

    def announce(self, setup: Announcement) -> None:
        super().announce(setup)
        self._setup = to_message(setup)
        self._setup_key = message_digest(self._setup)
        self._have_setup.clear()
        self._in_round = False

    def begin_round(self) -> None:
        if late := [name for name in self._welcome() if name not in self.members]:
            self.tell(f"Site '{late[0]}' has come late, so the study starts again with it.")
            raise Regroup
        self._training_has_begun = True
        self._in_round = True

    def memories(self) -> dict[str, Any]:
        """Sites keep their own, once they have them."""
        return dict(self._undelivered_memories)

    def restore(self, memories: Mapping[str, Any]) -> None:
        self._undelivered_memories = dict(memories)

    def say_goodbye(self, results: Mapping[str, Message]) -> None:
        """Tell the sites that the study is over. `results` has a message for each member."""
        requests = {
            name: to_message(Request(finish=True, result=results.get(name)))
            for name in self.link.online()
        }
        delivery = self.link.deliver(requests, self.study.deadline)
        if missed := [name for name in results if name not in delivery.replies]:
            self.tell(
                f"These sites were not there to get their result: {listing(missed)}. To hand it "
                "out, serve the study again with another --out."
            )

    def _give_up_on(self, names: list[str]) -> None:
        self._lost_chances.update(names)
        self.tell(f"Site '{names[0]}' keeps failing, so the study starts again.")

    def _welcome(self) -> list[str]:
        return sorted(name for name in self.link.online() if self._lost_chances[name] < CHANCES)

    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        began = time.monotonic()
        requests = {name: self._request(name, queries) for name, queries in batches.items()}
        delivery = self.link.deliver(requests, self.study.deadline)
        parts = {}
        reasons = {}
        for name, queries in batches.items():
            try:
                parts[name] = self._parts(name, queries, delivery)
            except LeftOut as fault:
                reasons[name] = fault.reason
                self._note_fault(name, queries[0].name, fault)
        self._require_quorum(len(parts), min(self.study.quorum, len(batches)), reasons)
        self._measure(time.monotonic() - began, delivery.size / len(batches))
        return iter(parts.items())

    def _measure(self, seconds: float, bytes_per_site: float) -> None:
        if self._in_round:
            self._round_seconds.append(seconds)
            self._round_bytes.append(bytes_per_site)

    def _request(
        self, name: str, queries: Sequence[Query[Any]], masking: Masking | None = None
    ) -> Message:
        memory = self._undelivered_memories.get(name)
        request = Request(
            queries=[(query.name, to_message(query)) for query in queries],
            setup_key=self._setup_key,
            setup=None if name in self._have_setup else self._setup,
            memory=memory and to_message(memory),
            masking=masking,
        )
        return to_message(request)

    def _parts(self, name: str, queries: Sequence[Query[Any]], delivery: Delivery) -> list[Any]:
        reply = self._reply(name, queries, delivery)
        with _rejecting():
            parts = self._accept(queries, reply.parts)
        self._note_reply(name)
        return parts

    def _reply(self, name: str, queries: Sequence[Query[Any]], delivery: Delivery) -> Reply:
        """Return a reply with a part for each query. Raises `LeftOut`."""
        if name in delivery.failures:
            raise LeftOut(delivery.failures[name])
        with _rejecting():
            reply: Reply = from_message(delivery.replies[name], Reply, {})
        if reply.refused is not None:
            raise LeftOut(f"it refused, since {printable(reply.refused)[:200]}", is_refusal=True)
        if len(reply.parts) != len(queries):
            raise LeftOut("it could not answer")
        return reply

    def _note_reply(self, name: str) -> None:
        self._have_setup.add(name)
        self._undelivered_memories.pop(name, None)

    def _note_fault(self, name: str, query: str, fault: LeftOut) -> None:
        self._faults[name, fault.reason] += 1
        self._have_setup.discard(name)
        if not self._training_has_begun:
            self._lost_chances[name] += CHANCES if fault.is_refusal else 1
        self.tell(f"Site '{name}' is left out of '{query}': {fault.reason}.")

    def _require_quorum(self, count: int, quorum: int, reasons: dict[str, str]) -> None:
        if count < quorum:
            raise self._too_few(count, quorum, reasons)

    def _too_few(self, count: int, quorum: int, reasons: Mapping[str, str]) -> HftdError:
        listed = " ".join(f"Site '{name}': {reason}." for name, reason in reasons.items())
        return HftdError(
            f"Only {count} site(s) took part, below the quorum of {quorum}. {listed} "
            "Serve the study again to go on from its checkpoint."
        )


@contextmanager
def _rejecting() -> Iterator[None]:
    try:
        yield
    except MalformedError as fault:
        raise LeftOut(f"its reply was rejected, since {printable(str(fault))}") from None
