"""The sites of a secure study as the coordinator sees them: all together, or not at all."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hftd.errors import HftdError, listing
from hftd.protocol import fixed_point
from hftd.protocol.fixed_point import FULL, LIMB, SHORT
from hftd.protocol.messages import MalformedError, message_size, to_message
from hftd.protocol.outlines import Extent, Filler, Split, merged
from hftd.protocol.parts import sum_of
from hftd.protocol.query import Content, Query
from hftd.protocol.sites import ATTEMPTS, Batches
from hftd.storage.files import digest
from hftd.study.envelopes import Masking, Reply, message_digest
from hftd.study.remote_sites import POLL_SECONDS, LeftOut, Link, RemoteSites
from hftd.study.settings import StudySettings
from hftd.text.escaping import printable

Queries = Sequence[Query[Any]]
Replies = Mapping[str, Reply]


class MaskedSites(RemoteSites):
    """It never asks some sites what it has asked all, since the difference would be the rest's."""

    secure = True

    def __init__(self, link: Link, study: StudySettings, tell: Callable[[str], None]) -> None:
        super().__init__(link, study, tell)
        self._masking = Masking(digest(study.sites, study.fit), sorted(study.sites))

    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        began = time.monotonic()
        bytes_before = self.bytes_sent
        queries = self._one_question(batches)
        try:
            replies = self._replies_of_one_layout(queries)
            totals = self._totals(queries, replies)
            parts = {name: self._open_parts(queries, reply) for name, reply in replies.items()}
        except MalformedError as fault:
            raise HftdError(
                f"The sites' replies do not add up, since {printable(str(fault))}. Under masks, "
                "the faulty site cannot be named. Check that all run the same version of hftd."
            ) from None
        for place, total in totals.items():
            parts[self.members[0]][place] = total
        self._measure(time.monotonic() - began, (self.bytes_sent - bytes_before) / len(batches))
        return iter(parts.items())

    def _one_question(self, batches: Batches) -> Queries:
        queries = batches[self.members[0]]
        digests = {message_digest(list(map(to_message, queries))) for queries in batches.values()}
        if list(batches) != self.members or len(digests) > 1:
            raise HftdError(
                "A secure study asks all sites the same, but this checkpoint is of one that went "
                "on without some. Give another --out, to start afresh."
            )
        return queries

    def _replies_of_one_layout(self, queries: Queries) -> Replies:
        replies = self._ask_all(queries)
        if self._masking.roster is None:
            roster = {name: reply.peer for name, reply in replies.items() if reply.peer}
            self._masking = replace(self._masking, roster=roster)
        elif len({reply.masked and reply.masked.layout for reply in replies.values()}) == 1:
            return replies
        self.exchanges += 1
        return self._ask_all(queries, self._blanks(queries, replies))

    def _blanks(self, queries: Queries, replies: Replies) -> list[Any]:
        """The outlines of the totals."""

        def blank(place: int, query: Query[Any]) -> Any:
            outlines = (reply.parts[place] for reply in replies.values())
            return sum_of(
                query.read_part(Filler().filled(outline), self._lengths) for outline in outlines
            )

        blanks = [
            blank(place, query) if query.content is Content.SUMS else None
            for place, query in enumerate(queries)
        ]
        return Split(blanks, Extent(), self._lengths["features"]).outlines

    def _totals(self, queries: Queries, replies: Replies) -> dict[int, Any]:
        """Return the totals, by the place of their query."""
        by_site = [reply.masked.integers for reply in replies.values() if reply.masked]
        if len({tuple(array.shape for array in site_outlines) for site_outlines in by_site}) != 1:
            raise MalformedError("they differ in length")
        filler = Filler([fixed_point.total(of_query) for of_query in zip(*by_site, strict=True)])
        if filler.sites != len(self.members):
            raise MalformedError("their masks do not cancel")
        totals = {}
        for place, query in enumerate(queries):
            if query.content is Content.SUMS:
                outline = merged([reply.parts[place] for reply in replies.values()])
                totals[place] = query.read_part(filler.filled(outline), self._lengths)
        return totals

    def _open_parts(self, queries: Queries, reply: Reply) -> list[Any]:
        return [
            None
            if part is None or query.content is Content.SUMS
            else query.read_reply(part, self._lengths)
            for query, part in zip(queries, reply.parts, strict=True)
        ]

    def _ask_all(self, queries: Queries, blanks: list[Any] | None = None) -> Replies:
        """A missing site is waited for, and then asked the very same again."""
        if self._masking.roster is not None:
            self._masking = replace(self._masking, exchange=self._masking.exchange + 1)
        masking = replace(self._masking, blanks=blanks)
        asked = message_size([*map(to_message, queries)])
        replies: dict[str, Reply] = {}
        faults: dict[str, LeftOut] = {}
        bad_replies: Counter[str] = Counter()
        waits_until = None
        while missing := [name for name in self.members if name not in replies]:
            if faults:
                waits_until = waits_until or time.monotonic() + self.study.wait
                self._wait_for(faults, waits_until)
            requests = {name: self._request(name, queries, masking) for name in missing}
            delivery = self.link.deliver(requests, self.study.deadline)
            earlier = faults
            faults = {}
            for name in missing:
                try:
                    replies[name] = _checked(self._reply(name, queries, delivery), masking)
                except LeftOut as fault:
                    faults[name] = fault
                    bad_replies[name] += name in delivery.replies
                    self._have_setup.discard(name)
                    if fault.is_refusal or bad_replies[name] == ATTEMPTS:
                        raise _stopped({name: fault}) from None
                    if name not in earlier:
                        self.tell(f"Waiting for site '{name}': {fault.reason}.")
                else:
                    self._note_reply(name)
                    self.bytes_sent += asked + message_size(delivery.replies[name])
        return {name: replies[name] for name in self.members}

    def _wait_for(self, faults: Mapping[str, LeftOut], until: float) -> None:
        while time.monotonic() < until:
            time.sleep(POLL_SECONDS)
            if faults.keys() & self.link.online():
                return
        raise _stopped(faults)

    def _too_few(self, count: int, quorum: int, reasons: Mapping[str, str]) -> HftdError:
        return _stopped({name: LeftOut(reason) for name, reason in reasons.items()})


def _checked(reply: Reply, masking: Masking) -> Reply:
    if masking.roster is None:
        is_complete = reply.peer is not None
    else:
        arrays = reply.masked.integers if reply.masked else []
        kinds = [
            (array.dtype, array.shape[:-1]) if isinstance(array, np.ndarray) else None
            for array in arrays
        ]
        is_complete = kinds == [(LIMB, (FULL.limbs,)), (LIMB, (SHORT.limbs,))]
    if not is_complete:
        raise LeftOut("its reply was rejected, since it is not masked")
    return reply


def _stopped(faults: Mapping[str, LeftOut]) -> HftdError:
    reasons = listing(f"site '{name}': {fault.reason}" for name, fault in faults.items())
    return HftdError(
        f"A secure study needs every site, and lacks {reasons}. Serve it again once that is put "
        "right. To go on without a site is a new study, which the others must allow."
    )
