"""One file's cells as typed columns, each under the name of its role."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from hftd.errors import InputError
from hftd.logs import cells, times
from hftd.logs.columns import MISSING_LEVEL, Kind
from hftd.logs.options import EpisodeOptions, HoldoutRule, ReadingOptions
from hftd.logs.sheets import Sheet
from hftd.logs.sources import Source, read_sheet

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
NEVER_MISSING = ("site", "episode", "cluster", "order")

Reader = Callable[[Sheet, str], pl.Series]
STATE_READERS: dict[Kind, Reader] = {
    "numbers": cells.numbers,
    "labels": cells.labels,
    "either": cells.numbers_or_labels,
}


@dataclass(frozen=True)
class LogFormat:
    """All that is needed to read a log. `states` names the columns that describe a state.

    If the model `shrinks_levels`, a column in which nearly every level is rare does less harm.
    """

    episodes: EpisodeOptions
    states: Mapping[str, Kind]
    reading: ReadingOptions
    shrinks_levels: bool = False

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.episodes.role_columns, *self.states]))

    @property
    def state_roles(self) -> dict[str, str]:
        """Each state column's name in a typed table, where a user's own name could clash."""
        return {column: f"state {index}" for index, column in enumerate(self.states)}

    @property
    def group_roles(self) -> dict[str, str]:
        """Likewise, for the columns that put episodes into groups."""
        return {column: f"group {index}" for index, column in enumerate(self.episodes.by)}


@dataclass(frozen=True)
class TypedFile:
    """A file as it is written, and its typed table, row for row."""

    sheet: Sheet
    table: pl.DataFrame


def typed_file(name: str, source: Source, log_format: LogFormat) -> TypedFile:
    """Without a site column, all rows belong to the site called `name`."""
    options = log_format.episodes
    sheet = read_sheet(source, log_format.columns, log_format.reading)
    sheet.site = options.site
    may_hold_numbers = [options.reward, options.duration, options.order, *log_format.states]
    may_hold_numbers += [options.start, options.stop, options.rate_column]
    cells.settle_decimal_mark(sheet, filter(None, may_hold_numbers), log_format.reading.decimal)

    columns = {"row": sheet.rows, **_role_columns(sheet, options, log_format.reading.date_format)}
    readers = [
        (column, role, STATE_READERS[log_format.states[column]])
        for column, role in log_format.state_roles.items()
    ]
    readers += [(column, role, cells.labels) for column, role in log_format.group_roles.items()]
    for column, role, reader in readers:
        values = reader(sheet, column)
        if values.dtype == pl.String and options.missing == "impute":
            values = values.fill_null(MISSING_LEVEL)
        # A column without values has no kind, and takes that of the other files.
        columns[role] = values if values.count() else pl.Series([None] * len(values))
    table = pl.DataFrame(columns)
    return TypedFile(sheet, table if options.site else table.with_columns(site=pl.lit(name)))


def _role_columns(
    sheet: Sheet, options: EpisodeOptions, date_format: str | None
) -> dict[str, pl.Series]:
    readers: dict[str, Reader] = {
        "reward": cells.numbers,
        "site": cells.keys,
        "episode": cells.keys,
        "cluster": cells.keys,
        "order": lambda sheet, column: times.positions(sheet, column, date_format),
        "terminal": cells.flags,
        "truncated": cells.flags,
        "duration": cells.numbers,
        "start": cells.numbers,
        "stop": cells.numbers,
        "rate_column": cells.numbers,
    }
    columns = {}
    for role, reader in readers.items():
        if not (column := getattr(options, role)):
            continue
        columns[role] = reader(sheet, column)
        if role in NEVER_MISSING and columns[role].has_nulls():
            place = sheet.place(cells.first(columns[role].is_null()), column)
            raise InputError(f"{place}: the value is missing, and every row needs its {role}.")
    if options.holdout_rule:
        columns["held"] = _held_out(sheet, options.holdout_rule, date_format)
    return columns


def _held_out(sheet: Sheet, rule: HoldoutRule, date_format: str | None) -> pl.Series:
    if not rule.comparison:
        return cells.flags(sheet, rule.column)
    if rule.comparison not in COMPARISONS:
        listed = [part.strip() for part in rule.value.split(",")]
        among = cells.labels(sheet, rule.column).is_in(listed)
        return ~among if rule.comparison == "!=" else among
    if (bound := times.position_of(rule.value, date_format)) is None:
        raise InputError(
            f"In --holdout, '{rule.value}' is neither a number nor a date like 2024-03-31."
        )
    positions = times.positions(sheet, rule.column, date_format)
    held: pl.Series = COMPARISONS[rule.comparison](positions, bound)
    return held
