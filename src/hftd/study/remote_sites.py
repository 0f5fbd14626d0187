"""The sites of a study as the coordinator sees them through Flower: late, silent or faulty."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from threading import Thread

from flwr.app import Message as FlowerMessage
from flwr.serverapp import Grid

from hftd.core.errors import HftdError, StorageError
from hftd.core.text import printable
from hftd.core.types import Json
from hftd.fitting.protocol import Check, Message, Regroup, Setup, message_size
from hftd.storage.files import digest
from hftd.study import wire
from hftd.study.settings import StudySettings

POLL_SECONDS, FAREWELL_SECONDS, CHANCES = 0.2, 30.0, 2


class RemoteSites:
    """`nodes` gives each enrolled site's node, so a site is known by its key, not by its word."""

    def __init__(
        self, grid: Grid, nodes: dict[str, int], study: StudySettings, tell: Callable[[str], None]
    ):
        self.grid, self.nodes, self.study, self.tell = (
            grid,
            dict(sorted(nodes.items())),
            study,
            tell,
        )
        self.bytes_sent, self.members = 0, list[str]()
        self._waits_until = time.monotonic() + study.wait
        self._faults: Counter[tuple[str, str]] = Counter()
        self._lost_chances: Counter[str] = Counter()
        self._has_setup: dict[str, str] = {}
        self._rounds: list[tuple[float, float]] = []

    @property
    def problems(self) -> list[str]:
        times = (
            f"Site '{n}' was left out of {count} exchange(s): {why}."
            for (n, why), count in self._faults.items()
        )
        mentioned = {name for name, _ in self._faults}
        absent = [name for name in self.nodes if name not in self.members and name not in mentioned]
        return [*times, *(f"Site '{name}' never joined." for name in absent)]

    def measurements(self) -> Json:
        """Medians over the training rounds."""
        if not self._rounds:
            return {}
        seconds, size = (
            sorted(column)[len(column) // 2] for column in zip(*self._rounds, strict=True)
        )
        return {"seconds_per_round": seconds, "bytes_per_round_and_site": round(size)}

    def _online(self) -> list[str]:
        connected = set(self.grid.get_node_ids())
        return [name for name, node in self.nodes.items() if node in connected]

    def _welcome(self) -> list[str]:
        return [name for name in self._online() if self._lost_chances[name] < CHANCES]

    def gather(self) -> list[str]:
        while len(self._online()) < len(self.nodes) and time.monotonic() < self._waits_until:
            time.sleep(POLL_SECONDS)
        present = self._welcome()
        absent = {
            name: "it is not connected, or keeps failing"
            for name in self.nodes
            if name not in present
        }
        self._require_quorum(len(present), self.study.quorum, absent)
        self.tell(f"Starting with {len(present)} of {len(self.nodes)} sites.")
        return present

    def ask(
        self, query: str, setup: Setup, requests: Mapping[str, Message], check: Check
    ) -> Iterator[tuple[str, Message]]:
        if query == "step" and (
            late := [name for name in self._welcome() if name not in self.members]
        ):
            self.tell(f"Site '{late[0]}' has come late, so the study starts again with it.")
            raise Regroup
        began, key = time.monotonic(), digest(setup.options, setup.encoding, setup.basis)
        answers, size = self._exchange(query, key, setup, requests, self.study.deadline)
        replies, faults = {}, {}
        for name, request in requests.items():
            answer = answers[name]
            if fault := answer if isinstance(answer, str) else _fault_in(name, answer, check):
                faults[name] = fault
                self._note_fault(query, name, fault)
            elif not isinstance(answer, str):
                replies[name], self._has_setup[name] = answer, key
                self.bytes_sent += message_size(request) + message_size(answer)
        self._require_quorum(len(replies), min(self.study.quorum, len(requests)), faults)
        if query == "describe":
            self.members = list(replies)
        if query == "step":
            self._rounds.append((time.monotonic() - began, size / len(requests)))
        return iter(replies.items())

    def say_goodbye(self) -> None:
        self._exchange(
            "finish",
            "",
            Setup({}),
            {name: {} for name in self._online()},
            min(self.study.deadline, FAREWELL_SECONDS + len(self.nodes)),
        )

    def _note_fault(self, query: str, name: str, fault: str) -> None:
        self._faults[name, fault] += 1
        self._has_setup.pop(name, None)
        if query in ("describe", "moments"):
            self._lost_chances[name] += CHANCES if fault.startswith("it refused") else 1
        self.tell(f"Site '{name}' is left out of '{query}': {fault}.")

    def _require_quorum(self, count: int, quorum: int, faults: dict[str, str]) -> None:
        if count < quorum:
            reasons = " ".join(f"Site '{name}': {fault}." for name, fault in faults.items())
            raise HftdError(
                f"Only {count} site(s) took part, below the quorum of {quorum}. {reasons} "
                "Serve the study again to go on from its checkpoint."
            )

    def _exchange(
        self, query: str, key: str, setup: Setup, requests: Mapping[str, Message], seconds: float
    ) -> tuple[dict[str, Message | str], int]:
        """Each site's reply or the reason for none, and the bytes of content both ways."""
        online, ends, size = self._online(), time.monotonic() + seconds, 0
        answers: dict[str, Message | str] = dict.fromkeys(requests, "it is not connected")
        awaited: dict[str, str] = {}
        for name in (name for name in requests if name in online):
            parts = {} if self._has_setup.get(name) == key else {"setup": setup.message()}
            header = {"protocol": wire.PROTOCOL, "query": query, "key": key}
            content = wire.packed(header=header, request=requests[name], **parts)
            # An expired message is never delivered, so a slow site builds up no backlog.
            message = FlowerMessage(content, self.nodes[name], "query", ttl=seconds)
            awaited |= dict.fromkeys(filter(None, self.grid.push_messages([message])), name)
            answers[name], size = "it missed the deadline", size + wire.size(content)
        for name, reply in self._replies(awaited, ends).items():
            if reply.has_error():
                answers[name] = "it stopped answering"
                continue
            try:
                answers[name] = wire.unpacked(reply.content, "reply")
                size += wire.size(reply.content)
            except (KeyError, ValueError, TypeError, StorageError):
                answers[name] = "its reply was rejected, since it cannot be read"
        return answers, size

    def _replies(self, awaited: dict[str, str], ends: float) -> dict[str, FlowerMessage]:
        """A thread per site: Flower waits minutes for a reply whose site died while sending it."""
        replies: dict[str, FlowerMessage] = {}

        def collect(ticket: str, name: str) -> None:
            while name not in replies and time.monotonic() < ends:
                time.sleep(POLL_SECONDS * max(1, len(awaited) / 4))
                for reply in self.grid.pull_messages([ticket]):
                    replies[name] = reply

        threads = [Thread(target=collect, args=item, daemon=True) for item in awaited.items()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0.0, ends - time.monotonic()))
        return dict(replies)


def _fault_in(name: str, reply: Message, check: Check) -> str | None:
    if "refused" in reply:
        return f"it refused, since {printable(str(reply['refused']))[:200]}"
    if "failed" in reply or "needs_setup" in reply:
        return "it could not answer"
    try:
        fault = check(name, reply)
    except (ValueError, TypeError):
        fault = "it is malformed"
    return fault and f"its reply was rejected, since {fault}"
