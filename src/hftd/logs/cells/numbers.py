"""Numbers and flags."""

from typing import NamedTuple

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import durations, marks, missing, money, value_labels
from hftd.logs.cells.text import faulty_cell, stripped, unstripped
from hftd.logs.currencies import one_currency
from hftd.logs.sheets import Sheet
from hftd.logs.single_precision import as_doubles
from hftd.logs.spellings import YES_AND_NO, by_value

WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Parsed(NamedTuple):
    """The numbers in a column, and which cells hold something else."""

    values: pl.Series
    unreadable: pl.Series


def numbers(sheet: Sheet, name: str) -> pl.Series:
    sheet = value_labels.for_numbers(sheet, name)
    values, unreadable = parsed(sheet, name)
    if unreadable.any():
        raise not_a_number(sheet, name, unreadable)
    return values


def measurements(sheet: Sheet, name: str) -> pl.Series:
    """Numbers, among which the user may have codes for "missing"."""
    return missing.without_codes(sheet, name, numbers(sheet, name))


def lengths_of_time(sheet: Sheet, name: str) -> pl.Series:
    """Numbers, or durations that are written like `2 days`."""
    sheet = value_labels.for_numbers(sheet, name)
    if not durations.are_written_out(sheet.column(name)):
        return measurements(sheet, name)
    return durations.in_unit(sheet, name, durations.from_text(sheet, name))


def parsed(sheet: Sheet, name: str) -> Parsed:
    column = sheet.column(name)
    if column.dtype == pl.Duration:
        values = durations.in_unit(sheet, name, column)
        unreadable = pl.repeat(False, len(values), eager=True)
    elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = as_doubles(column)
        unreadable = pl.repeat(False, len(values), eager=True)
    else:
        values, unreadable = _from_text(sheet, name)
        values = as_doubles(values)
    if not values.is_finite().all():
        unreadable |= values.is_infinite().fill_null(False)
        values = values.fill_nan(None)
    return Parsed(values, unreadable)


def _from_text(sheet: Sheet, name: str) -> Parsed:
    """Most cells are read in one cast. The others get a closer look."""
    text = unstripped(sheet, name)
    mark = marks.decimal_mark(sheet, name)
    if mark:
        sheet.account.decimal_marks.add(mark)
    values = _with_a_point(text, mark).cast(pl.Float64, strict=False)
    is_odd = values.is_null() & text.is_not_null()
    if not is_odd.any():
        return Parsed(values, is_odd)
    odd = text.filter(is_odd)
    distinct = odd.unique()
    cells = marks.tidied(missing.among_numbers(sheet, name, distinct.str.strip_chars()))
    are_words = cells.drop_nulls().is_in([*WORDS, "0", "1"]).all()
    if are_words and values.drop_nulls().is_in([0.0, 1.0]).all():
        cells = cells.replace(WORDS)
    read = marks.read_with(cells, mark or ".")
    _check_accounts(sheet, name, distinct)
    values = values.scatter(is_odd.arg_true(), odd.replace_strict(distinct, read))
    unreadable = distinct.filter(read.is_null() & cells.is_not_null())
    return Parsed(values, text.is_in(unreadable.implode()).fill_null(False))


def _check_accounts(sheet: Sheet, name: str, odd_cells: pl.Series) -> None:
    """Note the column's currency, of which there must be one at most."""
    cells = odd_cells.sort().str.strip_chars()
    lowered = cells.str.to_lowercase().str.replace("−", "-", literal=True)
    if not money.are_accounts(lowered).any():
        return
    if (cells == "-").any() and "-" not in missing.listed(sheet, numbers=False):
        raise faulty_cell(
            sheet,
            name,
            stripped(sheet, name) == "-",
            f"among amounts may be zero or missing. Give --recode '{name}=-:0', or "
            "--missing-values=-",
        )
    named = pl.DataFrame({"cell": cells, "currency": money.currencies(lowered)}).drop_nulls()
    examples = named.unique("currency", keep="first", maintain_order=True).iter_rows()
    if places := {f"in '{cell}' of {sheet.name}": currency for cell, currency in examples}:
        sheet.account.currencies[name] = one_currency(name, places)


def _with_a_point(text: pl.Series, mark: str | None) -> pl.Series:
    """Write decimals with a point.

    If the comma marks them, a cell with a point is left to later.
    """
    return text.str.replace_many([",", "."], [".", " "]) if mark == "," else text


def not_a_number(
    sheet: Sheet, name: str, unreadable: pl.Series, remedy: str = "Correct it."
) -> InputError:
    count = int(unreadable.sum())
    others = f" Nor are {count - 1:,} more cells." if count > 1 else ""
    return faulty_cell(sheet, name, unreadable, f"is not a finite number.{others} {remedy}")


def flags(sheet: Sheet, name: str, means_ended: bool | None = None) -> pl.Series:
    """`means_ended` says what the column flags, if it is about an episode's end."""
    sheet = value_labels.for_flags(sheet, name, means_ended)
    if sheet.column(name).dtype.is_numeric():
        values = measurements(sheet, name)
        unreadable = ~values.is_in([0.0, 1.0]).fill_null(True)
    else:
        text = stripped(sheet, name)
        distinct = text.drop_nulls().unique()
        cells = missing.among_numbers(sheet, name, distinct)
        read = pl.Series([_flag(sheet, cell) for cell in cells], dtype=pl.Float64)
        values = text.replace_strict(distinct, read, default=None, return_dtype=pl.Float64)
        unreadable = values.is_nan()
    if unreadable.any():
        fault = "is not a flag. Write true or false, yes or no, or 1 or 0, or give --recode."
        raise faulty_cell(sheet, name, unreadable, fault)
    return values == 1


def _flag(sheet: Sheet, cell: str | None) -> float | None:
    """NaN if it is none."""
    if cell is None or cell in missing.listed(sheet, numbers=True):
        return None
    # No flag is a thousand, so a comma marks decimals.
    return float(YES_AND_NO.get(by_value(cell.replace(",", ".")).lower(), "nan"))
