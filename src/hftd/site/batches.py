"""`Batches`: where a site's rows are, and the one way to compute on them."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeVar, cast

from hftd.logs.site_log import SiteLog
from hftd.protocol.parts import sum_of
from hftd.runtime.spill import Lease, Spill, Spilled, bytes_in
from hftd.runtime.threads import in_order
from hftd.site.rows import RowCache, Rows, SiteSize, Value
from hftd.site.setup import Setup

Sums = TypeVar("Sums")


class Batches(Protocol):
    """The batches of one site, or the one batch of several small sites."""

    def __len__(self) -> int: ...

    def adopt(self, setup: Setup, whole: SiteSize | None) -> None:
        """Compute under this setup from now on. `whole` is the size of a site that is split."""

    def total(self, summand: Callable[[Rows], Sums]) -> Sums:
        """Return the sum of what each batch gives."""

    def end_exchange(self) -> None: ...


class Turns:
    """Lets so many threads work on batches at a time, whichever sites those are of."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self.one: AbstractContextManager[Any] = (
            threading.BoundedSemaphore(threads) if threads > 1 else nullcontext()
        )


class HeldBatches:
    """Batches in this process. A site that `is_split` has more than one, here or elsewhere."""

    def __init__(
        self, rows: Sequence[Rows], turns: Turns | None = None, is_split: bool = False
    ) -> None:
        self.rows = rows
        self._is_split = is_split or len(rows) > 1
        self._turns = turns or Turns()

    def __len__(self) -> int:
        return len(self.rows)

    def adopt(self, setup: Setup, whole: SiteSize | None) -> None:
        for rows in self.rows:
            rows.adopt(setup, whole)

    def total(self, summand: Callable[[Rows], Sums]) -> Sums:
        def of_batch(rows: Rows) -> Sums:
            with self._turns.one:
                sums = summand(rows)
                if self._is_split:
                    # The batch's next turn comes only after all others have had theirs.
                    rows.rest()
                return sums

        return sum_of(in_order(of_batch, self.rows, min(len(self), self._turns.threads)))

    def end_exchange(self) -> None:
        for rows in () if self._is_split else self.rows:
            rows.rest()


def spilling_rows(log: SiteLog, spill: Spill) -> Rows:
    """Return a batch that goes to disk between its turns, once memory is tight."""
    cache = _SpillingCache(log, spill)
    return Rows(log.name, cache.read, cache=cache, site_names=log.site_names)


class _SpillingCache(RowCache):
    def __init__(self, log: SiteLog, spill: Spill) -> None:
        self._spill = spill
        self._log: SiteLog | Spilled[SiteLog] = log
        self._prepared: dict[str, Spilled[Any]] = {}
        self._lease: Lease | None = None
        self.holds_all([], [])

    def read(self) -> SiteLog:
        return self._log.read() if isinstance(self._log, Spilled) else self._log

    def fetch(self, name: str, kind: type[Value], prepare: Callable[[], Value]) -> Value:
        if name in self._prepared:
            return cast(Value, self._prepared[name].read())
        value = prepare()
        if self._spill.is_tight:
            self._prepared[name] = self._spill.spilled(value)
        return value

    def forget(self, name: str) -> None:
        self._prepared.pop(name, None)

    def holds_all(self, values: object, apart_from: Sequence[object]) -> bool:
        if not self._spill.is_tight and self.holds([self._log, values], apart_from):
            return True
        if not isinstance(self._log, Spilled):
            self._log = self._spill.spilled(self._log)
        return False

    def holds(self, values: object, apart_from: Sequence[object]) -> bool:
        self._lease = None
        self._lease = self._spill.lease(bytes_in(values, self, *apart_from))
        return self._lease is not None
