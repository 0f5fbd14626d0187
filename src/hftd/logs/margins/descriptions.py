"""Rows of words around a table: descriptions or units under its header, and notes below it."""

import polars as pl

from hftd.logs.margins.shapes import FIGURE, NOTHING, WORDS, shapes, shapes_in_row, without_digits
from hftd.logs.sheets import Sheet, is_text

MOST_ROWS = 3
_MOST_NOTES = 10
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
    if FIGURE in shapes_in_row(rows, 0):
        return False
    words_above_figures = []
    signs = 0
    for cells in rows:
        shape = shapes(cells)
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
    patterns = without_digits(cells)
    return patterns[0] in patterns.slice(MOST_ROWS)


def _stands_out(cells: pl.Series) -> bool:
    """Tell whether the other cells are levels that recur, IDs with digits, or of fewer words."""
    below = cells.slice(MOST_ROWS).drop_nulls().cast(pl.String)
    are_shorter = (below.str.count_matches(" ") < cells[0].count(" ")).all()
    is_unlike = below.is_duplicated().all() or below.str.contains(r"\d").all() or are_shorter
    return len(below) > 0 and is_unlike


def _is_a_row_of_dashes(rows: pl.DataFrame) -> bool:
    """A dash is the unit of what has none, and dashes underline a header."""
    first = [str(cells[0] or "").strip() if is_text(cells) else "" for cells in rows]
    return rows.width > 1 and any(first) and not any(cell.strip("-") for cell in first)


def skip_notes(sheet: Sheet) -> None:
    """Skip last rows that have one cell of words each, and are set off by a row that is no data."""
    height = sheet.frame.height
    has_rows_left_out = height and sheet.rows[-1] - sheet.rows[0] >= height
    if sheet.frame.width == 1 or not has_rows_left_out:
        return
    for row in range(height - 1, max(0, height - 1 - _MOST_NOTES), -1):
        if [shape for shape in shapes_in_row(sheet.frame, row) if shape != NOTHING] != [WORDS]:
            return
        if sheet.rows[row] - sheet.rows[row - 1] > 1:
            sheet.skip(sheet.rows >= sheet.rows[row], "notes")
            return
