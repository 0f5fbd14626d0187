"""What one exchange carries between the coordinator and a site."""

from dataclasses import dataclass, field
from typing import Any

from hftd.protocol.fields import Count
from hftd.protocol.masks import Peer
from hftd.protocol.messages import Message, text_and_arrays
from hftd.storage.files import digest

# The coordinator and its sites must speak the same version.
PROTOCOL = 12


@dataclass(frozen=True)
class Masking:
    """The masks under which a site of a secure study is to answer.

    Attributes:
        study: Names the study.
        sites: The roster's names.
        roster: Their keys. The first exchange has none: sites then send theirs, and only names.
        exchange: Counts the masked exchanges since that one.
        blanks: For each query, an outline with room for all sites' sums, if those have differed.
    """

    study: str
    sites: list[str]
    roster: dict[str, Peer] | None = None
    exchange: Count = 0
    blanks: list[Any] | None = None


@dataclass(frozen=True)
class Request:
    """The coordinator's side of an exchange.

    Attributes:
        queries: Each query's name and fields.
        setup_key: The `message_digest` of the setup under which they are to be answered.
        setup: That setup, unless the site is known to have it.
        memory: What a checkpoint holds for the site to remember, if it does.
        finish: Whether the study is over.
        result: If so, the result for a site that took part.
    """

    queries: list[tuple[str, Any]] = field(default_factory=list)
    setup_key: str = ""
    setup: Message = None
    memory: Message = None
    masking: Masking | None = None
    finish: bool = False
    result: Message = None
    protocol: int = PROTOCOL


@dataclass(frozen=True)
class Masked:
    """The numbers of all of a reply's sums, as masked integers of each width, and their layout."""

    layout: str
    integers: list[Any]


@dataclass(frozen=True)
class Reply:
    """A site's side of an exchange.

    Attributes:
        parts: One for each query, or none if the site could not answer. In a secure study, sums
            are outlines, and what the site keeps to itself is None.
        refused: Why the site would not answer, if so. It says nothing of the rows.
        objects: Whether that refusal is an `Objection`.
        peer: The site's key, in the first exchange of a secure study.
        masked: The numbers for its outlines, in the later ones.
    """

    parts: list[Any] = field(default_factory=list)
    refused: str | None = None
    objects: bool = False
    peer: Peer | None = None
    masked: Masked | None = None


def message_digest(message: Message) -> str:
    text, arrays = text_and_arrays(message)
    return digest(text, *arrays.values())
