"""The coordinator's `Link` to its sites, over Flower's grid."""

import time
from collections.abc import Callable, Mapping
from threading import Thread

from flwr.app import Message as FlowerMessage
from flwr.serverapp import Grid

from hftd.errors import listing
from hftd.protocol.messages import MalformedError, Message
from hftd.study.flower import wire
from hftd.study.remote_sites import NOT_CONNECTED, Delivery
from hftd.study.settings import MOST_NAMED_SITES

POLL_SECONDS = 0.2
# An exchange takes some seconds. After so many, the sites that it lacks are named.
PATIENCE = 20.0


class FlowerLink:
    """`nodes` gives each enrolled site's node, so a site is known by its key, not by its word.

    Flower queues a task anew if it has not started within 30 s. So sites that share a machine are
    asked only so many `at_once`.
    """

    def __init__(
        self,
        grid: Grid,
        nodes: Mapping[str, int],
        tell: Callable[[str], None],
        at_once: int | None = None,
    ) -> None:
        self.grid = grid
        self.nodes = nodes
        self.tell = tell
        self.at_once = at_once or len(nodes)

    def online(self) -> list[str]:
        connected = set(self.grid.get_node_ids())
        return [name for name, node in self.nodes.items() if node in connected]

    def deliver(self, requests: Mapping[str, Message], seconds: float) -> Delivery:
        names = list(requests)
        turns = [
            self._deliver({name: requests[name] for name in names[first:][: self.at_once]}, seconds)
            for first in range(0, len(names), self.at_once)
        ]
        return Delivery(
            replies={name: reply for turn in turns for name, reply in turn.replies.items()},
            failures={name: failure for turn in turns for name, failure in turn.failures.items()},
            size=sum(turn.size for turn in turns),
            hopeless={name for turn in turns for name in turn.hopeless},
        )

    def _deliver(self, requests: Mapping[str, Message], seconds: float) -> Delivery:
        deadline = time.monotonic() + seconds
        failures = dict.fromkeys(requests, NOT_CONNECTED)
        awaited: dict[str, str] = {}
        too_large = set()
        size = 0
        for name in sorted(requests.keys() & self.online()):
            content = wire.packed(requests[name])
            # An expired message is never delivered, so a slow site builds up no backlog.
            message = FlowerMessage(content, self.nodes[name], "query", ttl=seconds)
            tickets = list(self.grid.push_messages([message]))
            awaited |= dict.fromkeys(filter(None, tickets), name)
            failures[name] = "it missed the deadline"
            # That is all that Flower shows of the status 413.
            if not tickets:
                too_large.add(name)
                megabytes = wire.size(content) / 1e6
                failures[name] = f"the message to it is too large, at {megabytes:,.1f} MB"
            size += wire.size(content)

        replies = {}
        for name, reply in self._replies(awaited, deadline).items():
            if reply.has_error():
                failures[name] = "it stopped answering"
                continue
            try:
                replies[name] = wire.unpacked(reply.content)
            except MalformedError as fault:
                failures[name] = f"its reply was rejected, since {fault}"
                continue
            del failures[name]
            size += wire.size(reply.content)
        return Delivery(replies, failures, size, too_large)

    def _replies(self, awaited: dict[str, str], deadline: float) -> dict[str, FlowerMessage]:
        """A thread per site: Flower waits minutes for a reply whose site died while sending it."""
        replies: dict[str, FlowerMessage] = {}

        def collect(ticket: str, name: str) -> None:
            while name not in replies and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS * max(1, len(awaited) / 4))
                for reply in self.grid.pull_messages([ticket]):
                    replies[name] = reply

        threads = [Thread(target=collect, args=item, daemon=True) for item in awaited.items()]
        for thread in threads:
            thread.start()
        named: set[str] = set()
        while time.monotonic() < deadline:
            next_look = min(deadline, time.monotonic() + PATIENCE)
            for thread in threads:
                thread.join(max(0.0, next_look - time.monotonic()))
            if not (slow := set(awaited.values()).difference(list(replies))):
                break
            if slow != named:
                self.tell(f"Waiting for the replies of: {listing(sorted(slow), MOST_NAMED_SITES)}.")
                named = slow
        return dict(replies)
