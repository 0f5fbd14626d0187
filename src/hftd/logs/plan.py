"""`Plan`: how any piece of a log's files becomes part of one table, and which bucket it goes to."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs import forgotten_site
from hftd.logs.account import Account, quoted
from hftd.logs.agreement import agreed_keys, currencies, levels_kept_apart, renamed
from hftd.logs.batches import Batching, Division
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.keys import whole_if_possible
from hftd.logs.columns import MISSING_LEVEL, mixed_kinds
from hftd.logs.events import silence_warnings
from hftd.logs.overview import Overview
from hftd.logs.roles import LogFormat
from hftd.logs.site_log import Writing
from hftd.logs.time_scale import Scaling, one_scale


@dataclass(frozen=True)
class Plan:
    """What an overview of all rows has settled.

    Attributes:
        account: How the files were read so far. The column `file` points into it.
        orders: How each file's order was read, by its number.
        columns: A table without rows, in the types that suit all files.
        names: For the sites and the clusters, the new name of each that needs one.
    """

    log_format: LogFormat
    account: Account
    orders: Mapping[int, Positions]
    scaling: Scaling
    columns: pl.DataFrame
    names: Mapping[str, Mapping[str, str]]
    writing: Writing
    division: Division

    @classmethod
    def of(cls, overview: Overview, batching: Batching, account: Account) -> "Plan":
        """Refuse files that do not go together. The `account` is filled in."""
        log_format = overview.log_format
        options = log_format.episodes
        account.files += [overview.accounts[number] for number in sorted(overview.accounts)]
        if not overview.examples:
            raise overview.lacks[min(overview.lacks)]
        if overview.likely_sites is not None:
            file_names = [file.name for file in account.files]
            forgotten_site.require_episodes_apart(overview.likely_sites, file_names)
        _require_one_kind(overview, account)
        scaling = one_scale(overview.examples, log_format, account)
        examples = (scaling.applied(rows.clear()) for rows in overview.examples.values())
        columns = pl.concat(examples, how="diagonal_relaxed")
        overview.check_limits(overview.counts)
        counts = {role: each.table for role, each in overview.counts.items()}
        names = {"site": agreed_keys(counts["site"], "site", log_format, account)}
        counts = {role: renamed(table, "site", names["site"]) for role, table in counts.items()}
        if options.cluster:
            names["cluster"] = agreed_keys(counts["cluster"], "cluster", log_format, account)
        if options.time:
            times = pl.concat(map(scaling.scaled, overview.event_times.values()))
            account.warnings += silence_warnings(times, scaling, log_format)
        if options.causes and not log_format.one_site:
            _require_each_cause(overview, account)
        levels = {role: _with_missing_level(table, log_format) for role, table in counts.items()}
        writing = Writing(
            decimal_marks=account.decimal_marks,
            kept_apart=levels_kept_apart(levels, log_format, account),
            currencies=currencies(account),
            dated=scaling.scale.dated,
        )
        sample = renamed(pl.concat(overview.samples), "site", names["site"])
        division = Division.of(_rows_by_site(counts["site"]), sample, log_format, batching)
        return cls(log_format, account, overview.orders, scaling, columns, names, writing, division)

    def by_bucket(self, typed: list[pl.DataFrame]) -> dict[int, pl.DataFrame]:
        """Return the rows of some typed tables, which it uses up, with the column `batch`."""
        options = self.log_format.episodes
        table = pl.concat([self.columns, *map(self.scaling.applied, typed)], how="diagonal_relaxed")
        typed.clear()
        if options.stop and options.until is not None:
            table = table.with_columns(pl.col("stop").fill_null(np.inf))
        table = _with_missing_level(table, self.log_format)
        for role, names in self.names.items():
            table = renamed(table, role, names)
        batch = self.division.batch_of(table, options)
        table = table.with_columns(batch=batch)
        bucket = self.division.buckets[batch]
        if (bucket[1:] < bucket[:-1]).any():
            order = np.argsort(bucket, kind="stable")
            table = table.rechunk()
            # A gathered table has memory of its own, which is freed with it.
            buckets, firsts = np.unique(bucket[order], return_index=True)
            tables = [table[rows] for rows in np.split(order, firsts[1:])]
        else:
            buckets, firsts, lengths = np.unique(bucket, return_index=True, return_counts=True)
            tables = list(map(table.slice, firsts.tolist(), lengths.tolist()))
        return dict(zip(buckets.tolist(), tables, strict=True))


def _require_one_kind(overview: Overview, account: Account) -> None:
    for column, role in overview.log_format.state_roles.items():
        examples = overview.examples.items()
        kinds = {rows[role].dtype: account.files[number].name for number, rows in examples}
        if pl.String in kinds and pl.Float64 in kinds:
            raise mixed_kinds(column, kinds[pl.Float64()], kinds[pl.String()])


def _require_each_cause(overview: Overview, account: Account) -> None:
    """Refuse a cause that no row has. If it is misspelled, its episodes would pass as censored."""
    options = overview.log_format.episodes
    for place, cause in enumerate(options.causes or ()):
        if place not in overview.causes:
            others = account.censoring_values
            instead = f" Its other values are {quoted(others, 8)}." if others else ""
            raise InputError(f"In --causes, no row of '{options.terminal}' is '{cause}'.{instead}")


def _with_missing_level(table: pl.DataFrame, log_format: LogFormat) -> pl.DataFrame:
    """Where missing values are imputed, a missing level is one of its own."""
    if log_format.episodes.missing != "impute":
        return table
    roles = [*log_format.state_roles.values(), *log_format.group_roles.values()]
    for rule, own in log_format.rules.items():
        roles += [log_format.roles_for(rule)[role] for role in own.state_roles.values()]
    levels = [role for role in roles if table.schema.get(role) == pl.String]
    return table.with_columns(pl.col(levels).fill_null(MISSING_LEVEL))


def _rows_by_site(counts: pl.DataFrame) -> dict[str, int]:
    rows = counts.group_by("site").agg(pl.col("rows").sum())
    return dict(rows.sort(whole_if_possible(rows["site"])).iter_rows())
