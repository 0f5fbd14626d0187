"""What cells look like, before any role says how to read them."""

import polars as pl

from hftd.logs.cells import marks, missing

NOTHING = "nothing"
FIGURE = "figure"
WORDS = "words"
_TIME = r"^\d{1,4}[-./]\d\d?[-./]\d|^\d+:\d\d|^\d\d?[ -]?[A-Za-z]{3,9}[ -]?\d\d|^[\d.]+ seconds$"
_PLACEHOLDERS = ["", *missing.MARKERS, *missing.BY_HAND, "N/A"]


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def shapes(cells: pl.Series) -> pl.Series:
    """Return whether each cell has nothing, words, or a figure: a number, a date or a time."""
    if not is_text(cells):
        is_empty = cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()
        return is_empty.replace_strict({True: NOTHING, False: FIGURE}, return_dtype=pl.String)
    text = cells.cast(pl.String).str.strip_chars().fill_null("")
    is_figure = marks.are_amounts(text) | text.str.contains(_TIME)
    filled = pl.when(is_figure).then(pl.lit(FIGURE)).otherwise(pl.lit(WORDS))
    shape = pl.when(text.is_in(_PLACEHOLDERS)).then(pl.lit(NOTHING)).otherwise(filled)
    return pl.select(shape).to_series()
