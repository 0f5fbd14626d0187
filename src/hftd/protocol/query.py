"""`Query`: a question that each site answers with a part."""

import re
import typing
from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

from hftd.protocol.fields import Lengths
from hftd.protocol.messages import MalformedError, Message, from_message, to_message

Answer = TypeVar("Answer")

_kinds: dict[str, type["Query[Any]"]] = {}


class Query(ABC, Generic[Answer]):
    """A frozen dataclass with an `answer`. Defining one makes it known to sites by its `name`.

    The types of its fields and of its answer give the checks, the messages, the byte counts and
    the entries in a site's record.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = re.sub(r"(?<=.)(?=[A-Z])", "-", cls.__name__).lower()
        if _kinds.setdefault(cls.name, cls) is not cls:
            raise TypeError(f"Two queries are called '{cls.name}'.")

    @abstractmethod
    def answer(self, site: Any) -> Answer:
        """The site's part. This runs at the site."""

    def fault_in(self, part: Answer) -> str | None:
        """What is wrong with a part that has the right types and shapes, if anything."""
        return None

    def reply(self, site: Any) -> Message:
        return to_message(self.answer(site), _answer_type(type(self)))

    def read_reply(self, reply: Message, lengths: Lengths) -> Answer:
        part: Answer = from_message(reply, _answer_type(type(self)), lengths)
        if fault := self.fault_in(part):
            raise MalformedError(fault)
        return part


def query_named(name: str) -> type[Query[Any]] | None:
    return _kinds.get(name)


@cache
def _answer_type(query: type) -> Any:
    return typing.get_type_hints(query.answer, include_extras=True)["return"]  # type: ignore[attr-defined]
