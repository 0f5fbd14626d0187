"""The rows of the tables that `inspect` reports."""

from hftd.types.result import Result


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
