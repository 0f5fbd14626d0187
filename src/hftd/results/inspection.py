"""`Inspection`: how files are read, and the fit that they suggest."""

from hftd.display.blocks import Block, Points, Table
from hftd.display.summary import Summarised
from hftd.logs.sheets import find_column
from hftd.types import Json
from hftd.types.result import Result

MOST_FILES = 30
MOST_SITES = 20
MOST_LEVELS = 5
LONGEST_LEVEL = 24


class InspectedFile(Result):
    """One file, part of a folder, or data frame.

    Attributes:
        name: Its path.
        read_as: Its format, encoding, decimal mark and the like.
        rows: Those that hold data.
        skipped: The others that are not empty, such as totals, in words.
    """

    name: str
    read_as: str
    rows: int
    skipped: list[str]


class ColumnAtSite(Result):
    """What one site has in a column.

    Attributes:
        site: The site's name.
        rows: Its rows.
        missing: Those without a value.
        low: The least number, or the earliest time as it is written.
        high: The greatest, or the latest.
        distinct: How many different values there are.
        levels: If they are names or codes, the most common ones with their counts.
    """

    site: str
    rows: int
    missing: int
    low: float | str | None
    high: float | str | None
    distinct: int
    levels: dict[str, int]


class InspectedColumn(Result):
    """One column of all files.

    Attributes:
        name: Its name.
        read_as: What it holds: one entry, unless the files differ.
        missing: The cells without a value.
        missing_markers: The cells other than empty ones that count as missing.
        problem: Why a fit could not use it as it is.
        sites: What each site has in it.
    """

    name: str
    read_as: list[str]
    missing: int
    missing_markers: list[str]
    problem: str | None
    sites: list[ColumnAtSite]


class Inspection(Summarised):
    """What `inspect` returns.

    Attributes:
        files: How each was read.
        columns: How each was read, and what it holds at each site.
        options: Those of a fit that were given, or that the names and the cells suggest.
        open_options: Those that a fit needs, and that only the user can give.
        command: A fit with all these, and a word in capitals for each open one.
        warnings: What would stop a fit that uses these columns, or may make it mislead.

    Examples:
        >>> options = hftd.inspect(hftd.example() / "flights.csv.gz").options
        >>> options["site"], options["episode"], options["order"]
        ('site', 'episode', 'step')
    """

    files: list[InspectedFile]
    columns: list[InspectedColumn]
    options: Json
    open_options: list[str]
    command: str
    warnings: list[str]

    def __repr__(self) -> str:
        return str(self._summary())

    def _blocks(self) -> list[Block]:
        return [
            file_table(self.files),
            column_table(self.columns),
            site_table(self.columns, self.options.get("site")),
            suggested_fit(self.command, self.open_options),
        ]

    def column(self, name: str) -> InspectedColumn:
        """Return one of the columns.

        Args:
            name: Its name.

        Returns:
            How it was read, and what it holds at each site.
        """
        names = [column.name for column in self.columns]
        return self.columns[find_column("The data", names, name)]


def file_table(files: list[InspectedFile]) -> Table:
    rows = [
        (file.name, "; skipped ".join([file.read_as, *file.skipped]), file.rows)
        for file in files[:MOST_FILES]
    ]
    return Table("Files", ("file", "read as", "rows"), rows, _more(len(files), MOST_FILES), (0, 1))


def column_table(columns: list[InspectedColumn]) -> Table:
    rows = [
        (column.name, " / ".join(column.read_as), column.missing, " ".join(column.missing_markers))
        for column in columns
    ]
    return Table("Columns", ("column", "read as", "missing", "written as"), rows, prose=(0, 1, 3))


def site_table(columns: list[InspectedColumn], site_column: str | None) -> Table:
    rows = []
    most = 0
    for column in columns:
        if column.problem or column.name == site_column:
            continue
        most = max(most, len(column.sites))
        for index, site in enumerate(column.sites[:MOST_SITES]):
            name = "" if index else column.name
            values = _values(site, is_id=column.read_as == ["IDs"])
            rows.append((name, site.site, site.rows, site.missing, values))
    header = ("column", "site", "rows", "missing", "range or levels")
    return Table("By site", header, rows, _more(most, MOST_SITES), (0, 1, 4))


def _values(site: ColumnAtSite, is_id: bool) -> str:
    if levels := list(site.levels.items())[:MOST_LEVELS]:
        if is_id:
            return f"{site.distinct:,} different, such as {_short(levels[0][0])}"
        more = site.distinct - len(levels)
        counted = ", ".join(f"{_short(level)} ({rows:,})" for level, rows in levels)
        return f"{counted} and {more:,} more" if more else counted
    if site.low is None:
        return ""
    ends = (end if isinstance(end, str) else f"{end:.8g}" for end in (site.low, site.high))
    return " to ".join(dict.fromkeys(ends))


def _short(level: str) -> str:
    return level if len(level) <= LONGEST_LEVEL else f"{level[: LONGEST_LEVEL - 1]}…"


def _more(count: int, shown: int) -> str:
    return f"{count - shown:,} more are in --json." if count > shown else ""


def suggested_fit(command: str, open_options: list[str]) -> Points:
    advice = [
        "Roles are guessed from the columns' names. Check them, and fill in the words in capitals.",
        "Keep only the features that are known when a row begins.",
    ]
    if "ends" in open_options:
        advice.append(
            "ENDS is terminal if nothing follows an episode's last row, or else censored."
        )
    if "until" in open_options:
        advice[1] = "Rows are taken for events. --until is the last day that the file covers."
    return Points("Suggested fit", [command, *advice])
