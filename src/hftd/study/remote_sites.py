"""The sites of a study as the coordinator sees them: late, silent or faulty."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hftd.errors import HftdError
from hftd.protocol.messages import (
    MalformedError,
    Message,
    from_message,
    text_and_arrays,
    to_message,
)
from hftd.protocol.query import Query
from hftd.protocol.sites import Batches, Regroup, Setup, Sites
from hftd.storage.files import digest
from hftd.study.envelopes import Reply, Request
from hftd.study.settings import StudySettings
from hftd.text import printable
from hftd.types import Json

POLL_SECONDS = 0.2
FAREWELL_SECONDS = 30.0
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


class _LeftOut(Exception):
    """A site's reply cannot be counted."""

    def __init__(self, reason: str, chances_lost: int = 1) -> None:
        self.reason = reason
        self.chances_lost = chances_lost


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
        """Medians over the exchanges of training."""
        if not self._round_seconds:
            return {}
        return {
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

    def announce(self, setup: Setup) -> None:
        super().announce(setup)
        self._setup = to_message(setup)
        text, arrays = text_and_arrays(self._setup)
        self._setup_key = digest(text, *arrays.values())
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

    def say_goodbye(self) -> None:
        requests = dict.fromkeys(self.link.online(), to_message(Request(finish=True)))
        seconds = min(self.study.deadline, FAREWELL_SECONDS + len(self._enrolled))
        self.link.deliver(requests, seconds)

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
            except _LeftOut as fault:
                reasons[name] = fault.reason
                self._note_fault(name, queries[0].name, fault)
        self._require_quorum(len(parts), min(self.study.quorum, len(batches)), reasons)
        if self._in_round:
            self._round_seconds.append(time.monotonic() - began)
            self._round_bytes.append(delivery.size / len(batches))
        return iter(parts.items())

    def _request(self, name: str, queries: Sequence[Query[Any]]) -> Message:
        memory = self._undelivered_memories.get(name)
        request = Request(
            queries=[(query.name, to_message(query)) for query in queries],
            setup_key=self._setup_key,
            setup=None if name in self._have_setup else self._setup,
            memory=memory and to_message(memory),
        )
        return to_message(request)

    def _parts(self, name: str, queries: Sequence[Query[Any]], delivery: Delivery) -> list[Any]:
        if name in delivery.failures:
            raise _LeftOut(delivery.failures[name])
        try:
            reply: Reply = from_message(delivery.replies[name], Reply, {})
            if reply.refused is not None:
                raise _LeftOut(f"it refused, since {printable(reply.refused)[:200]}", CHANCES)
            if len(reply.parts) != len(queries):
                raise _LeftOut("it could not answer")
            parts = self._accept(queries, reply.parts)
        except MalformedError as fault:
            raise _LeftOut(f"its reply was rejected, since {printable(str(fault))}") from None
        self._have_setup.add(name)
        self._undelivered_memories.pop(name, None)
        return parts

    def _note_fault(self, name: str, query: str, fault: _LeftOut) -> None:
        self._faults[name, fault.reason] += 1
        self._have_setup.discard(name)
        if not self._training_has_begun:
            self._lost_chances[name] += fault.chances_lost
        self.tell(f"Site '{name}' is left out of '{query}': {fault.reason}.")

    def _require_quorum(self, count: int, quorum: int, reasons: dict[str, str]) -> None:
        if count < quorum:
            listed = " ".join(f"Site '{name}': {reason}." for name, reason in reasons.items())
            raise HftdError(
                f"Only {count} site(s) took part, below the quorum of {quorum}. {listed} "
                "Serve the study again to go on from its checkpoint."
            )
