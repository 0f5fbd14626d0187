"""`Query`: a question that each site answers with a part."""

import re
import typing
from abc import ABC, abstractmethod
from enum import Enum, auto
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

from hftd.protocol.fields import Lengths
from hftd.protocol.messages import MalformedError, Message, from_message, to_message

Answer = TypeVar("Answer")

_kinds: dict[str, type["Query[Any]"]] = {}


class Refusal(Exception):
    """A site will not answer. The text goes to the coordinator, and completes "… since".

    So it must say nothing of the rows. The `details` are for the site's own operator.
    """

    def __init__(self, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.details = details


class Objection(Refusal):
    """The sums would single out one of a site's episodes. The study may go on without it."""


class Content(Enum):
    """What a query's answer holds. That decides what a site does with it in a study."""

    SUMS = auto()  # It is masked, and given only once the study's cells are known to be large.
    COUNTS = auto()  # It is masked. It has no outcomes, and is what shows that cells are large.
    OWN_RESULTS = auto()  # It stays at the site, unless the site shares it.
    NAMES = auto()  # It is sent as it is.

    @property
    def adds_up(self) -> bool:
        """Whether the coordinator gets the total of the sites' answers, and not each one's."""
        return self in (Content.SUMS, Content.COUNTS)


class Query(ABC, Generic[Answer]):
    """A frozen dataclass with an `answer`. Defining one makes it known to sites by its `name`.

    The types of its fields and of its answer give the checks, the messages, the byte counts and
    the entries in a site's record.
    """

    name: ClassVar[str]
    content: ClassVar[Content] = Content.SUMS

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = re.sub(r"(?<=.)(?=[A-Z])", "-", cls.__name__).lower()
        if ABC not in cls.__bases__ and _kinds.setdefault(cls.name, cls) is not cls:
            raise TypeError(f"Two queries are called '{cls.name}'.")

    @abstractmethod
    def answer(self, site: Any) -> Answer:
        """The site's part. This runs at the site."""

    @property
    def shows_size(self) -> bool:
        """Whether the sites' sizes can be worked out from the total of the answers."""
        return False

    def fault_in(self, part: Answer) -> str | None:
        """What is wrong with a part that has the right types and shapes, if anything."""
        return None

    @classmethod
    def write_part(cls, part: Answer) -> Message:
        return to_message(part, _answer_type(cls))

    @classmethod
    def read_part(cls, message: Message, lengths: Lengths) -> Answer:
        """Read one site's part, or a total. Raises `MalformedError`."""
        part: Answer = from_message(message, _answer_type(cls), lengths)
        return part

    def read_reply(self, reply: Message, lengths: Lengths) -> Answer:
        """Read one site's part, with all checks."""
        part = self.read_part(reply, lengths)
        if fault := self.fault_in(part):
            raise MalformedError(fault)
        return part


def query_named(name: str) -> type[Query[Any]] | None:
    return _kinds.get(name)


@cache
def _answer_type(query: type) -> Any:
    """Return the first type in the brackets of the query's base class, as in `Query[Tally]`."""
    return typing.get_args(vars(query)["__orig_bases__"][0])[0]
