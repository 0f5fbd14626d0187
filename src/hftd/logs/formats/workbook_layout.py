"""What a workbook says of its sheets besides their cells: merged cells and rows of totals."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.sheets import HEADER_SEARCH_ROWS

TRIAL = Path(__file__).with_name("workbook_trial.py")


class Layout(NamedTuple):
    """One sheet. Rows count from 0, and columns from the first that has a cell.

    Attributes:
        first_row: The first that has a cell.
        top: From there on, the rows in which the header is sought.
        spans: The first row, the column and the last row of each cell that is merged over rows.
        totals: The rows that a table declares to be its totals.
    """

    first_row: int
    top: list[list[str]]
    spans: list[list[int]]
    totals: list[int]

    def possible_headers(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's number and names. A merged name stands in each of its rows."""
        spans = [span for span in self.spans if self.first_row <= span[0] < HEADER_SEARCH_ROWS]
        for row, cells in enumerate(self.top, self.first_row):
            names = list(cells)
            for first, column, last in spans:
                if first < row <= last and 0 <= column < len(names):
                    names[column] = self.top[first - self.first_row][column]
            yield row, names

    def unmerged(self, columns: dict[int, pl.Series], first_row: int) -> dict[int, pl.Series]:
        """Return the columns that have merged cells, with each in all of its rows.

        They begin at `first_row`.
        """
        spans = np.array(sorted(self.spans), int).reshape(-1, 3) - [first_row, 0, first_row]
        spans = spans[spans[:, 0] >= 0]
        filled = {}
        for position in columns.keys() & set(spans[:, 1].tolist()):
            cells = columns[position]
            first, _, last = spans[spans[:, 1] == position].T
            rows = np.arange(len(cells))
            span = np.searchsorted(first, rows, "right") - 1
            is_covered = (span >= 0) & (rows <= last[span])
            if not (whole := cells.gather(np.where(is_covered, first[span], rows))).equals(cells):
                filled[position] = whole
        return filled


def layouts(name: str, data: bytes, title: str | None) -> dict[str, Layout]:
    """Return that of each sheet, or of the one with this `title`, if their cells fit in memory."""
    allowed = limits.WORKBOOK_BYTES + limits.WORKBOOK_RATIO * len(data)
    arguments = [str(allowed), str(HEADER_SEARCH_ROWS), *filter(None, [title])]
    command = [sys.executable, "-P", str(TRIAL), *arguments]
    trial = subprocess.run(command, input=data, capture_output=True, check=False)
    lines = [json.loads(line) for line in trial.stdout.splitlines()]
    if trial.returncode:
        what = f"In {name}, the sheet '{lines[-1]}'" if len(lines) % 2 else name
        raise InputError(
            f"{what} is too large: its cells would take more than the limit of "
            f"{allowed // 10**6:,} MB. Is there a stray cell far from the table? Ctrl+End finds "
            "it. Delete it, choose another --sheet, or save the table as CSV."
        )
    if lines and "damage" in lines[-1]:
        raise InputError(f"{name} cannot be read as a spreadsheet: {lines[-1]['damage']}")
    described = zip(lines[::2], lines[1::2], strict=True)
    return {sheet: Layout(**layout) for sheet, layout in described}
