"""The names of levels, as they are written. `spellings` tells which of them mean the same."""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from hftd import limits
from hftd.logs import spellings
from hftd.logs.account import quoted
from hftd.logs.cells import durations, marks, missing
from hftd.logs.cells.numbers import WORDS, lengths_of_time, not_a_number, parsed
from hftd.logs.cells.text import faulty_cell, respelled, unstripped
from hftd.logs.columns import Labels
from hftd.logs.sheets import Sheet
from hftd.types import Floats

# Padding, spaces without width, and a terminal's colours.
_INVISIBLE = r"[\x00\u200b\ufeff]|\x1b\[[0-9;]*m"
# Western words have few accents in a row. Cyrillic, Greek and Chinese read as such have many,
# and UTF-8 read as such has pairs like Ã©.
_GARBLED = r"[^\x00-\x7f]{4}|Ã[^\x00-\x7f]|^[^\x00-\x7f]{2,}$"
_WITH_UNIT = r"^[+-]?[$€£¥][+-]?[\d.,]+$|^[+-]?[\d.,]+[%$€£¥]$"


def labels(sheet: Sheet, name: str, known: Collection[str] = ()) -> pl.Series:
    """`known` are a model's levels, if the rows are to be predicted."""
    text = written(sheet, name)
    distinct = text.drop_nulls().unique()
    levels = tidied(sheet, name, distinct)
    if known:
        levels = distinct.zip_with(distinct.is_in(list(known)), levels)
    levels = missing.among_levels(sheet, name, levels, known)
    return respelled(text, distinct, with_plain_booleans(levels))


def with_plain_booleans(levels: pl.Series) -> pl.Series:
    """Return the labels in lower case, if they are nothing but true and false."""
    lowered = levels.str.to_lowercase()
    return lowered if lowered.drop_nulls().is_in(["true", "false"]).all() else levels


def written(sheet: Sheet, name: str) -> pl.Series:
    """A code gets its label, if it has one. A float has no spelling, and gets its shortest."""
    column = sheet.column(name)
    if value_labels := sheet.value_labels(name):
        codes = pl.Series(list(value_labels), dtype=pl.Float64, strict=False)
        return column.cast(pl.Float64).replace_strict(codes, list(value_labels.values()))
    if not column.dtype.is_float():
        return unstripped(sheet, name)
    distinct = column.fill_nan(None).drop_nulls().unique()
    shortest = distinct.cast(pl.String).str.strip_suffix(".0")
    return column.replace_strict(distinct, shortest, default=None, return_dtype=pl.String)


def tidied(sheet: Sheet, name: str, distinct: pl.Series) -> pl.Series:
    """A column's distinct cells: stripped, with accents composed, and a point for decimals."""
    if (distinct.str.len_chars() > limits.LABEL_CHARACTERS).any():
        too_long = unstripped(sheet, name).str.len_chars() > limits.LABEL_CHARACTERS
        fault = f"is longer than the limit of {limits.LABEL_CHARACTERS:,} characters. Shorten it."
        raise faulty_cell(sheet, name, too_long, fault)
    tidy = distinct.str.replace_all(_INVISIBLE, "").str.strip_chars().str.normalize("NFC")
    if sheet.assumed_encoding and len(garbled := tidy.filter(tidy.str.contains(_GARBLED))):
        sheet.account.warn(
            name,
            f"text like {quoted([min(garbled)])} was read as Windows-1252, and looks garbled. "
            "Name the file's --encoding, such as cp1251.",
        )
    has_commas = tidy.str.contains(r"^-?\d+,\d+$").any()
    has_groups = tidy.str.contains(r"^[1-9]\d{0,2}(\.\d{3})+$").any()
    if sheet.column(name).dtype == pl.String and (has_commas or has_groups):
        return _with_points(tidy) if _has_decimal_commas(sheet) else tidy
    return tidy


def _has_decimal_commas(sheet: Sheet) -> bool:
    mark = sheet.reading.decimal or marks.mark_of_file(sheet)
    return mark == "," or (mark is None and list(sheet.earlier_marks) == [","])


def _with_points(levels: pl.Series) -> pl.Series:
    """Points mark thousands only if no code like 250.1 stands beside them."""
    has_point = levels.str.contains(r"\d\.\d")
    if levels.filter(has_point).str.contains(marks.WRITTEN_WITH[","]).all():
        levels = levels.str.replace_all(".", "", literal=True).zip_with(has_point, levels)
    return levels.str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}")


def as_known(sheet: Sheet, name: str, values: pl.Series, known: Collection[str]) -> pl.Series:
    """Spell each label as the known level that it means, if there is one."""
    found = spellings.known_spellings(values.drop_nulls().unique(), known)
    if uncertain := sorted(pair for pair in found.items() if spellings.differ_in_words(pair)):
        level, meant = uncertain[0]
        sheet.account.warn(
            name, f"'{level}' is taken to be '{meant}'. If they differ, give it another name."
        )
    return values.replace(found) if found else values


def among(values: pl.Series, listed: Iterable[str]) -> pl.Series:
    """Tell whether each label is one of those listed, as it is written or by its value."""
    wanted = {spellings.by_value(level) for level in listed}
    levels = values.drop_nulls().unique()
    return values.is_in([level for level in levels if spellings.by_value(level) in wanted])


def as_column(values: pl.Series) -> Floats | Labels:
    """Missing numbers become NaN."""
    return as_labels(values) if values.dtype == pl.String else values.cast(pl.Float64).to_numpy()


def as_labels(values: pl.Series) -> Labels:
    levels = values.unique().sort()
    if values.dtype == pl.String and not values.has_nulls():
        codes = values.cast(pl.Enum(levels)).to_physical()
    else:
        codes = levels.search_sorted(values)
    return Labels(codes.to_numpy().astype(np.int32), levels.cast(pl.String).to_list())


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
    signs = {
        "it mixes text and numbers": count > 0,
        "it holds durations, which a --time-unit would make numbers": are_durations,
        "it is mostly yes and no": words.str.to_lowercase().unique().is_in(list(WORDS)).sum() >= 2,
    }
    for sign in (sign for sign, holds in signs.items() if holds):
        sheet.account.warn(
            name, f"it is read as a category, but {sign}. If it is one, list it in --categorical."
        )
    return labels(sheet, name)
