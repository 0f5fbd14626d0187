"""The names of levels, as they are written. `spellings` tells which of them mean the same."""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs import recoding, spellings
from hftd.logs.account import quoted
from hftd.logs.cells import durations, marks, missing
from hftd.logs.cells.numbers import lengths_of_time, not_a_number, parsed
from hftd.logs.cells.text import faulty_cell, respelled, unstripped
from hftd.logs.cells.value_labels import Variable
from hftd.logs.columns import Labels
from hftd.logs.sheets import Sheet
from hftd.types import Floats

# Padding, spaces without width, and a terminal's colours.
_INVISIBLE = r"[\x00\u200b\ufeff]|\x1b\[[0-9;]*m"
# Western words have few accents in a row. Cyrillic, Greek and Chinese read as such have many,
# and UTF-8 read as such has pairs like Ã©.
_GARBLED = r"[^\x00-\x7f\p{Sc}]{4}|Ã[^\x00-\x7f]|^[^\x00-\x7f\p{Sc}]{2,}$"
_PERCENTAGE = r"^[+-]?[\d.,]+%$"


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
    """Return the cells as text. A code gets its label, if it has one."""
    if variable := Variable.of(sheet, name):
        return _with_listed_codes_missing(sheet, name, variable.as_names())
    column = sheet.column(name)
    return recoding.spelled(column) if column.dtype.is_float() else unstripped(sheet, name)


def _with_listed_codes_missing(sheet: Sheet, name: str, names: pl.Series) -> pl.Series:
    if not (listed := missing.listed(sheet, numbers=True)):
        return names
    codes = recoding.spelled(sheet.column(name))
    return names.set(codes.is_in(listed).fill_null(False), None)


def tidied(sheet: Sheet, name: str, distinct: pl.Series) -> pl.Series:
    """A column's distinct cells: stripped, with accents composed, and a point for decimals."""
    if (distinct.str.len_chars() > limits.LABEL_CHARACTERS).any():
        too_long = unstripped(sheet, name).str.len_chars() > limits.LABEL_CHARACTERS
        fault = f"is longer than the limit of {limits.LABEL_CHARACTERS:,} characters. Shorten it."
        raise faulty_cell(sheet, name, too_long, fault)
    tidy = distinct.str.replace_all(_INVISIBLE, "").str.strip_chars().str.normalize("NFC")
    if sheet.assumed_encoding and len(garbled := tidy.filter(tidy.str.contains(_GARBLED))):
        raise InputError(
            f"{sheet.name}, column '{name}': as Windows-1252, text like {quoted([min(garbled)])} "
            "looks garbled. Name the file's --encoding, such as cp1251, or cp1252 if it is right."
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


def as_known(values: pl.Series, known: Collection[str]) -> pl.Series:
    """Spell each label as the known level that it means, if there is one."""
    found = spellings.known_spellings(values.drop_nulls().unique(), known)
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
    if variable := Variable.of(sheet, name):
        return labels(sheet, name) if variable.is_category() else lengths_of_time(sheet, name)
    if sheet.declares_category(name):
        return labels(sheet, name)
    if durations.are_written_out(sheet.column(name), for_certain=True):
        if sheet.reading.time_unit is None:
            raise InputError(
                f"{sheet.name}, column '{name}' holds durations. Say in which unit to count them, "
                "as with --time-unit days, or list it in --categorical."
            )
        return lengths_of_time(sheet, name)
    values, unreadable = parsed(sheet, name)
    if not unreadable.any():
        return missing.without_codes(sheet, name, values)
    words = unstripped(sheet, name).filter(unreadable).unique().str.strip_chars()
    if words.str.replace_all(r"\s", "").str.contains(_PERCENTAGE).all():
        remedy = "Remove the symbols, or list it in --categorical."
        raise not_a_number(sheet, name, unreadable, remedy)
    if _may_be_numbers(values.drop_nulls(), int(unreadable.sum()), words.n_unique()):
        remedy = "Correct it, or list the column in --categorical."
        raise not_a_number(sheet, name, unreadable, remedy)

    # What would be missing among numbers, such as "None", may be a level.
    sheet.account.missing_markers.pop(name, None)
    sheet.account.currencies.pop(name, None)
    return labels(sheet, name)


def _may_be_numbers(values: pl.Series, other_cells: int, words: int) -> bool:
    """Tell whether numbers fill half of a column's cells, or are a third of its distinct ones."""
    return len(values) >= other_cells or 2 * values.n_unique() >= words
