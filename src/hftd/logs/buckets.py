"""A log's rows by bucket. Each bucket is sorted, checked and cut into its batches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.account import Account
from hftd.logs.agreement import look_alike_sites, with_agreed_episodes
from hftd.logs.batches import Batch
from hftd.logs.cells.keys import whole_if_possible
from hftd.logs.cells.labels import as_labels
from hftd.logs.certain_order import OrderCheck, rival_role
from hftd.logs.episodes import site_log
from hftd.logs.identifiers import Suspicion, check_identifiers, suspicions
from hftd.logs.kept_tables import KeptTable
from hftd.logs.plan import Plan
from hftd.logs.roles import LogFormat
from hftd.logs.rows import RowTable
from hftd.logs.sequence import Steps, sequence_warnings
from hftd.logs.site_log import SiteLog
from hftd.logs.timing import require_steps_of_one_unit
from hftd.runtime.spill import Spill
from hftd.types import Ints

# Of the warnings that may explain an error, so many are shown with it.
SHOWN_WITH_AN_ERROR = 3
SORTED_BY = ("batch", "site", "episode", "order", "time", "stop", "start")


class Buckets:
    """Collects rows until all files have been read. A piece that comes twice counts once."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._pieces: dict[int, dict[tuple[int, int], KeptTable]] = defaultdict(dict)

    def add(self, by_bucket: Mapping[int, pl.DataFrame]) -> None:
        for bucket, table in by_bucket.items():
            first_row = table.select("file", "row").row(0)
            self._pieces[bucket][first_row] = KeptTable(table, self._spill)

    @property
    def filled(self) -> list[int]:
        return sorted(self._pieces)

    def take(self, bucket: int) -> pl.DataFrame:
        """Return a bucket's rows in the order of the files, and forget them."""
        pieces = self._pieces.pop(bucket)
        return pl.concat([pieces.pop(key).get() for key in sorted(pieces)], rechunk=False)


@dataclass
class Findings:
    """What some buckets have shown, and what can only be judged once all are known.

    Attributes:
        account: Warnings and remarks about them.
        suspicions: By column, whether it may be an ID.
        episodes: Each site's.
    """

    account: Account = field(default_factory=Account)
    suspicions: dict[str, Suspicion] = field(default_factory=dict)
    episodes: dict[str, int] = field(default_factory=dict)

    def count(self, log: SiteLog) -> None:
        """Count the episodes of a batch."""
        self._count(zip(log.site_names, log.episodes_by_site.tolist(), strict=True))

    def include(self, later: "Findings") -> None:
        self.account.include(later.account)
        for column, suspicion in later.suspicions.items():
            earlier = self.suspicions.get(column)
            self.suspicions[column] = earlier + suspicion if earlier else suspicion
        self._count(later.episodes.items())

    def judge(self, plan: Plan) -> Account:
        """Refuse what all buckets together show to be wrong, or return how the files were read."""
        account = plan.account
        account.remarks += self.account.remarks
        account.warnings += self.account.warnings
        account.warnings += check_identifiers(self.suspicions, plan.log_format)
        account.warnings += look_alike_sites(dict(sorted(self.episodes.items())), plan.log_format)
        return account

    def _count(self, episodes: Iterable[tuple[str, int]]) -> None:
        for site, count in episodes:
            self.episodes[site] = self.episodes.get(site, 0) + count


@dataclass(frozen=True)
class BatchRows:
    """One batch's rows, in order. `findings` are those of its bucket."""

    batch: Batch
    rows: RowTable
    plan: Plan
    findings: Findings

    def log(self) -> SiteLog:
        log = self._log(self.rows, self.plan.log_format)
        self.findings.count(log)
        return log

    def for_rule(self, rule: str) -> tuple[RowTable, SiteLog]:
        """Return the rows and the log as a stored rule reads them."""
        log_format = self.plan.log_format
        columns = {role: pl.col(name) for role, name in log_format.roles_for(rule).items()}
        rows = self.rows.with_columns(**columns)
        return rows, self._log(rows, log_format.rules[rule])

    def _log(self, rows: RowTable, log_format: LogFormat) -> SiteLog:
        try:
            return replace(site_log(self.batch, rows, log_format), writing=self.plan.writing)
        except InputError as error:
            warnings = [*self.plan.account.warning_texts, *self.findings.account.warning_texts]
            causes = [f"Note: {text}" for text in warnings[:SHOWN_WITH_AN_ERROR]]
            raise InputError("\n".join([str(error), *causes])) from None


def batches_in(bucket: int, buckets: Buckets, plan: Plan) -> tuple[list[BatchRows], Findings]:
    """Take a bucket's rows, and return them by batch."""
    findings = Findings()
    rows = _sorted_rows(bucket, buckets, plan, findings.account)
    if not plan.log_format.for_predictions:
        findings.suspicions = suspicions(rows.table, plan.log_format)
    batches = []
    start = 0
    for length, batch in rows.table["batch"].rle().struct.unnest().iter_rows():
        own = rows.having(rows.table.slice(start, length))
        batches.append(BatchRows(plan.division.batches[batch], own, plan, findings))
        start += length
    return batches, findings


def _sorted_rows(bucket: int, buckets: Buckets, plan: Plan, found: Account) -> RowTable:
    """Return the rows by batch, site, episode and order. What is `found` is filled in."""
    log_format = plan.log_format
    options = log_format.episodes
    naming_files = replace(found, files=plan.account.files)
    table = with_agreed_episodes(buckets.take(bucket), log_format, naming_files)
    if plan.names.get("cluster"):
        table = table.with_columns(whole_if_possible(table["cluster"]))
    order = sorting_order(table)
    positions = pl.Series(order, dtype=pl.UInt32) if (order[1:] < order[:-1]).any() else None
    columns = table.get_columns()
    del table
    for place, column in enumerate(columns):
        # One column at a time, so that the table is never in memory twice.
        columns[place] = column.rechunk() if positions is None else column.rechunk()[positions]
    has_dates = any(order.scale == "dates" for order in plan.orders.values())
    rows = RowTable(pl.DataFrame(columns), plan.account, plan.scaling.scale, has_dates)
    steps = Steps(rows, bool(options.episode))
    if options.order:
        OrderCheck(steps, plan.orders, options.order, log_format.reading).require_certain()
    if has_dates and options.horizon and options.counts_steps:
        require_steps_of_one_unit(steps, log_format)
    if not (options.time or log_format.reading.day_starts):
        found.warnings += sequence_warnings(steps, options)
    rivals = {rival_role(way) for order in plan.orders.values() for way in order.rivals}
    return rows.having(rows.table.drop(rivals))


def sorting_order(table: pl.DataFrame) -> Ints:
    """Rows that are alike in all those keep their order.

    NumPy's stable sort makes use of rows that are in order already, as a log's mostly are. Keys
    are joined into one number where they fit, since each further key takes another sort.
    """
    keys: list[Any] = []
    room = 0
    for role in SORTED_BY:
        if role not in table.columns:
            continue
        key = _sortable(table[role])
        span = int(key.max()) - int(key.min()) + 1 if key.dtype.kind == "i" else None
        if span and span <= room:
            keys[-1] = keys[-1] * span + (key - key.min())
            room //= span
        elif span and span < 2**62:
            keys.append(key - key.min())
            room = 2**62 // span
        else:
            keys.append(key)
            room = 0
    return np.lexsort(keys[::-1])


def _sortable(column: pl.Series) -> Any:
    """Numbers that sort as it does, with a missing value first."""
    if column.dtype == pl.String:
        return as_labels(column).codes.astype(np.int64)
    if column.dtype == pl.Int128:
        return column.rank("dense").cast(pl.Int64).to_numpy()
    return (
        column.to_numpy()
        if column.dtype == pl.Int64
        else column.cast(pl.Float64).fill_null(-np.inf).to_numpy()
    )
