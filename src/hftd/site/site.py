"""`Site`: what answers queries. `SumOverRows`: a query whose answer adds up over its batches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from hftd.logs.site_log import SiteLog
from hftd.protocol.messages import Message
from hftd.protocol.parts import sum_of
from hftd.protocol.query import Answer, Content, Query, Refusal
from hftd.site.rounds.local_steps import LocalTrainer
from hftd.site.rounds.memory import SiteMemory
from hftd.site.rows import Rows
from hftd.site.setup import Setup


class Site:
    """One site's side of a fit.

    Attributes:
        batches: Its rows, in batches of whole episodes.
        memory: What it carries from one round of training to the next.
    """

    def __init__(self, batches: Sequence[Rows]) -> None:
        self.batches = batches
        self.memory: SiteMemory | None = None

    @classmethod
    def holding(cls, log: SiteLog) -> "Site":
        """Return a site whose log is in memory, and which withholds nothing."""
        return cls([Rows(log.name, lambda: log)])

    @property
    def all_rows(self) -> Rows:
        """All rows at once, for what is not a sum over them: local steps and a site's own model."""
        (rows,) = self.batches
        return rows

    @cached_property
    def trainer(self) -> LocalTrainer:
        return LocalTrainer(self.all_rows)

    def adopt(self, setup: Setup) -> None:
        vars(self).pop("trainer", None)
        for rows in self.batches:
            rows.adopt(setup)

    def answers(self, queries: Sequence[Query[Any]]) -> list[Any]:
        """Return the parts for one exchange."""
        for query in queries:
            self._require_permitted(query)
        parts = [query.answer(self) for query in queries]
        for rows in self.batches:
            rows.end_exchange()
        return parts

    def replies(self, queries: Sequence[Query[Any]]) -> list[Message]:
        """Return those parts as messages."""
        pairs = zip(queries, self.answers(queries), strict=True)
        return [query.write_part(part) for query, part in pairs]

    def _require_permitted(self, query: Query[Any]) -> None:
        """In a study, a query waits for the guard unless it declares that it has no outcomes."""
        for rows in self.batches:
            if rows.rules is None:
                continue
            if query.shows_size and rows.rules.hides_size:
                raise Refusal(
                    "its size would follow from the totals, which its show_size does not allow. "
                    "That is so with --weights sites, and in rounds without --local-steps"
                )
            if query.content not in (Content.COUNTS, Content.NAMES):
                _ = rows.clearance


class SumOverRows(Query[Answer], ABC):
    """A query whose parts add up over a site's batches as they do over the sites."""

    def answer(self, site: Site) -> Answer:
        return sum_of(self.part(rows) for rows in site.batches)

    @abstractmethod
    def part(self, rows: Rows) -> Answer:
        """Return the sums over one batch."""
