"""Rows with too few cells. A writer may drop the empty last ones, but a slip shifts the rest."""

import re

import polars as pl

from hftd.errors import InputError
from hftd.logs.margins.shapes import NOTHING, WORDS, shapes
from hftd.logs.sheets import Sheet, Wanted, find_column

_SAMPLE = 10_000
_FOR_NOTES = r"(?i)note|comment|remark"


def check_short_rows(sheet: Sheet, wanted: Wanted) -> None:
    """Refuse a short row, unless the file shows that its wanted cells are in their columns.

    A missing cell would have moved all later ones to the left. So it is enough that one of them,
    from the last wanted on, fits no column to its right.
    """
    if sheet.short_rows is None or sheet.short_rows.is_empty():
        return
    counts = sheet.rows.replace_strict(*sheet.short_rows, default=None, return_dtype=pl.Int64)
    if not counts.count():
        return
    if sheet.reading.short_rows is None:
        used = [find_column(sheet.name, sheet.header, name) for name in wanted.names]
        last_used = max(used, default=len(sheet.header))
        whole_rows = sheet.frame.filter(counts.is_null()).head(_SAMPLE)
        if whole_rows.is_empty() and re.search(_FOR_NOTES, sheet.header[-1]):
            # No row has a note, but its heading says that it would be words.
            whole_rows = sheet.frame.head(1).with_columns(pl.last().fill_null("a note"))
        for count in counts.drop_nulls().unique(maintain_order=True):
            is_short = (counts == count).fill_null(False)
            in_place = _in_place(sheet.frame.filter(is_short), count, last_used, whole_rows)
            if not in_place.all():
                raise InputError(
                    f"{sheet.name}, row {sheet.rows.filter(is_short).filter(~in_place)[0]} has "
                    f"{count} cell{'s' * (count > 1)}, but the header has {len(sheet.header)}, and "
                    "nothing tells which are missing. Correct the row. If it is the last ones that "
                    "such rows lack, give --short-rows pad."
                )
    sheet.account.style.append("rows without their last cells")


def _in_place(rows: pl.DataFrame, count: int, last_used: int, whole: pl.DataFrame) -> pl.Series:
    """Tell, for rows of `count` cells, whether no wanted one can have been shifted."""
    in_place = pl.repeat(False, rows.height, eager=True)
    if whole.is_empty():
        return in_place
    lacking = rows.width - count
    for position in range(min(last_used, count - 1), count):
        cells = rows.to_series(position)
        own = pl.concat([whole.to_series(position), cells])
        rivals = whole[:, position + 1 : position + 1 + lacking]
        in_place |= _fit_none(cells, own, pl.concat(rivals.iter_columns()))
    return in_place


def _fit_none(cells: pl.Series, own: pl.Series, rivals: pl.Series) -> pl.Series:
    """Tell which cells are unlike all `rivals`: of another shape, or a level of their `own`."""
    distinct = cells.drop_nulls().unique()
    shape = shapes(distinct)
    is_level = (shape == WORDS) & distinct.is_in(own.filter(own.is_duplicated()).implode())
    is_unlike = ~shape.is_in([NOTHING, *shapes(rivals.unique())])
    is_unlike |= is_level & ~distinct.is_in(rivals.implode())
    return cells.is_in(distinct.filter(is_unlike).implode()).fill_null(False)
