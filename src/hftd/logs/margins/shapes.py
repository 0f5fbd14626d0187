"""What cells look like, before any role says how to read them."""

import polars as pl

from hftd.logs.cells import marks, missing
from hftd.logs.sheets import empty_cells, is_text

NOTHING = "nothing"
FIGURE = "figure"
WORDS = "words"
_TIME = r"^\d{1,4}[-./]\d\d?[-./]\d|^\d+:\d\d|^\d\d?[ -]?[A-Za-z]{3,9}[ -]?\d\d|^[\d.]+ seconds$"
_PLACEHOLDERS = ["", *missing.MARKERS, *missing.BY_HAND, "N/A"]


def shapes(cells: pl.Series) -> pl.Series:
    """Return whether each cell has nothing, words, or a figure: a number, a date or a time."""
    if not is_text(cells):
        return empty_cells(cells).replace_strict(
            {True: NOTHING, False: FIGURE}, return_dtype=pl.String
        )
    text = cells.cast(pl.String).str.strip_chars().fill_null("")
    is_figure = marks.are_amounts(text) | text.str.contains(_TIME)
    filled = pl.when(is_figure).then(pl.lit(FIGURE)).otherwise(pl.lit(WORDS))
    shape = pl.when(text.is_in(_PLACEHOLDERS)).then(pl.lit(NOTHING)).otherwise(filled)
    return pl.select(shape).to_series()


def shapes_in_row(frame: pl.DataFrame, row: int) -> list[str]:
    """Return the shape of each cell of one row."""
    cells = (column.gather([row]) for column in frame)
    # Any typed value is a figure.
    text = [cell[0] if is_text(cell) else None if empty_cells(cell)[0] else "0" for cell in cells]
    return shapes(pl.Series(text, dtype=pl.String)).to_list()


def without_digits(cells: pl.Series) -> pl.Series:
    """Return the cells so that IDs like C7 and C12 are alike."""
    return cells.cast(pl.String).str.replace_all(r"\d+", "0")
