"""A table of states to predict for: rows without episodes, in columns of known kinds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from hftd.errors import InputError, suggestion
from hftd.logs.account import quoted
from hftd.logs.cells import labels, missing, numbers
from hftd.logs.cells.text import first
from hftd.logs.columns import MISSING_LEVEL, RARE_LEVEL, UNSEEN_LEVEL, Columns, Labels
from hftd.logs.currencies import agreed_currencies
from hftd.logs.decisions import action_lists
from hftd.logs.large_files import large_file
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Sheet, Wanted
from hftd.logs.sources import TableFile, no_rows, read_whole
from hftd.logs.vocabularies import are_codes_and_labels
from hftd.logs.witnesses import AlikeReading, Deciding, Share
from hftd.runtime.spill import Spill
from hftd.types import Floats


@dataclass(frozen=True)
class StateFormat:
    """What to read.

    Attributes:
        numbers: The numeric columns.
        levels: What each of the other columns may hold.
        gaps_allowed: Whether values may be missing.
        unseen_allowed: Whether other levels are read, as `UNSEEN_LEVEL`, or refused.
        site: The column with each row's site, if that is wanted.
        time: The column with each row's time, if that is wanted.
        time_required: Whether the table must have that column.
        site_names: The sites that the model knows.
        decimal_marks: Those of the files that it was fitted on.
        currencies: Likewise, by column.
        allowed: The column that lists the actions which a rule may pick, if that is wanted.
    """

    numbers: Sequence[str]
    levels: Mapping[str, list[str]]
    gaps_allowed: bool
    unseen_allowed: bool
    site: str | None
    time: str | None
    time_required: bool
    site_names: Collection[str] = ()
    decimal_marks: Sequence[str] = ()
    currencies: Mapping[str, str] = field(default_factory=dict)
    allowed: str | None = None

    @property
    def columns(self) -> Wanted:
        others = [self.site, self.allowed, self.time if self.time_required else None]
        names = [*self.numbers, *self.levels, *filter(None, others)]
        return Wanted(names, list(filter(None, [self.time])), whole=True, lines_up=True)


@dataclass(frozen=True)
class States:
    """The table as it is written, and its typed columns. `unseen` has the new levels by column."""

    sheet: Sheet
    columns: Columns
    sites: Labels | None
    time: Floats | None
    unseen: dict[str, list[str]]
    allowed: Labels | None = None

    @property
    def rows(self) -> int:
        return self.sheet.frame.height

    def first_rows(self, rows: int) -> pl.DataFrame:
        """Return what so many rows were read as."""
        every = (*self.columns.values(), self.sites, self.time, self.allowed)
        columns = [
            pl.Series(each.levels)[each.codes[:rows]] if isinstance(each, Labels) else each[:rows]
            for each in every
            if each is not None
        ]
        return pl.DataFrame({str(place): column for place, column in enumerate(columns)})

    def after(self, rows: int) -> "States":
        """Return them without so many first rows."""

        def later(values: Any) -> Any:
            if isinstance(values, Labels):
                return replace(values, codes=values.codes[rows:])
            return None if values is None else values[rows:]

        sheet = self.sheet
        return States(
            sheet=replace(sheet, frame=sheet.frame[rows:], rows=sheet.rows[rows:]),
            columns={name: later(values) for name, values in self.columns.items()},
            sites=later(self.sites),
            time=later(self.time),
            unseen=self.unseen,
            allowed=later(self.allowed),
        )


def missing_markers(numeric: bool) -> list[str]:
    """Return the cells that mean "missing" by default. Among numbers, they are in lower case."""
    return ["", *dict.fromkeys(missing.AMONG_NUMBERS if numeric else missing.MARKERS)]


def states_of_file(
    wanted: StateFormat,
    reading: ReadingOptions,
    file: TableFile,
    spill: Spill,
    deciding: Deciding,
    share: Share,
) -> Iterator[States]:
    """Yield this share of a file's pieces. Raises `Unsettled`. A small file is one piece."""
    if large := large_file(file, wanted.columns, reading, spill):
        alike = AlikeReading(partial(states_in, wanted=wanted), States.first_rows)
        for states, witnesses in alike.pieces(large, deciding, share):
            yield states.after(witnesses)
    elif share.reader == 0:
        sheet = read_whole(file, wanted.columns, reading)
        if not (sheet.frame.height or file.is_part):
            raise no_rows(sheet)
        yield from [states_in(sheet, wanted)] if sheet.frame.height else []


def states_in(sheet: Sheet, wanted: StateFormat) -> States:
    time = wanted.time if wanted.time and sheet.has_column(wanted.time) else None
    sheet.number_columns = [*wanted.numbers, *filter(None, [time])]
    sheet.earlier_marks = wanted.decimal_marks
    columns: Columns = {}
    for name in wanted.numbers:
        values = numbers.lengths_of_time(sheet, name)
        if not wanted.gaps_allowed:
            _require_values(sheet, name, values)
        columns[name] = labels.as_column(values)
    agreed_currencies(
        {"in the fit": wanted.currencies, f"in {sheet.name}": sheet.account.currencies}
    )
    unseen: dict[str, list[str]] = {}
    for name in wanted.levels:
        columns[name], new_levels = _known_labels(sheet, name, wanted)
        unseen |= {name: new_levels} if new_levels else {}
    return States(
        sheet=sheet,
        columns=columns,
        sites=_sites(sheet, wanted.site, wanted.site_names) if wanted.site else None,
        time=numbers.lengths_of_time(sheet, time).to_numpy() if time else None,
        unseen=unseen,
        allowed=_action_lists(sheet, wanted.allowed) if wanted.allowed else None,
    )


def _action_lists(sheet: Sheet, name: str) -> Labels:
    lists = action_lists(sheet, name)
    _require_values(sheet, name, lists)
    return labels.as_labels(lists)


def _known_labels(sheet: Sheet, name: str, wanted: StateFormat) -> tuple[Labels, list[str]]:
    """Return the labels as the model knows them, and the levels that it does not know."""
    known = wanted.levels[name]
    values = labels.as_known(labels.labels(sheet, name, known), known)
    if wanted.gaps_allowed:
        values = values.fill_null(MISSING_LEVEL)
    _require_values(sheet, name, values)
    unknown = ~values.is_in(known)
    if unknown.any():
        _require_one_coding(sheet, name, values, known)
    if unknown.any() and not wanted.unseen_allowed:
        at = first(unknown)
        raise InputError(
            f"{sheet.place(at, name)}: the level '{values[at]}' was not seen in training. "
            f"{suggestion(values[at], known)} To go on, give --unseen empty or --unseen average."
        )
    new_levels = values.filter(unknown).unique().sort().to_list()
    return labels.as_labels(values.set(unknown, UNSEEN_LEVEL)), new_levels


def _require_one_coding(sheet: Sheet, name: str, values: pl.Series, known: list[str]) -> None:
    """Refuse codes for a model of labels, or the reverse, which would all pass as new levels."""
    written, fitted = (
        sorted({*levels} - {MISSING_LEVEL, RARE_LEVEL}) for levels in (values.unique(), known)
    )
    if len(written) > 1 and fitted and are_codes_and_labels(written, fitted):
        raise InputError(
            f"{sheet.name}, column '{name}' has {quoted(written)}, but the fit had "
            f"{quoted(fitted)}. Say which is which, with --recode {name}=OLD:NEW,OLD:NEW."
        )


def _sites(sheet: Sheet, name: str, known: Collection[str]) -> Labels:
    sites = labels.as_known(labels.labels(sheet, name, known), known)
    _require_values(sheet, name, sites)
    return labels.as_labels(sites)


def _require_values(sheet: Sheet, name: str, values: pl.Series) -> None:
    if values.has_nulls():
        place = sheet.place(first(values.is_null()), name)
        raise InputError(f"{place}: the value is missing.")
