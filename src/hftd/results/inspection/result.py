"""`Inspection`: how files are read, and the fit that they suggest."""

from hftd.display.blocks import Block
from hftd.display.summary import Summarised
from hftd.logs.sheets import find_column
from hftd.results.inspection import tables
from hftd.results.inspection.rows import InspectedColumn, InspectedFile
from hftd.types import Json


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
            tables.file_table(self.files),
            tables.column_table(self.columns),
            tables.site_table(self.columns, self.options.get("site")),
            tables.suggested_fit(self.command, self.open_options),
        ]

    def column(self, name: str) -> InspectedColumn:
        """Return one of the columns.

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
