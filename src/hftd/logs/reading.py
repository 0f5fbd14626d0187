"""From users' files to one checked log per site."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.account import Account
from hftd.logs.agreement import currencies, levels_kept_apart, look_alike_sites, with_agreed_keys
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.labels import as_labels
from hftd.logs.certain_order import OrderCheck, rival_role
from hftd.logs.columns import MISSING_LEVEL, mixed_kinds
from hftd.logs.episodes import site_log
from hftd.logs.identifiers import check_identifiers
from hftd.logs.roles import LogFormat, TypedFile, typed_files
from hftd.logs.rows import RowTable
from hftd.logs.sequence import Steps, sequence_warnings
from hftd.logs.site_log import SiteLog, Writing
from hftd.logs.sources import Source, no_rows
from hftd.types import Ints

# Of the warnings that may explain an error, so many are shown with it.
SHOWN_WITH_AN_ERROR = 3
SORTED_BY = ("site", "episode", "order", "stop", "start")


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
    table = _sorted_table(files, log_format, account)
    writing = Writing(
        decimal_marks=account.decimal_marks,
        kept_apart=levels_kept_apart(table, log_format, account),
        currencies=currencies(account),
    )
    account.warnings += check_identifiers(table, log_format)
    logs = []
    start = 0
    for rows, site in table["site"].rle().struct.unnest().iter_rows():
        try:
            log = site_log(str(site), table.slice(start, rows), account, log_format)
        except InputError as error:
            causes = [f"Note: {text}" for text in account.warning_texts[:SHOWN_WITH_AN_ERROR]]
            raise InputError("\n".join([str(error), *causes])) from None
        logs.append(replace(log, writing=writing))
        start += rows
    logs.sort(key=lambda log: log.name)
    account.warnings += look_alike_sites({log.name: log.episodes for log in logs}, log_format)
    return logs


def _sorted_table(
    files: Iterable[TypedFile], log_format: LogFormat, account: Account
) -> pl.DataFrame:
    """Return all rows, by site, episode and order.

    Their column `file` points into the `account`.
    """
    table, orders = _one_table(files, log_format, account)
    table = with_agreed_keys(table, log_format, account)
    limits.check_sites(table["site"].n_unique())
    order = pl.Series(sorting_order(table), dtype=pl.UInt32)
    for column in table.columns:
        # One column at a time, so that the table is never in memory twice.
        table = table.with_columns(table[column].gather(order).rechunk())
    options = log_format.episodes
    steps = Steps(RowTable(table, account), bool(options.episode))
    if options.order:
        OrderCheck(steps, orders, options.order, log_format.reading).require_certain()
    if not log_format.reading.day_starts:
        account.warnings += sequence_warnings(steps, options)
    return table.drop({rival_role(way) for order in orders.values() for way in order.rivals})


def _one_table(
    files: Iterable[TypedFile], log_format: LogFormat, account: Account
) -> tuple[pl.DataFrame, dict[int, Positions]]:
    """Return all files as one table, and how each one's order column was read."""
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
    table = pl.concat(tables.values(), how="diagonal_relaxed")
    if log_format.episodes.missing == "impute":
        roles = [*log_format.state_roles.values(), *log_format.group_roles.values()]
        levels = [role for role in roles if table[role].dtype == pl.String]
        table = table.with_columns(pl.col(levels).fill_null(MISSING_LEVEL))
    return table, orders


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
