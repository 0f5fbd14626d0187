"""A column that describes a state, whose cells decide whether it holds numbers or levels."""

import polars as pl

from hftd.logs.cells import durations, missing
from hftd.logs.cells.labels import labels
from hftd.logs.cells.numbers import WORDS, lengths_of_time, not_a_number, parsed
from hftd.logs.cells.text import unstripped
from hftd.logs.sheets import Sheet

_WITH_UNIT = r"^[+-]?[$€£¥][+-]?[\d.,]+$|^[+-]?[\d.,]+[%$€£¥]$"


def numbers_or_labels(sheet: Sheet, name: str) -> pl.Series:
    """It is a category if it is declared one or is text, and never because of a few bad cells."""
    if sheet.declares_category(name):
        return labels(sheet, name)
    are_durations = durations.are_written_out(sheet.column(name), for_certain=True)
    if are_durations and sheet.reading.time_unit:
        return lengths_of_time(sheet, name)
    values, unreadable = parsed(sheet, name)
    if not unreadable.any():
        return missing.without_codes(sheet, name, values)
    count = values.count()
    words = unstripped(sheet, name).filter(unreadable).unique().str.strip_chars()
    if words.str.replace_all(r"\s", "").str.contains(_WITH_UNIT).all():
        remedy = "Remove the symbols, or list it in --categorical."
        raise not_a_number(sheet, name, unreadable, remedy)
    if count and (count >= unreadable.sum() or words.n_unique() < 2):
        remedy = "Correct it, or list the column in --categorical."
        raise not_a_number(sheet, name, unreadable, remedy)

    # What would be missing among numbers, such as "None", may be a level.
    sheet.account.missing_markers.pop(name, None)
    doubts = {
        "it mixes text and numbers": count > 0,
        "it holds durations, which a --time-unit would make numbers": are_durations,
        "it is mostly yes and no": words.str.to_lowercase().unique().is_in(list(WORDS)).sum() >= 2,
    }
    for doubt in (doubt for doubt, holds in doubts.items() if holds):
        sheet.account.doubt(
            name, f"it is read as a category, but {doubt}. If it is one, list it in --categorical."
        )
    return labels(sheet, name)
