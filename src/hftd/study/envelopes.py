"""What one exchange carries between the coordinator and a site."""

from dataclasses import dataclass, field
from typing import Any

from hftd.protocol.messages import Message

# The coordinator and its sites must speak the same version.
PROTOCOL = 6


@dataclass(frozen=True)
class Request:
    """The coordinator's side of an exchange.

    Attributes:
        queries: Each query's name and fields.
        setup_key: Names the setup under which they are to be answered.
        setup: That setup, unless the site is known to have it.
        memory: What a checkpoint holds for the site to remember, if it does.
        finish: Whether the study is over.
    """

    queries: list[tuple[str, Any]] = field(default_factory=list)
    setup_key: str = ""
    setup: Message = None
    memory: Message = None
    finish: bool = False
    protocol: int = PROTOCOL


@dataclass(frozen=True)
class Reply:
    """A site's side of an exchange.

    Attributes:
        parts: One for each query, or none if the site could not answer.
        refused: Why the site would not answer, if so. It says nothing of the rows.
    """

    parts: list[Any] = field(default_factory=list)
    refused: str | None = None
