"""The sites of a secure study as the coordinator sees them: all together, or not at all."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hftd.errors import HftdError
from hftd.protocol import fixed_point
from hftd.protocol.fixed_point import FULL, LIMB, SHORT
from hftd.protocol.messages import MalformedError, message_size, to_message
from hftd.protocol.outlines import Extent, Filler, Split, merged
from hftd.protocol.parts import sum_of
from hftd.protocol.query import Query
from hftd.protocol.sites import Batches
from hftd.storage.files import digest
from hftd.study.envelopes import Masking, Reply, message_digest
from hftd.study.remote_sites import Link, Queries, RemoteSites
from hftd.study.settings import StudySettings
from hftd.text.escaping import printable

Replies = Mapping[str, Reply]


class MaskedSites(RemoteSites):
    """It never asks some sites what it has asked all, since the difference would be the rest's."""

    secure = True

    def __init__(self, link: Link, study: StudySettings, tell: Callable[[str], None]) -> None:
        super().__init__(link, study, tell)
        self._masking = Masking(digest(study.sites, study.fit), sorted(study.sites))

    def _parts(self, batches: Batches) -> dict[str, list[Any]]:
        queries = self._one_question(batches)
        try:
            if self._masking.roster is None:
                replies = self._introductions(queries)
                totals = {}
            else:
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
        return parts

    def _one_question(self, batches: Batches) -> Queries:
        queries = batches[self.members[0]]
        digests = {message_digest(list(map(to_message, queries))) for queries in batches.values()}
        if list(batches) != self.members or len(digests) > 1:
            raise HftdError(
                "A secure study asks all sites the same, but this checkpoint is of one that went "
                "on without some. Give another --out, to start afresh."
            )
        return queries

    def _introductions(self, queries: Queries) -> Replies:
        """The first exchange asks only for names, and brings the nonces that masks need."""
        replies = self._replies(queries)
        roster = {name: reply.peer for name, reply in replies.items() if reply.peer}
        self._masking = replace(self._masking, roster=roster)
        return replies

    def _replies_of_one_layout(self, queries: Queries) -> Replies:
        replies = self._replies(queries)
        if len({reply.masked and reply.masked.layout for reply in replies.values()}) == 1:
            return replies
        self.exchanges += 1
        return self._replies(queries, self._blanks(queries, replies))

    def _blanks(self, queries: Queries, replies: Replies) -> list[Any]:
        """The outlines of the totals."""

        def blank(place: int, query: Query[Any]) -> Any:
            outlines = (reply.parts[place] for reply in replies.values())
            return sum_of(
                query.read_part(Filler().filled(outline), self._lengths) for outline in outlines
            )

        blanks = [
            blank(place, query) if query.content.adds_up else None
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
            if query.content.adds_up:
                outline = merged([reply.parts[place] for reply in replies.values()])
                totals[place] = query.read_part(filler.filled(outline), self._lengths)
        return totals

    def _open_parts(self, queries: Queries, reply: Reply) -> list[Any]:
        return [
            None if part is None or query.content.adds_up else query.read_reply(part, self._lengths)
            for query, part in zip(queries, reply.parts, strict=True)
        ]

    def _replies(self, queries: Queries, blanks: list[Any] | None = None) -> Replies:
        if self._masking.roster is not None:
            self._masking = replace(self._masking, exchange=self._masking.exchange + 1)
        masking = replace(self._masking, blanks=blanks)
        replies = self._ask_all(dict.fromkeys(self.members, queries), self._checked, masking)
        asked = message_size([*map(to_message, queries)])
        self.bytes_sent += sum(asked + message_size(to_message(each)) for each in replies.values())
        return replies

    def _checked(self, queries: Queries, reply: Reply) -> Reply:
        if self._masking.roster is None:
            is_complete = reply.peer is not None
        else:
            arrays = reply.masked.integers if reply.masked else []
            kinds = [
                (array.dtype, array.shape[:-1]) if isinstance(array, np.ndarray) else None
                for array in arrays
            ]
            is_complete = kinds == [(LIMB, (FULL.limbs,)), (LIMB, (SHORT.limbs,))]
        if not is_complete:
            raise MalformedError("it is not masked")
        return reply
