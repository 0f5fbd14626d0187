"""One file's cells as typed columns, each under the name of its role."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from hftd.errors import InputError
from hftd.logs import forgotten_site
from hftd.logs.cells import keys, labels, numbers, times
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.text import first, stripped
from hftd.logs.columns import Kind
from hftd.logs.decisions import typed_decisions
from hftd.logs.options import EpisodeOptions, HoldoutRule, ReadingOptions
from hftd.logs.policies import PolicyFunction, PolicyOptions
from hftd.logs.policy_functions import as_frame
from hftd.logs.sheets import Sheet, Wanted
from hftd.logs.sources import Source, is_path, read_sheets

KEYS = ("site", "episode", "cluster")
NEVER_MISSING = (*KEYS, "order")

Reader = Callable[[Sheet, str], pl.Series]
STATE_READERS: dict[Kind, Reader] = {
    "numbers": numbers.lengths_of_time,
    "labels": labels.labels,
    "either": labels.numbers_or_labels,
}
ROLE_READERS: dict[str, Reader] = {
    "reward": numbers.measurements,
    **dict.fromkeys(KEYS, keys.keys),
    "terminal": numbers.flags,
    "truncated": numbers.flags,
    "duration": numbers.lengths_of_time,
    "start": numbers.lengths_of_time,
    "stop": numbers.lengths_of_time,
    "rate_column": numbers.measurements,
}
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class LogFormat:
    """All that is needed to read a log. `states` names the columns that describe a state.

    If the model `shrinks_levels`, a column in which nearly every level is rare does less harm.
    If a file is `one_site` for certain, as in a study, no other column is looked at for a site.
    An evaluation has `policies`, of which some may be `functions`.
    """

    episodes: EpisodeOptions
    states: Mapping[str, Kind]
    reading: ReadingOptions
    shrinks_levels: bool = False
    one_site: bool = False
    policies: PolicyOptions | None = None
    functions: Mapping[str, PolicyFunction] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        decisions = self.decision_columns.values()
        return list(dict.fromkeys([*self.episodes.role_columns, *self.states, *decisions]))

    @property
    def decision_columns(self) -> dict[str, str]:
        """The columns of decisions, by role."""
        return self.policies.decision_columns if self.policies else {}

    @property
    def state_roles(self) -> dict[str, str]:
        """Each state column's name in a typed table, where a user's own name could clash."""
        return {column: f"state {index}" for index, column in enumerate(self.states)}

    @property
    def group_roles(self) -> dict[str, str]:
        """The roles of the columns that put episodes into groups."""
        return {column: f"group {index}" for index, column in enumerate(self.episodes.by)}

    @property
    def number_columns(self) -> list[str]:
        """The columns that may hold numbers, and so show a file's decimal mark."""
        options = self.episodes
        roles = [options.reward, options.duration, options.order, options.start, options.stop]
        states = [column for column, kind in self.states.items() if kind != "labels"]
        probabilities = self.policies.probability_columns if self.policies else []
        columns = (*roles, options.rate_column, *states, *probabilities)
        return [column for column in columns if column]


@dataclass(frozen=True)
class TypedFile:
    """A file as it is written, and its typed table, row for row. A file without rows has none.

    `order` says how the order column was read.
    """

    sheet: Sheet
    table: pl.DataFrame
    order: Positions | None = None


def typed_files(sources: Mapping[str, Source], log_format: LogFormat) -> Iterator[TypedFile]:
    """Yield the typed files. Without a site column, a source's name is that of its site."""
    seeks_site = not (log_format.episodes.site or log_format.one_site)
    optional = forgotten_site.USUAL_NAMES if seeks_site else ()
    for name, source in sources.items():
        # A policy's function may use any column. It gets a data frame as the user gave it.
        frame = None if is_path(source) else source
        wanted = Wanted(log_format.columns, optional, bool(log_format.functions) and frame is None)
        for sheet in read_sheets(source, wanted, log_format.reading):
            if wanted.whole and sheet.frame.height:
                sheet.drop(sheet.frame.select(pl.all_horizontal(pl.all().is_null())).to_series())
            if len(sources) > 1 and not is_path(source):
                sheet.account.name = f"The data frame '{name}'"
            if not sheet.frame.height:
                yield TypedFile(sheet, pl.DataFrame())
                continue
            file = typed_file(name, sheet, log_format, frame)
            if seeks_site:
                forgotten_site.check(sheet, file.table, log_format.columns, len(sources) > 1)
            yield file
            del file, sheet  # Its cells need not stay in memory while the next is read.


def typed_file(name: str, sheet: Sheet, log_format: LogFormat, frame: Source = None) -> TypedFile:
    """`name` is that of the site, unless a column names it. `frame` is the sheet's, if any."""
    options = log_format.episodes
    sheet.site = options.site
    sheet.episode = options.episode
    sheet.number_columns = log_format.number_columns

    columns = {"row": sheet.rows}
    for role, reader in ROLE_READERS.items():
        if column := getattr(options, role):
            columns[role] = reader(sheet, column)
    order = times.positions(sheet, options.order) if options.order else None
    if order:
        columns["order"] = order.values
        sheet.account.order = order.description
    for role in NEVER_MISSING:
        if role in columns and columns[role].has_nulls():
            raise _missing_role(sheet, role, getattr(options, role), columns[role])
    if options.holdout_rule:
        columns["held"] = held_out(sheet, options.holdout_rule)
    if log_format.functions and frame is None:
        frame = as_frame(sheet, log_format.columns)
    if log_format.policies:
        columns |= typed_decisions(sheet, log_format.policies, log_format.functions, frame)
    table = pl.DataFrame(columns | _states_and_groups(sheet, log_format))
    return TypedFile(sheet, table if options.site else table.with_columns(site=pl.lit(name)), order)


def _states_and_groups(sheet: Sheet, log_format: LogFormat) -> dict[str, pl.Series]:
    readers = [
        (column, role, STATE_READERS[log_format.states[column]])
        for column, role in log_format.state_roles.items()
    ]
    readers += [(column, role, labels.labels) for column, role in log_format.group_roles.items()]
    columns = {}
    for column, role, reader in readers:
        values = reader(sheet, column)
        # Unless it was to be levels, a column without values takes the kind of the other files.
        has_kind = values.count() or reader is labels.labels
        columns[role] = values if has_kind else pl.Series(dtype=pl.Null).clear(len(values))
    return columns


def _missing_role(sheet: Sheet, role: str, column: str, values: pl.Series) -> InputError:
    at = first(values.is_null())
    cell = stripped(sheet, column)[at]
    is_name = cell and role in KEYS
    return InputError(
        f"{sheet.place(at, column)}: the value is missing, and every row needs its {role}."
        + (f" If '{cell}' is a name, give --missing-values ''." if is_name else "")
    )


def held_out(sheet: Sheet, rule: HoldoutRule) -> pl.Series:
    if not rule.comparison:
        return numbers.flags(sheet, rule.column)
    if rule.comparison not in COMPARISONS:
        listed = [part.strip() for part in rule.value.split(",")]
        among = labels.among(labels.labels(sheet, rule.column), listed)
        return ~among if rule.comparison == "!=" else among
    values, bound = _values_and_bound(sheet, rule)
    held: pl.Series = COMPARISONS[rule.comparison](values, bound)
    return held


def _values_and_bound(sheet: Sheet, rule: HoldoutRule) -> tuple[pl.Series, float]:
    """Return the values and the rule's bound on one scale."""
    bounds = times.possible_positions(rule.value, sheet.reading.date_format)
    if not bounds:
        raise InputError(
            f"In --holdout, '{rule.value}' is neither a number nor a date like 2024-03-31."
        )
    positions = times.positions(sheet, rule.column)
    if positions.scale == "durations" and "numbers" in bounds:
        return numbers.lengths_of_time(sheet, rule.column), bounds["numbers"]
    if positions.scale not in bounds:
        raise InputError(
            f"In --holdout, '{rule.value}' cannot be compared with '{rule.column}', which holds "
            f"{positions.scale} in {sheet.name}. Write it like them, or give --date-format."
        )
    if not positions.certain:
        sheet.account.warn(
            rule.column,
            f"for --holdout it is read as {positions.description}, but another reading fits too. "
            "Give --date-format, to be sure.",
        )
    return positions.values, bounds[positions.scale]
