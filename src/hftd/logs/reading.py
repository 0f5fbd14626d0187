"""From users' files to one checked log per site."""

import operator
import re
from collections.abc import Iterator

import polars as pl

from hftd.core import limits
from hftd.core.errors import InputError
from hftd.logs import cells, times
from hftd.logs.episodes import site_log
from hftd.logs.options import FitOptions
from hftd.logs.sheets import Sheet, comparable
from hftd.logs.site_log import MISSING_LEVEL, SiteLog, mixed_kinds
from hftd.logs.sources import Source, read_sheet

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
FEWEST_TO_JUDGE_AN_ID = 30


def read_logs(sources: dict[str, Source], options: FitOptions) -> tuple[list[SiteLog], list[str]]:
    """The sites in the order of their names, and warnings about the files."""
    frames, files, warnings = [], list[str](), []
    for name, source in sources.items():
        sheet = read_sheet(source, options.columns, options.sheet)
        frames.append(_typed(sheet, name, options).with_columns(file=pl.lit(len(files), pl.UInt32)))
        files.append(sheet.name)
        warnings += sheet.warnings
        del sheet
    for index, column in enumerate(options.feature_columns):
        kinds = {frame[str(index)].dtype: file for frame, file in zip(frames, files, strict=True)}
        if pl.String in kinds and pl.Float64 in kinds:
            raise mixed_kinds(column, kinds[pl.Float64()], kinds[pl.String()])
    table = pl.concat(frames, how="vertical_relaxed")
    del frames
    limits.check("sites", table["site"].n_unique(), limits.SITES, "Is --site the right column?")
    warnings += _check_identifiers(table, options)
    by = [role for role in ("site", "episode", "order") if role in table.columns]
    order = table.select(pl.arg_sort_by(by, maintain_order=True)).to_series()
    for column in table.columns:
        # One column at a time, so that the table is never in memory twice.
        table = table.with_columns(table[column].gather(order).rechunk())
    logs, start = [], 0
    for rows, site in table["site"].rle().struct.unnest().iter_rows():
        logs.append(site_log(str(site), table.slice(start, rows), files, options))
        start += rows
    logs.sort(key=lambda log: log.name)
    return logs, [*warnings, *_look_alike_sites([log.name for log in logs])]


def _look_alike_sites(names: list[str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(comparable(name).rstrip(".,;"), name)) != name:
            yield f"'{twin}' and '{name}' count as two sites. If they are one, spell them alike."


def split_by_site(
    sources: dict[str, Source], options: FitOptions
) -> dict[str, tuple[pl.DataFrame, str | None]]:
    """Each site's rows as they are written, and the decimal mark that its whole file shows."""
    parts: dict[str, list[pl.DataFrame]] = {}
    marks: dict[str, str | None] = {}
    for name, source in sources.items():
        sheet = read_sheet(source, options.columns, options.sheet)
        cells.settle_decimal_mark(sheet, options.number_columns, options.decimal)
        rows = pl.DataFrame({column: sheet.column(column) for column in options.columns})
        sites = (
            cells.keys(sheet, options.site).cast(pl.String)
            if options.site
            else pl.Series([name] * rows.height)
        )
        for site in sites.unique():
            parts.setdefault(site, []).append(rows.filter(sites == site))
            marks[site] = sheet.decimal if sheet.decimal in (".", ",") else None
    return {
        site: (pl.concat(own, how="vertical_relaxed"), marks[site]) for site, own in parts.items()
    }


def _typed(sheet: Sheet, name: str, options: FitOptions) -> pl.DataFrame:
    """Columns named after their roles, and features after their places."""
    sheet.site = options.site
    cells.settle_decimal_mark(sheet, options.number_columns, options.decimal)
    columns = {"row": sheet.rows, "reward": cells.numbers(sheet, options.reward)}
    readers = {
        "site": cells.keys,
        "episode": cells.keys,
        "cluster": cells.keys,
        "order": lambda sheet, column: times.positions(sheet, column, options.date_format),
        "terminal": cells.flags,
        "truncated": cells.flags,
        "duration": cells.numbers,
    }
    for role, reader in readers.items():
        if column := getattr(options, role):
            columns[role] = reader(sheet, column)
            if role in ("site", "episode", "cluster", "order") and columns[role].has_nulls():
                place = sheet.place(cells.first(columns[role].is_null()), column)
                raise InputError(f"{place}: the value is missing, and every row needs its {role}.")
    if options.holdout_rule:
        columns["held"] = _held_out(sheet, *options.holdout_rule, options.date_format)
    for index, column in enumerate(options.feature_columns):
        if column in options.cut_columns:
            values = cells.numbers(sheet, column)
        elif column in options.categorical or column == options.site:
            values = cells.labels(sheet, column)
        else:
            values = cells.numbers_or_labels(sheet, column)
        if values.dtype == pl.String and options.missing == "impute":
            values = values.fill_null(MISSING_LEVEL)
        # A column without values has no kind, and takes that of the other files.
        columns[str(index)] = values if values.count() else pl.Series([None] * len(values))
    frame = pl.DataFrame(columns)
    return frame if options.site else frame.with_columns(site=pl.lit(name))


def _held_out(
    sheet: Sheet, column: str, sign: str, value: str, date_format: str | None
) -> pl.Series:
    if not sign:
        return cells.flags(sheet, column)
    if sign not in COMPARISONS:
        among = cells.labels(sheet, column).is_in([part.strip() for part in value.split(",")])
        return ~among if sign == "!=" else among
    if (bound := times.position_of(value, date_format)) is None:
        raise InputError(f"In --holdout, '{value}' is neither a number nor a date like 2024-03-31.")
    held: pl.Series = COMPARISONS[sign](times.positions(sheet, column, date_format), bound)
    return held


def _check_identifiers(table: pl.DataFrame, options: FitOptions) -> Iterator[str]:
    """An ID has a value of its own in each row or episode, and so predicts nothing."""
    for index, column in enumerate(options.feature_columns):
        values = table[str(index)].drop_nulls()
        is_text = values.dtype == pl.String
        if values.dtype == pl.Null or not (is_text or (values == values.round()).all()):
            continue
        distinct = values.n_unique()
        if is_text:
            remedy = f"Is '{column}' an ID? If so, leave it out; if not, merge its rare levels."
            limits.check(f"levels of '{column}'", distinct, limits.CATEGORY_LEVELS, remedy)
        if distinct < FEWEST_TO_JUDGE_AN_ID or column == options.site:
            continue
        # Numbers may repeat across sites, so an episode's ID is judged within its site.
        ways = (["episode"], [str(index)], ["episode", str(index)])
        per_episode = options.episode and len({table.n_unique(["site", *by]) for by in ways}) == 1
        if not (per_episode or distinct >= 0.95 * len(values)):
            continue
        message = (
            f"'{column}' looks like an ID: it has its own value in every "
            f"{'episode' if per_episode else 'row'}."
        )
        named_so = re.search(r"(?i:(^|[\W_])(id|uuid|key|no|nr|number)$)|[a-z]I[Dd]$", column)
        if is_text or named_so:
            raise InputError(f"{message} Leave it out of the features.")
        if values.max() - values.min() < 2 * distinct:  # type: ignore[operator]
            yield f"{message} If it is one, leave it out of the features."
