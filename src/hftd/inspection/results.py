"""What `inspect` reports."""

from hftd.logs.sheets import find_column
from hftd.reports import inspection_summary
from hftd.reports.summary import Summarised, Summary
from hftd.results import Result
from hftd.types import Json


class InspectedFile(Result):
    """One file, part of a folder, or data frame.

    Attributes:
        name: Its path.
        read_as: Its format, encoding, decimal mark and the like.
        rows: Those that are not empty.

    Examples:
        >>> hftd.inspect(hftd.example() / "trial.csv").files[0].rows
        2800
    """

    name: str
    read_as: str
    rows: int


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

    Examples:
        >>> hours = hftd.inspect(hftd.example() / "flights.csv.gz").column("hour")
        >>> hours.sites[0].site, hours.sites[0].missing
        ('9E', 0)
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

    Examples:
        >>> hftd.inspect(hftd.example() / "flights.csv.gz").column("airport").read_as
        ['category']
    """

    name: str
    read_as: list[str]
    missing: int
    missing_markers: list[str]
    problem: str | None
    sites: list[ColumnAtSite]


class Inspection(Summarised, Result):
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

    def _summary(self) -> Summary:
        return Summary.of(inspection_summary.inspection(self.to_dict()), self.warnings)

    def column(self, name: str) -> InspectedColumn:
        """One of the columns.

        Args:
            name: Its name.

        Returns:
            How it was read, and what it holds at each site.

        Examples:
            >>> hftd.inspect(hftd.example() / "flights.csv.gz").column("step").read_as
            ['whole numbers']
        """
        names = [column.name for column in self.columns]
        return self.columns[find_column("The data", names, name)]
