"""Rows of totals. They are told by their label and their gaps, and by adding up the other rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import marks
from hftd.logs.margins.shapes import FIGURE, NOTHING, WORDS, shapes, shapes_in_row, without_digits
from hftd.logs.sheets import Sheet, empty_cells, is_text
from hftd.types import Bools, Floats, Ints

_TOTAL = (
    "(grand |sub-?|overall )?totals?|sum|(gesamt|zwischen)?summe|(ins)?gesamt|gesamtergebnis|"
    "totaal|totale|total g[eé]n[eé]ral|somme|suma|итого|всего|合计|总计|合計"
)
_STATISTIC = "all|overall|average|avg|mean|median|count|min|max|mittelwert|ergebnis"
_PLAIN_LABEL = rf"(?i)^\s*({_TOTAL})\s*:?\s*$"
# Such as `Total sales`, or `North Total` as Excel's subtotals have it.
_LABEL = rf"(?i)^\s*({_TOTAL})\b|\b({_TOTAL})\s*:?\s*$"
_LABEL_AT_THE_END = rf"{_LABEL}|^\s*({_STATISTIC})\s*:?\s*$"
# Totals stand first, or among so many last rows, with averages and notes.
_LAST_ROWS = 5
_SAMPLE = 200
# A file has its figures as they were shown, so they add up only to within these shares.
_SUM_TOLERANCE = 1e-4
_MEAN_TOLERANCE = 5e-3
# Fewer numbers give the next as their sum by chance, as 1, 2 and 3 do.
_FEWEST_TERMS = 2
_FEWEST_TERMS_WITHOUT_A_LABEL = 4


def skip_totals(sheet: Sheet) -> None:
    """Skip the rows that are totals, and refuse those that may be."""
    if sheet.reading.totals == "keep":
        return
    if sheet.declared_totals:
        sheet.skip(sheet.rows.is_in(sheet.declared_totals), "totals")
    if sheet.frame.height <= _FEWEST_TERMS:
        return
    rows, are_certain = _labelled_totals(sheet.frame) or _bare_totals(sheet.frame) or ([], [])
    if not (all(are_certain) or sheet.reading.totals):
        doubtful = rows[are_certain.index(False)]
        raise InputError(
            f"{sheet.name}, row {sheet.rows[doubtful]} may be a row of totals, or of data. Give "
            "--totals skip or --totals keep."
        )
    if rows:
        sheet.skip(pl.int_range(sheet.frame.height, eager=True).is_in(rows), "totals")


Found = tuple[list[int], list[bool]]


def _labelled_totals(frame: pl.DataFrame) -> Found | None:
    """Return the rows that are named like totals, and whether the file bears each one out."""
    at_the_ends = sorted({0, *range(max(0, frame.height - _LAST_ROWS), frame.height)})
    labels = None
    for cells in filter(is_text, frame):
        ends = cells.gather(at_the_ends).cast(pl.String)
        if (is_named := ends.str.contains(_LABEL_AT_THE_END).fill_null(False)).any():
            text = cells.cast(pl.String)
            is_label = text.str.contains(_LABEL) | text.is_in(ends.filter(is_named).implode())
            named = text.set(~is_label.fill_null(False), None)
            labels = named if labels is None else labels.fill_null(named)
    return None if labels is None else _judged(frame, labels)


def _judged(frame: pl.DataFrame, labels: pl.Series) -> Found | None:
    """`labels` are null in the rows that are data for certain."""
    is_data = labels.is_null()
    rows = (~is_data).arg_true().to_numpy().astype(np.int64)
    if not (len(rows) and is_data.any()):
        return None
    named = labels.drop_nulls()
    is_plain = named.str.contains(_PLAIN_LABEL).to_numpy()
    some_add_up, all_fit = _adding_up(frame, rows, _FEWEST_TERMS)
    has_gaps = _has_gaps(frame, rows)
    is_total = np.where(is_plain, some_add_up > 0, all_fit) | (is_plain & has_gaps)

    # A label that recurs in rows of data is a level, as "total" is among operations.
    share = pl.col("is_total").mean().over("label")
    recurs = named.is_duplicated().to_numpy()
    table = pl.DataFrame({"label": named, "is_total": is_total})
    is_level = recurs & table.select(share <= 0.5).to_series().to_numpy()
    is_level |= ~(is_total | is_plain | has_gaps)
    if is_level.any():
        return _judged(frame, labels.clone().scatter(rows[is_level], None))
    return (rows.tolist(), is_total.tolist()) if (is_total | is_plain).any() else None


def _bare_totals(frame: pl.DataFrame) -> Found | None:
    """Return the last row, if all its figures are the sums of the others, whatever its label."""
    last = shapes_in_row(frame, frame.height - 1)
    recent = frame.tail(_SAMPLE)
    words = recent[:, [shape == WORDS for shape in last]]
    if any(without_digits(cells).is_duplicated()[-1] for cells in words):
        return None
    rows = np.array([frame.height - 1])
    figures = frame[:, [shape == FIGURE for shape in last]]
    has_gaps = _has_gaps(recent, np.array([recent.height - 1]))[0]
    if not (has_gaps or any(map(_ends_far_above, figures.tail(_SAMPLE)))):
        return None
    columns_adding_up = 0
    for cells in figures:
        adds_up, fits = _adding_up(cells.to_frame(), rows, _FEWEST_TERMS_WITHOUT_A_LABEL)
        if not fits[0] and _amounts(cells.tail(1), ".").item() != 0:
            return None
        columns_adding_up += adds_up[0]
    is_certain = bool((has_gaps and last[0] == NOTHING) or columns_adding_up > 1)
    return (rows.tolist(), [is_certain]) if columns_adding_up else None


def _ends_far_above(cells: pl.Series) -> bool:
    sizes = [np.nan_to_num(np.abs(amounts)) for amounts in _readings(cells)]
    # A counter ends above all its other values too, but not far above most.
    return any(size[-1] > max(size[:-1].max(), 1.5 * np.median(size)) for size in sizes)


def _has_gaps(frame: pl.DataFrame, rows: Ints) -> Bools:
    """Tell whether each row is empty in a column that all other rows fill."""
    has_gaps = np.zeros(len(rows), bool)
    for cells in frame:
        if (is_empty := empty_cells(cells.gather(rows)).to_numpy()).any():
            has_gaps |= is_empty & (empty_cells(cells).sum() == is_empty.sum())
    return has_gaps


def _adding_up(frame: pl.DataFrame, rows: Ints, fewest_terms: int) -> tuple[Ints, Bools]:
    """Return how many of each row's figures are sums, and whether all are sums or means."""
    sums = np.zeros(len(rows), np.int64)
    telling = np.zeros(len(rows), bool)
    all_fit = np.ones(len(rows), bool)
    for cells in frame:
        if not (shapes(cells.gather(rows[:_SAMPLE])) == FIGURE).any():
            continue
        matches = [_matches(amounts, rows, fewest_terms) for amounts in _readings(cells)]
        is_sum, is_telling, fits = np.any(matches, axis=0)
        sums += is_sum
        telling |= is_telling
        all_fit &= fits
    return sums, all_fit & telling


def _matches(amounts: Floats, rows: Ints, fewest_terms: int) -> tuple[Bools, Bools, Bools]:
    """Compare some rows' amounts with the others': with all, or with those since the last row.

    Return which are sums beyond chance, which are sums or means beyond chance, and which fit.
    """
    stated = amounts[rows]
    others = np.delete(amounts, rows)
    data = np.nan_to_num(amounts)
    data[rows] = 0.0
    running = np.cumsum([data, np.abs(data), data != 0], axis=1)
    fits = np.isnan(stated)
    is_sum = np.zeros(len(rows), bool)
    for total, size, terms in (running[:, -1:], np.diff(running[:, rows], prepend=0)):
        is_close = np.abs(stated - total) <= _SUM_TOLERANCE * size
        fits |= is_close
        # Beside other subtotals, that of a single row is no chance either.
        is_sum |= is_close & (terms >= (fewest_terms if len(rows) == 1 else 1))
    others = others[~np.isnan(others)]
    if not len(others):
        return is_sum, is_sum, fits
    is_mean = np.isclose(stated, others.mean(), rtol=_MEAN_TOLERANCE, atol=0)
    return is_sum, is_sum | (is_mean & ~np.isin(stated, others)), fits | is_mean


def _readings(cells: pl.Series) -> Iterator[Floats]:
    """Yield the cells as numbers, with each decimal mark that they may have."""
    has_commas = is_text(cells) and cells.cast(pl.String).str.contains(r"\d,\d|\d\.\d{3}\b").any()
    for mark in ".," if has_commas else ".":
        yield _amounts(cells, mark)


def _amounts(cells: pl.Series, mark: str) -> Floats:
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).to_numpy()
    if not is_text(cells):
        return np.full(len(cells), np.nan)
    return marks.read_with(marks.tidied(cells.cast(pl.String)), mark).to_numpy()
