"""One file's cells as typed columns, each under the name of its role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import keys, labels, missing, numbers, times
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.text import first, stripped
from hftd.logs.certain_order import rival_role
from hftd.logs.columns import NO_CAUSE, Kind
from hftd.logs.decisions import typed_decisions
from hftd.logs.holdout_rule import held_out
from hftd.logs.options import EpisodeOptions
from hftd.logs.policies import ACTION, ALLOWED, PolicyFunction, PolicyOptions
from hftd.logs.policy_functions import as_frame, its_rows
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Sheet
from hftd.logs.sources import Source

KEYS = ("site", "episode", "cluster")
NEVER_MISSING = (*KEYS, "order")
TIMES = ("start", "stop", "time", "until_column")

Reader = Callable[[Sheet, str], pl.Series]
STATE_READERS: dict[Kind, Reader] = {
    "numbers": numbers.lengths_of_time,
    "labels": labels.labels,
    "either": labels.numbers_or_labels,
}
ROLE_READERS: dict[str, Reader] = {
    "reward": numbers.measurements,
    **dict.fromkeys(KEYS, keys.keys),
    "terminal": partial(numbers.flags, means_ended=True),
    "truncated": partial(numbers.flags, means_ended=False),
    "duration": numbers.lengths_of_time,
    **dict.fromkeys(TIMES, times.moments),
    "rate_column": numbers.measurements,
}
# These belong to one row. In a cell that spans several, they may be each row's or their sum.
OF_ONE_ROW = ("reward", "duration")
SHOWN_VALUES = 20


@dataclass(frozen=True)
class LogFormat:
    """All that is needed to read a log. `states` names the columns that describe a state.

    If the model `shrinks_levels`, a column in which nearly every level is rare does less harm.
    If a file is `one_site` for certain, as in a study, no other column is looked at for a site.
    An evaluation has `policies`, of which some may be `functions`. If nothing is `discounted`, the
    unit of a step's duration may not matter. `rules` says, by candidate, how a stored rule reads
    the same rows. A table that is read `for_predictions` keeps its keys as they are written too,
    and has the `earlier_marks` of its model's files.
    """

    episodes: EpisodeOptions
    states: Mapping[str, Kind]
    reading: ReadingOptions
    shrinks_levels: bool = False
    one_site: bool = False
    policies: PolicyOptions | None = None
    functions: Mapping[str, PolicyFunction] = field(default_factory=dict)
    discounted: bool = True
    for_predictions: bool = False
    earlier_marks: Sequence[str] = ()
    rules: Mapping[str, "LogFormat"] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        decisions = self.decision_columns.values()
        of_rules = (column for rule in self.rules.values() for column in rule.columns)
        roles = self.episodes.role_columns
        return list(dict.fromkeys([*roles, *self.states, *decisions, *of_rules]))

    def roles_for(self, rule: str) -> dict[str, str]:
        """Return the name in a typed table of each role that a stored rule reads by itself."""
        own = self.rules[rule]
        roles = [*own.state_roles.values(), *own.decision_columns.keys() & {ALLOWED}]
        return {role: f"{role} of {rule}" for role in roles}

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
    def label_roles(self) -> dict[str, str]:
        """The roles of the columns that may hold levels."""
        actions = {self.policies.action: ACTION} if self.policies else {}
        return self.state_roles | self.group_roles | actions

    @property
    def number_columns(self) -> list[str]:
        """The columns that may hold numbers, and so show a file's decimal mark."""
        options = self.episodes
        roles = [options.reward, options.duration, options.order]
        roles += [getattr(options, role) for role in TIMES]
        states = [column for column, kind in self.states.items() if kind != "labels"]
        probabilities = self.policies.probability_columns if self.policies else []
        of_rules = [column for rule in self.rules.values() for column in rule.number_columns]
        columns = (*roles, options.rate_column, *states, *probabilities, *of_rules)
        return list(dict.fromkeys(filter(None, columns)))


@dataclass(frozen=True)
class TypedFile:
    """A file as it is written, and its typed table, row for row. A file without rows has none.

    It may be only a piece of its file. `order` says how the order column was read.
    `likely_sites` has some episodes with their cell in a column that may name their site.
    """

    sheet: Sheet
    table: pl.DataFrame
    order: Positions | None = None
    likely_sites: pl.DataFrame | None = None


def typed_file(name: str, sheet: Sheet, log_format: LogFormat, frame: Source = None) -> TypedFile:
    """`name` is that of the site, unless a column names it. `frame` is the sheet's, if any."""
    options = log_format.episodes
    sheet.site = options.site
    sheet.episode = options.episode
    sheet.number_columns = log_format.number_columns
    sheet.earlier_marks = log_format.earlier_marks

    columns = {"row": sheet.rows}
    for role, reader in ROLE_READERS.items():
        if role == "terminal" and options.terminal and options.causes:
            columns["cause"] = _causes(sheet, options.terminal, options.causes)
            columns["terminal"] = columns["cause"] != NO_CAUSE
        elif column := getattr(options, role):
            columns[role] = reader(_for_role(sheet, role, log_format), column)
    if not options.names_reward and (options.time or options.causes):
        columns["reward"] = _counted(columns).cast(pl.Float64)
    order = times.order(sheet, options.order) if options.order else None
    if order:
        columns["order"] = order.values
        columns |= {rival_role(way): rival.values for way, rival in order.rivals.items()}
        sheet.account.order = order.description
    for role in NEVER_MISSING:
        if role in columns and columns[role].has_nulls():
            raise _missing_role(sheet, role, getattr(options, role), columns[role])
    if options.holdout_rule:
        columns["held"] = held_out(sheet, options.holdout_rule)
    if log_format.functions:
        frame = as_frame(sheet, log_format.columns) if frame is None else its_rows(frame, sheet)
    if log_format.policies:
        columns |= typed_decisions(sheet, log_format.policies, log_format.functions, frame)
    if log_format.for_predictions:
        written = {f"written {role}": getattr(options, role) for role in ("site", "episode")}
        columns |= {role: sheet.column(column) for role, column in written.items() if column}
        columns["episode name"] = labels.written(sheet, str(options.episode))
    for rule, own in log_format.rules.items():
        assert own.policies is not None
        typed = _states_and_groups(sheet, own) | typed_decisions(sheet, own.policies, {}, None)
        columns |= {name: typed[role] for role, name in log_format.roles_for(rule).items()}
    table = pl.DataFrame(columns | _states_and_groups(sheet, log_format))
    if options.missing == "drop-episodes":
        missing.require_certain_levels(sheet)
    return TypedFile(sheet, table if options.site else table.with_columns(site=pl.lit(name)), order)


def _causes(sheet: Sheet, name: str, causes: list[str]) -> pl.Series:
    """Return each row's place among the causes. A labelled variable may be named by its codes."""
    written = labels.labels(sheet, name, causes)
    written = labels.as_known(written, causes)
    label_of_code = sheet.labels_of(name)
    places = pl.repeat(NO_CAUSE, len(written), dtype=pl.Int64, eager=True)
    for place, cause in enumerate(causes):
        is_cause = labels.among(written, [cause, label_of_code.get(cause, cause)])
        places = places.set(is_cause.fill_null(False), place)
    others = written.filter(places == NO_CAUSE).drop_nulls().unique().sort()
    sheet.account.censoring_values = set(others.head(SHOWN_VALUES))
    return places


def _counted(columns: Mapping[str, pl.Series]) -> pl.Series:
    """Tell which rows count 1 where no reward is named: the first cause, or else the events."""
    if "cause" in columns:
        return columns["cause"] == 0
    is_event = columns["time"].is_not_null()
    return is_event & ~columns["terminal"].fill_null(False) if "terminal" in columns else is_event


def _for_role(sheet: Sheet, role: str, log_format: LogFormat) -> Sheet:
    """Return the sheet as a role is to be read from it."""
    options = log_format.episodes
    if role in OF_ONE_ROW and sheet.is_merged(column := getattr(options, role)):
        raise InputError(
            f"{sheet.name}, column '{column}' has cells that are merged over rows. Each may be the "
            f"{role} of every such row, or of all together. Give each row a cell of its own."
        )
    counts_time = log_format.discounted or options.horizon or options.rate is not None
    if role == "duration" and not (counts_time or sheet.reading.time_unit):
        return sheet.read_with(time_unit="seconds")
    return sheet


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
