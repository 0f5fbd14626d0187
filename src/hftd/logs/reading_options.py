"""The options that say how a file was written."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hftd.errors import InputError
from hftd.settings.flag_text import assignments, comma_separated, separated, unquoted
from hftd.settings.table import Option, Settings

# Of the time between dates.
DEFAULT_TIME_UNIT = "days"


def as_cells(given: object) -> object:
    """Return a list of cells, which may have been given as numbers or as one text."""
    if isinstance(given, list):
        return [str(cell) if type(cell) in (int, float) else cell for cell in given]
    return comma_separated(given) if isinstance(given, str) else given


def _as_recodings(given: object) -> object:
    """Codes may be given as numbers."""
    if not (isinstance(given, dict) and all(isinstance(pairs, dict) for pairs in given.values())):
        return given
    return {
        column: {str(old): str(new) for old, new in pairs.items()}
        for column, pairs in given.items()
    }


def _recodings(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    recodings: dict[str, dict[str, str]] = {}
    for text in texts:
        ((column, written),) = assignments("--recode", [text]).items()
        pairs = [list(map(unquoted, separated(pair, ":"))) for pair in separated(written, ",")]
        if not pairs or any(len(pair) != 2 for pair in pairs):
            raise InputError(f"--recode takes COL=OLD:NEW,OLD:NEW, but got '{text}'.")
        recodings.setdefault(column, {}).update(dict(pairs))
    return recodings


def _columns(purpose: str) -> Option:
    return Option(purpose, "a list of column names", "A,B", comma_separated)


class ReadingOptions(Settings):
    """How a file was written, for the cases in which the file itself cannot tell."""

    decimal: Annotated[
        Literal[".", ","] | None,
        Option("The decimal mark, '.' or ',', if the file cannot tell.", metavar="MARK"),
    ] = None
    date_format: Annotated[
        str | None,
        Option(
            "How dates are written, like %d/%m/%Y, if the file cannot tell. With '', numbers are "
            "never dates.",
            "a pattern such as '%d/%m/%Y'",
            "PATTERN",
        ),
    ] = None
    time_zone: Annotated[
        str | None,
        Field(pattern=r"^(UTC|\w+(/[\w+-]+)+)$"),
        Option(
            "The zone of the times that name none. UTC says that the clocks never changed.",
            "UTC, or a name such as 'Europe/Berlin'",
            "ZONE",
        ),
    ] = None
    day_starts: Annotated[
        str | None,
        Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$"),
        Option(
            "Where times of day begin in the order: 00:00, or 12:00 for nights.",
            "a time such as '12:00'",
            "HH:MM",
        ),
    ] = None
    sheet: Annotated[
        str | None, Option("The Excel sheet, if several fit.", "the name of an Excel sheet", "NAME")
    ] = None
    encoding: Annotated[
        str | None,
        Option(
            "The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.",
            "a name such as 'cp1251'",
            "NAME",
        ),
    ] = None
    missing_values: Annotated[
        list[str] | None,
        BeforeValidator(as_cells),
        Option(
            "The cells that mean 'missing', like NA,-99. Among levels, no others then do.",
            "a list of cells",
            "A,B",
            comma_separated,
        ),
    ] = None
    time_unit: Annotated[
        Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] | None,
        Option(
            "What durations, and the time between dates, are counted in: seconds, minutes, hours, "
            "days, weeks, months or years. For dates it is days by default.",
            metavar="UNIT",
        ),
    ] = None
    codes: Annotated[
        list[str] | None,
        BeforeValidator(as_cells),
        _columns("Labelled variables of Stata, SPSS or SAS whose codes are meant."),
    ] = None
    recode: Annotated[
        dict[str, dict[str, str]] | None,
        BeforeValidator(_as_recodings),
        Option(
            "Read some of a column's cells as others, like sex=1:male,2:female.",
            "a table from columns to tables from old cells to new ones",
            "COL=OLD:NEW,OLD:NEW",
            _recodings,
            repeated=True,
        ),
    ] = None
    as_written: Annotated[
        list[str] | None,
        BeforeValidator(as_cells),
        _columns("Columns whose levels or IDs differ wherever they are spelled differently."),
    ] = None
    short_rows: Annotated[
        Literal["pad"] | None,
        Option("With pad, a row that has too few cells lacks its last ones.", metavar="pad"),
    ] = None
    totals: Annotated[
        Literal["skip", "keep"] | None,
        Option("Whether to skip or keep rows that may be totals.", metavar="skip|keep"),
    ] = None

    @property
    def settled_columns(self) -> list[str]:
        """The columns that these options say how to read."""
        return [*(self.codes or ()), *(self.recode or ()), *(self.as_written or ())]
