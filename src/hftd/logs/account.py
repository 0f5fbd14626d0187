"""How files were read: each choice that was made on the way, and each warning."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from hftd.errors import listing
from hftd.logs.currencies import agreed_currencies

DECIMAL_MARKS = {".": "decimal points", ",": "decimal commas"}


class ReadingWarning(NamedTuple):
    """A warning about a column, or about a whole file. Its text may quote a cell."""

    text: str
    column: str | None = None


@dataclass
class FileAccount:
    """How one file was read. It is filled in on the way.

    Attributes:
        name: The file's name in messages.
        style: Its format, and what else had to be found out to split it into cells.
        rows: Those that are not empty.
        decimal_marks: Those that its numbers were read with.
        order: What its order column holds, in words.
        missing_markers: By column, the cells other than empty ones that were read as missing.
        doubtful_levels: By column, the levels that may have been meant as missing.
        currencies: By column, the currency that its amounts name.
        censoring_values: Some values of its column of causes that are none of those listed.
        skipped: The rows that are no data, in words.
        warnings: What the file cannot show to be right.
        hints: What the user may want to do otherwise, though no number is wrong for it.
    """

    name: str
    style: list[str]
    rows: int = 0
    decimal_marks: set[str] = field(default_factory=set)
    order: str | None = None
    missing_markers: dict[str, set[str]] = field(default_factory=dict)
    doubtful_levels: dict[str, set[str]] = field(default_factory=dict)
    currencies: dict[str, str] = field(default_factory=dict)
    censoring_values: set[str] = field(default_factory=set)
    skipped: list[str] = field(default_factory=list)
    warnings: list[ReadingWarning] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)

    def warn(self, column: str | None, text: str) -> None:
        """`text` follows the file's name and the column's."""
        where = f"{self.name}, column '{column}'" if column else self.name
        self.warnings.append(ReadingWarning(f"{where}: {text}", column))

    def include(self, later: "FileAccount") -> None:
        """Add the account of a later piece of the file. A column's first warnings stand for all."""
        self.style += [style for style in later.style if style not in self.style]
        self.rows += later.rows
        self.decimal_marks |= later.decimal_marks
        self.order = self.order or later.order
        self.missing_markers = _by_column([self.missing_markers, later.missing_markers])
        self.doubtful_levels = _by_column([self.doubtful_levels, later.doubtful_levels])
        places = {f"in {self.name}": self.currencies, "in later rows": later.currencies}
        self.currencies = agreed_currencies(places)
        self.censoring_values |= later.censoring_values
        self.skipped += later.skipped
        self.warnings += _of_other_columns(later.warnings, self.warnings)
        self.hints += [hint for hint in later.hints if hint not in self.hints]

    @property
    def description(self) -> str:
        marks = [DECIMAL_MARKS[mark] for mark in sorted(self.decimal_marks)]
        return ", ".join([*self.style, *marks]) if self.rows else "no rows"


@dataclass
class Account:
    """How all files were read. `warnings` and `remarks` are about the files taken together."""

    files: list[FileAccount] = field(default_factory=list)
    warnings: list[ReadingWarning] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def include(self, later: "Account") -> None:
        """Add what later rows of the same files show. A column's first warnings stand for all."""
        self.warnings += _of_other_columns(later.warnings, self.warnings)
        self.remarks = self.remarks or later.remarks

    @property
    def all_warnings(self) -> list[ReadingWarning]:
        of_files = [warning for file in self.files for warning in file.warnings]
        return list(dict.fromkeys([*of_files, *self.warnings]))

    @property
    def warning_texts(self) -> list[str]:
        return [warning.text for warning in self.all_warnings]

    @property
    def decimal_marks(self) -> frozenset[str]:
        return frozenset(mark for file in self.files for mark in file.decimal_marks)

    @property
    def missing_markers(self) -> dict[str, set[str]]:
        return _by_column(file.missing_markers for file in self.files)

    @property
    def censoring_values(self) -> list[str]:
        return sorted({value for file in self.files for value in file.censoring_values})

    @property
    def skipped(self) -> list[str]:
        """A sentence on the rows that are no data, if there are any."""
        files = [file for file in self.files if file.skipped]
        places = [f"{' and '.join(file.skipped)} of {PurePath(file.name).name}" for file in files]
        return [f"Skipped, since they are no data: {listing(places, 3)}."] if places else []

    def sentences(self, order: str | None) -> list[str]:
        """Return how the files were read, in sentences for a summary.

        `order` is the column that puts rows in order.
        """
        hints = dict.fromkeys(hint for file in self.files for hint in file.hints)
        about_cells = [self._about_order(order), *self._about_gaps()]
        if self.censoring_values:
            about_cells.append(f"Read as no cause of an end: {quoted(self.censoring_values)}.")
        return [*self._about_files(), *about_cells, *self.remarks, *hints]

    def _about_files(self) -> Iterator[str]:
        alike: dict[str, list[FileAccount]] = {}
        for file in self.files:
            alike.setdefault(file.description, []).append(file)
        for description, files in alike.items():
            # A report travels, and the files' folders are private.
            names = listing(dict.fromkeys(PurePath(file.name).name for file in files), 3)
            names += f" ({len(files):,} files)" * (len(files) > 1)
            rows = sum(file.rows for file in files)
            counted = f"; {rows:,} row{'s' * (rows != 1)}" if rows else ""
            yield f"{names}: {description}{counted}."

    def _about_order(self, order: str | None) -> str:
        kinds = sorted({file.order for file in self.files if file.order})
        read_as = f", as {' and as '.join(kinds)}" if kinds else ""
        return f"Order: by '{order}'{read_as}." if order else "Order: as in the files."

    def _about_gaps(self) -> Iterator[str]:
        levels = _by_column(file.doubtful_levels for file in self.files)
        for read_as, cells in {"missing": self.missing_markers, "a level": levels}.items():
            found = [
                f"{quoted(sorted(written))} in '{column}'" for column, written in cells.items()
            ]
            if found:
                yield f"Read as {read_as}: {listing(found)}."


def _of_other_columns(
    warnings: list[ReadingWarning], earlier: list[ReadingWarning]
) -> list[ReadingWarning]:
    columns = {warning.column for warning in earlier}
    return [warning for warning in warnings if warning.column not in columns]


def _by_column(of_files: Iterable[dict[str, set[str]]]) -> dict[str, set[str]]:
    cells: dict[str, set[str]] = {}
    for of_file in of_files:
        for column, written in of_file.items():
            cells.setdefault(column, set()).update(written)
    return cells


def quoted(cells: list[str], most: int = 4) -> str:
    """Some cells, for a message."""
    return listing((f"'{cell[:40]}'" for cell in cells), most)
