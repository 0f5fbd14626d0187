"""From users' files to one checked log per site."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from hftd import limits
from hftd.logs.columns import mixed_kinds
from hftd.logs.episodes import site_log
from hftd.logs.identifiers import check_identifiers
from hftd.logs.roles import LogFormat, TypedFile, typed_file
from hftd.logs.sheets import comparable
from hftd.logs.site_log import SiteLog
from hftd.logs.sources import Source

SORTED_BY = ("site", "episode", "order", "stop", "start")


def read_logs(
    sources: Mapping[str, Source], log_format: LogFormat
) -> tuple[list[SiteLog], list[str]]:
    """The sites in the order of their names, and warnings about the files."""
    files = (typed_file(name, source, log_format) for name, source in sources.items())
    return site_logs(files, log_format)


def site_logs(files: Iterable[TypedFile], log_format: LogFormat) -> tuple[list[SiteLog], list[str]]:
    """As `read_logs`, from files that are typed already."""
    table, file_names, warnings = _one_table(files, log_format)
    limits.check("sites", table["site"].n_unique(), limits.SITES, "Is --site the right column?")
    sort_keys = [role for role in SORTED_BY if role in table.columns]
    order = table.select(pl.arg_sort_by(sort_keys, maintain_order=True)).to_series()
    for column in table.columns:
        # One column at a time, so that the table is never in memory twice.
        table = table.with_columns(table[column].gather(order).rechunk())
    warnings += check_identifiers(table, log_format)
    logs = []
    start = 0
    for rows, site in table["site"].rle().struct.unnest().iter_rows():
        logs.append(site_log(str(site), table.slice(start, rows), file_names, log_format))
        start += rows
    logs.sort(key=lambda log: log.name)
    return logs, [*warnings, *_look_alike_sites([log.name for log in logs])]


def _one_table(
    files: Iterable[TypedFile], log_format: LogFormat
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """All rows, the names behind their column `file`, and the files' warnings."""
    tables = []
    names: list[str] = []
    warnings = []
    for file in files:
        tables.append(file.table.with_columns(file=pl.lit(len(names), pl.UInt32)))
        names.append(file.sheet.name)
        warnings += file.sheet.warnings
        del file  # Its cells need not stay in memory while the next is read.
    for column, role in log_format.state_roles.items():
        kinds = {table[role].dtype: name for table, name in zip(tables, names, strict=True)}
        if pl.String in kinds and pl.Float64 in kinds:
            raise mixed_kinds(column, kinds[pl.Float64()], kinds[pl.String()])
    return pl.concat(tables, how="vertical_relaxed"), names, warnings


def _look_alike_sites(names: list[str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(comparable(name).rstrip(".,;"), name)) != name:
            yield f"'{twin}' and '{name}' count as two sites. If they are one, spell them alike."
