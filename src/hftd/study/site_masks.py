"""A site's side of a secure study: it masks its sums, and never uses a mask twice.

Its journal has the nonce that it last drew, and its last masked reply. Every mask depends on that
nonce and on the exchange's number, and the journal is on disk before a reply leaves. A site that
has lost its journal knows no nonce, and so can only begin anew, with other masks.
"""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hftd import limits
from hftd.protocol import masks
from hftd.protocol.masks import KEY_BYTES, Peer
from hftd.protocol.messages import Message, from_message, to_message
from hftd.protocol.outlines import Filler, Split
from hftd.protocol.parts import added
from hftd.protocol.query import Query, Refusal
from hftd.site.setup import Setup
from hftd.study import own_keys
from hftd.study.envelopes import Masked, Masking, Reply, Request, message_digest
from hftd.study.rosters import Roster
from hftd.study.settings import SiteSettings
from hftd.study.site_rules import is_sent_openly
from hftd.study.site_state import SiteState

JOURNAL = "masks"


@dataclass(frozen=True)
class Journal:
    """`reply` is that of the `exchange`, and `question` a digest of all that it was asked then."""

    nonce: str
    exchange: int = 0
    question: str = ""
    reply: Reply | None = None


class SiteMasks:
    """The masks for one request to the site whose folder this is."""

    def __init__(
        self, folder: Path, settings: SiteSettings, request: Request, setup: Setup
    ) -> None:
        assert request.masking is not None
        self.settings = settings
        self.request = request
        self.masking: Masking = request.masking
        self.setup = setup
        self.state = SiteState(folder)
        self.roster = Roster(folder, settings)
        self.private_key = own_keys.own_key(folder / settings.key)

    def reply(self, queries: Sequence[Query[Any]], answer: Callable[[bytes], list[Any]]) -> Reply:
        """`answer` turns the sites' common secret into parts, if a new reply is due."""
        masking = self.masking
        if masking.roster is None:
            self.roster.keys_of(masking.sites)
            parts, _ = self._outlined(queries, answer(b""))
            renewed = Journal(secrets.token_hex(KEY_BYTES))
            self._keep(renewed)
            return Reply(parts, peer=self._peer(renewed, masking.sites))

        name = self.settings.name
        self.roster.require_same({site: peer.key for site, peer in masking.roster.items()})
        journal = self._journal()
        if journal is None or masking.roster[name] != self._peer(journal, masking.roster):
            raise Refusal("the roster lacks its latest key and nonce, so the masks must be renewed")
        request = self.request
        question = message_digest([request.setup_key, request.queries, to_message(masking)])
        if journal.reply and (masking.exchange, question) == (journal.exchange, journal.question):
            return journal.reply
        if masking.exchange <= journal.exchange:
            raise Refusal("it has used the masks of this exchange for another answer")

        secret = masks.common_secret(name, self.private_key, masking.roster)
        parts, split = self._outlined(queries, answer(secret))
        # Sites that were asked different questions get masks that do not cancel.
        occasion = (masking.study, masking.exchange, question, split.layout)
        integers = masks.masked(_integers(split), name, self.private_key, masking.roster, occasion)
        reply = Reply(parts, masked=Masked(split.layout, integers))
        self._keep(replace(journal, exchange=masking.exchange, question=question, reply=reply))
        return reply

    def _outlined(
        self, queries: Sequence[Query[Any]], parts: list[Any]
    ) -> tuple[list[Message], Split]:
        """What is sent openly for each query, and the sums that those outlines stand for."""
        lengths = self.setup.lengths
        blanks = self.masking.blanks or [None] * len(queries)
        sums = []
        for query, part, blank in zip(queries, parts, blanks, strict=True):
            zeros = blank and query.read_part(Filler().filled(blank), lengths)
            sums.append(added(zeros, part) if query.content.adds_up else None)
        split = Split(sums, self.setup.extent, lengths["features"])
        sent = [
            query.write_part(part) if is_sent_openly(query, self.settings) else outline
            for query, part, outline in zip(queries, parts, split.outlines, strict=True)
        ]
        return sent, split

    def _peer(self, journal: Journal, sites: Collection[str]) -> Peer:
        keys = self.roster.keys_of(sites)
        sealed = masks.sealed_for_peers(self.settings.name, self.private_key, journal.nonce, keys)
        return Peer(masks.public_key(self.private_key), journal.nonce, sealed)

    def _journal(self) -> Journal | None:
        kept = self.state.kept(JOURNAL, "")
        return from_message(kept, Journal, {}) if kept else None

    def _keep(self, journal: Journal) -> None:
        self.state.keep(JOURNAL, "", to_message(journal))


def _integers(split: Split) -> list[Any]:
    if split.count > limits.MASKED_NUMBERS:
        raise Refusal(
            f"its {split.count:,} sums are more than the limit of {limits.MASKED_NUMBERS:,} in a "
            "masked reply. Use fewer features"
        )
    try:
        return split.integers()
    except OverflowError:
        raise Refusal("its sums are too large to mask. Rescale the data") from None
