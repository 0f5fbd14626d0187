"""`Site`: what answers queries. `OverRows`: a query whose answer comes from sums over batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Generic, cast

from hftd.logs.site_log import SiteLog
from hftd.protocol.local_sites import Response
from hftd.protocol.query import Answer, Content, Query, Refusal
from hftd.site.batches import Batches, HeldBatches, Sums
from hftd.site.rounds.local_steps import LocalTrainer
from hftd.site.rounds.memory import SiteMemory
from hftd.site.rows import Rows, Value
from hftd.site.setup import Setup


class Site:
    """One site's side of a fit, or that of several small sites which share a batch.

    Attributes:
        names: Those of its sites.
        memory: What it carries from one round of training to the next.
    """

    def __init__(self, names: Sequence[str], batches: Batches) -> None:
        self.names = names
        self.batches = batches
        self.memory: SiteMemory | None = None
        self._for_this_exchange: dict[object, Any] = {}
        self._needs_size = False

    @classmethod
    def of(cls, rows: Rows) -> "Site":
        """Return the site of one batch."""
        return cls(rows.site_names, HeldBatches([rows]))

    @classmethod
    def holding(cls, log: SiteLog) -> "Site":
        """Return a site whose log is in memory, and which withholds nothing."""
        return cls.of(Rows(log.name, lambda: log, site_names=log.site_names))

    @property
    def all_rows(self) -> Rows:
        """All rows at once, for what is no sum over them: local steps and a study's small cells."""
        assert isinstance(self.batches, HeldBatches)
        (rows,) = self.batches.rows
        return rows

    @property
    def trainer(self) -> LocalTrainer:
        rows = self.all_rows
        return rows.once_per_design(LocalTrainer, partial(LocalTrainer, rows))

    def adopt(self, setup: Setup) -> None:
        self.setup = setup
        self.batches.adopt(setup, None)
        self._needs_size = len(self.batches) > 1 and setup.design is not None

    def total(self, summand: Callable[[Rows], Sums]) -> Sums:
        """Return the sum of what each batch gives."""
        if self._needs_size:
            self._needs_size = False
            self.batches.adopt(self.setup, self.batches.total(attrgetter("size")))
        return self.batches.total(summand)

    def summed(self, summand: Callable[[Rows], Sums]) -> Sums:
        """Return that `total` as an exchange of its own."""
        sums = self.total(summand)
        self.batches.end_exchange()
        return sums

    def once(self, key: object, compute: Callable[[], Value]) -> Value:
        """Compute a value only once in an exchange, however many queries need it."""
        if key not in self._for_this_exchange:
            self._for_this_exchange[key] = compute()
        return cast(Value, self._for_this_exchange[key])

    def answers(self, queries: Sequence[Query[Any]]) -> list[Any]:
        """Return the parts for one exchange."""
        return [first for first, *_ in self._answers_by_site(queries)]

    def response(self, queries: Sequence[Query[Any]]) -> Response:
        """Return those parts as messages, with the own answers of any further sites."""
        answers = self._answers_by_site(queries)
        replies = [
            query.write_part(parts[0]) for query, parts in zip(queries, answers, strict=True)
        ]
        others = self.names[1:] if any(len(parts) > 1 for parts in answers) else []
        of_others = {
            name: [parts[place] if len(parts) > 1 else None for parts in answers]
            for place, name in enumerate(others, start=1)
        }
        return Response(replies, of_others)

    def _answers_by_site(self, queries: Sequence[Query[Any]]) -> list[Sequence[Any]]:
        """All sums share one pass, since each batch may have to come from the disk."""
        for query in queries:
            self._require_permitted(query)
        summands = {each.name: each.summand(self) for each in queries if isinstance(each, OverRows)}
        totals = self.total(partial(_each_of, summands)) if summands else {}
        answers = [
            query.finished(totals[query.name], self)
            if isinstance(query, OverRows)
            else [query.answer(self)]
            for query in queries
        ]
        self._for_this_exchange.clear()
        self.batches.end_exchange()
        return answers

    def _require_permitted(self, query: Query[Any]) -> None:
        """In a study, a query waits for the guard unless it declares that it has no outcomes."""
        for rows in self.batches.rows if isinstance(self.batches, HeldBatches) else ():
            if rows.rules is None:
                continue
            if query.shows_size and rows.rules.hides_size:
                raise Refusal(
                    "its size would follow from the totals, which its show_size does not allow. "
                    "That is so with --weights sites, and in rounds without --local-steps"
                )
            if query.content not in (Content.COUNTS, Content.NAMES):
                _ = rows.clearance


def _each_of(summands: Mapping[str, Callable[[Rows], Any]], rows: Rows) -> dict[str, Any]:
    return {name: summand(rows) for name, summand in summands.items()}


class OverRows(Query[Answer], ABC, Generic[Answer, Sums]):
    """A query that is answered from `Sums`, which add up over a site's batches."""

    def answer(self, site: Site) -> Answer:
        return self.finished(site.total(self.summand(site)), site)[0]

    @abstractmethod
    def summand(self, site: Site) -> Callable[[Rows], Sums]:
        """Return what gives one batch's sums. It may be sent to where the batch is."""

    @abstractmethod
    def finished(self, total: Sums, site: Site) -> Sequence[Answer]:
        """Return the one answer if answers add up, or else one for each of the site's names."""


class SumOverRows(OverRows[Answer, Answer], ABC):
    """A query whose parts add up over a site's batches as they do over the sites."""

    def summand(self, site: Site) -> Callable[[Rows], Answer]:
        return self.part

    def finished(self, total: Answer, site: Site) -> Sequence[Answer]:
        return [total]

    @abstractmethod
    def part(self, rows: Rows) -> Answer:
        """Return the sums over one batch."""


class SumBySite(OverRows[Answer, dict[str, Answer]], ABC):
    """A query about each site by itself, whose parts add up over its batches."""

    def summand(self, site: Site) -> Callable[[Rows], dict[str, Answer]]:
        return lambda rows: dict(zip(rows.site_names, self.parts(rows), strict=True))

    def finished(self, total: dict[str, Answer], site: Site) -> Sequence[Answer]:
        return [total[name] for name in site.names]

    @abstractmethod
    def parts(self, rows: Rows) -> Sequence[Answer]:
        """Return the sums of each site in one batch."""
