"""The tables that `inspect` prints."""

from hftd.display.blocks import Points, Table
from hftd.results.inspection.rows import ColumnAtSite, InspectedColumn, InspectedFile

MOST_FILES = 30
MOST_SITES = 20
MOST_LEVELS = 5
LONGEST_LEVEL = 24


def file_table(files: list[InspectedFile]) -> Table:
    rows = [(file.name, file.read_as, file.rows) for file in files[:MOST_FILES]]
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
    return Points("Suggested fit", [command, *advice])
