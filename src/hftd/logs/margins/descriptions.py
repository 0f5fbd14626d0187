"""Rows of descriptions or units under the header, as survey tools and data loggers write them."""

import polars as pl

from hftd.logs.margins.shapes import FIGURE, NOTHING, WORDS, is_text, shapes
from hftd.logs.sheets import Sheet

MOST_ROWS = 3
_SAMPLE = 200
# One word among numbers may be a slip in a row of data.
_SIGNS_NEEDED = 2
_UNIT_IN_BRACKETS = r"^\s*[(\[].*[)\]]\s*$"


def skip_descriptions(sheet: Sheet) -> None:
    """Skip the first rows if they have words above figures, and nothing that looks like data."""
    top = sheet.frame.head(_SAMPLE)
    count = 0
    while count < min(MOST_ROWS, top.height - 1) and _describes(top.slice(count)):
        count += 1
    if count:
        sheet.skip(pl.int_range(sheet.frame.height, eager=True) < count, "descriptions or units")


def _describes(rows: pl.DataFrame) -> bool:
    """Tell whether the first row describes the others."""
    columns = []
    for cells in rows:
        if shapes(cells.head(1))[0] == FIGURE:
            return False
        columns.append((cells, shapes(cells)))
    words_above_figures = []
    signs = 0
    for cells, shape in columns:
        below = shape[1:]
        if shape[0] == NOTHING:
            signs += not (below == NOTHING).any()
            continue
        # Rows of units may follow one of descriptions, and repeat it.
        if (cells.slice(MOST_ROWS) == cells[0]).any():
            return False
        if (below == FIGURE).any() and not (shape.slice(MOST_ROWS) == WORDS).any():
            words_above_figures.append(cells[0])
            signs += 1
        elif _is_like_the_ids_below(cells):
            return False
        else:
            signs += _stands_out(cells)
    if not words_above_figures:
        return _is_a_row_of_dashes(rows)
    in_brackets = pl.Series(words_above_figures).str.contains(_UNIT_IN_BRACKETS)
    return signs >= _SIGNS_NEEDED or in_brackets.all()


def _is_like_the_ids_below(cells: pl.Series) -> bool:
    """Tell whether the first cell differs from a later one in its digits alone."""
    patterns = cells.cast(pl.String).str.replace_all(r"\d+", "0")
    return patterns[0] in patterns.slice(MOST_ROWS)


def _stands_out(cells: pl.Series) -> bool:
    """Tell whether the other cells are levels that recur, or IDs with digits."""
    below = cells.slice(MOST_ROWS).drop_nulls().cast(pl.String)
    return len(below) > 0 and (below.is_duplicated().all() or below.str.contains(r"\d").all())


def _is_a_row_of_dashes(rows: pl.DataFrame) -> bool:
    """A dash is the unit of what has none, and dashes underline a header."""
    first = [str(cells[0] or "").strip() if is_text(cells) else "" for cells in rows]
    return rows.width > 1 and any(first) and not any(cell.strip("-") for cell in first)
