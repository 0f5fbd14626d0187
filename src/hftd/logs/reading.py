"""From users' files to one checked log per site."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.account import Account, quoted
from hftd.logs.agreement import currencies, levels_kept_apart, look_alike_sites, with_agreed_keys
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.labels import as_labels
from hftd.logs.certain_order import OrderCheck, rival_role
from hftd.logs.columns import MISSING_LEVEL, mixed_kinds
from hftd.logs.episodes import site_log
from hftd.logs.events import silence_warnings
from hftd.logs.identifiers import check_identifiers
from hftd.logs.roles import LogFormat, TypedFile, typed_files
from hftd.logs.rows import RowTable, TimeScale
from hftd.logs.sequence import Steps, sequence_warnings
from hftd.logs.site_log import SiteLog, Writing
from hftd.logs.sources import Source, no_rows
from hftd.logs.time_scale import on_one_scale
from hftd.logs.timing import require_steps_of_one_unit
from hftd.types import Ints

# Of the warnings that may explain an error, so many are shown with it.
SHOWN_WITH_AN_ERROR = 3
SORTED_BY = ("site", "episode", "order", "time", "stop", "start")


def read_logs(
    sources: Mapping[str, Source], log_format: LogFormat
) -> tuple[list[SiteLog], Account]:
    """The sites in the order of their names, and how their files were read."""
    account = Account()
    return site_logs(typed_files(sources, log_format), log_format, account), account


def site_logs(files: Iterable[TypedFile], log_format: LogFormat, account: Account) -> list[SiteLog]:
    """Return what `read_logs` does, from files that are typed already.

    The `account` is filled in.
    """
    rows = sorted_rows(files, log_format, account)
    table = rows.table
    if log_format.episodes.causes and not log_format.one_site:
        _require_each_cause(table, log_format, account)
    writing = Writing(
        decimal_marks=account.decimal_marks,
        kept_apart=levels_kept_apart(table, log_format, account),
        currencies=currencies(account),
        dated=rows.scale.dated,
    )
    account.warnings += check_identifiers(table, log_format)
    logs = []
    start = 0
    for length, site in table["site"].rle().struct.unnest().iter_rows():
        try:
            log = site_log(str(site), rows.having(table.slice(start, length)), log_format)
        except InputError as error:
            causes = [f"Note: {text}" for text in account.warning_texts[:SHOWN_WITH_AN_ERROR]]
            raise InputError("\n".join([str(error), *causes])) from None
        logs.append(replace(log, writing=writing))
        start += length
    logs.sort(key=lambda log: log.name)
    account.warnings += look_alike_sites({log.name: log.episodes for log in logs}, log_format)
    return logs


def _require_each_cause(table: pl.DataFrame, log_format: LogFormat, account: Account) -> None:
    """Refuse a cause that no row has. If it is misspelled, its episodes would pass as censored."""
    options = log_format.episodes
    found = set(table["cause"].unique())
    for place, cause in enumerate(options.causes or ()):
        if place not in found:
            others = account.censoring_values
            instead = f" Its other values are {quoted(others, 8)}." if others else ""
            raise InputError(f"In --causes, no row of '{options.terminal}' is '{cause}'.{instead}")


def sorted_rows(files: Iterable[TypedFile], log_format: LogFormat, account: Account) -> RowTable:
    """Return all rows, by site, episode and order.

    Their column `file` points into the `account`.
    """
    table, orders, scale = _one_table(files, log_format, account)
    table = with_agreed_keys(table, log_format, account)
    limits.check_sites(table["site"].n_unique())
    order = pl.Series(sorting_order(table), dtype=pl.UInt32)
    for column in table.columns:
        # One column at a time, so that the table is never in memory twice.
        table = table.with_columns(table[column].gather(order).rechunk())
    options = log_format.episodes
    has_dates = any(order.scale == "dates" for order in orders.values())
    rows = RowTable(table, account, scale, has_dates)
    steps = Steps(rows, bool(options.episode))
    if options.order:
        OrderCheck(steps, orders, options.order, log_format.reading).require_certain()
    if has_dates and options.horizon and options.counts_steps:
        require_steps_of_one_unit(steps, log_format)
    if options.time:
        account.warnings += silence_warnings(rows, log_format)
    elif not log_format.reading.day_starts:
        account.warnings += sequence_warnings(steps, options)
    rivals = {rival_role(way) for order in orders.values() for way in order.rivals}
    return rows.having(table.drop(rivals))


def _one_table(
    files: Iterable[TypedFile], log_format: LogFormat, account: Account
) -> tuple[pl.DataFrame, dict[int, Positions], TimeScale]:
    """Return all files as one table, how each one's order was read, and what its times count."""
    tables = {}
    orders = {}
    nothing_read = None
    for file in files:
        number = len(account.files)
        account.files.append(file.sheet.account)
        if file.order:
            orders[number] = file.order.without_rows()
        if file.table.is_empty():
            nothing_read = nothing_read or no_rows(file.sheet)
            # An export by parts leaves empty ones, which have a header.
            if not (log_format.episodes.site and file.sheet.header):
                file.sheet.account.warn(None, "it has no rows. If that is right, leave it out.")
        else:
            tables[number] = file.table.with_columns(file=pl.lit(number, pl.UInt32))
        del file  # Its cells need not stay in memory while the next is read.
    if nothing_read and not tables:
        raise nothing_read
    for column, role in log_format.state_roles.items():
        kinds = {table[role].dtype: account.files[number].name for number, table in tables.items()}
        if pl.String in kinds and pl.Float64 in kinds:
            raise mixed_kinds(column, kinds[pl.Float64()], kinds[pl.String()])
    tables, scale = on_one_scale(tables, log_format, account)
    table = pl.concat(tables.values(), how="diagonal_relaxed")
    if log_format.episodes.stop and log_format.episodes.until is not None:
        table = table.with_columns(pl.col("stop").fill_null(np.inf))
    if log_format.episodes.missing == "impute":
        roles = [*log_format.state_roles.values(), *log_format.group_roles.values()]
        levels = [role for role in roles if table[role].dtype == pl.String]
        table = table.with_columns(pl.col(levels).fill_null(MISSING_LEVEL))
    return table, orders, scale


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
