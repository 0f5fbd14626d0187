"""The ways in which programs and people write that a value is missing."""

from collections.abc import Collection
from string import ascii_letters

import polars as pl

from hftd.errors import InputError
from hftd.logs.account import quoted
from hftd.logs.sheets import Sheet

WRITTEN_BY = {
    "R": ["NA", "<NA>", "NaN"],
    "pandas": ["nan", "NaT"],
    "SAS and Stata": [".", "._", *(f".{letter}" for letter in ascii_letters)],
    "SPSS and Excel": ["#NULL!", "$SYSMIS", "#N/A"],
    "SQL": ["NULL", "null", r"\N", "0000-00-00", "0000-00-00 00:00:00"],
}
MARKERS = [marker for markers in WRITTEN_BY.values() for marker in markers]
# No number is written like this, but a level may be.
BY_HAND = ["n/a", "none", "-", "?"]
# Among levels of such a shape, a marker of that shape is one of them: Namibia's NA, or `.c`.
_SHAPES_OF_LEVELS = (r"^[A-Z]{2}$", r"^\.[A-Za-z]")
AMONG_NUMBERS = [*(marker.lower() for marker in MARKERS), *BY_HAND]


def among_numbers(sheet: Sheet, name: str, text: pl.Series) -> pl.Series:
    """The stripped text, with null for each way to say "missing" where no word can be meant."""
    is_marker = text.str.to_lowercase().is_in(AMONG_NUMBERS)
    return _without(sheet, name, text, is_marker | text.is_in(listed(sheet, numbers=False)))


def among_levels(sheet: Sheet, name: str, levels: pl.Series, known: Collection[str]) -> pl.Series:
    """Tell which of a column's distinct labels mean a missing value.

    Those that a model has `known` stay levels.
    """
    if sheet.reading.missing_values is not None:
        is_marker = levels.is_in(listed(sheet, numbers=True))
    else:
        is_marker = _usual_markers(levels)
    markers = [level for level in levels.filter(is_marker) if level not in known]
    levels = _without(sheet, name, levels, levels.is_in(markers))
    if sheet.reading.missing_values is None and not known:
        _note_what_stays(sheet, name, levels.drop_nulls())
    return levels


def among_keys(sheet: Sheet, name: str, keys: pl.Series) -> pl.Series:
    """Tell which of the distinct IDs mean a missing value.

    A listed code like 999 is an ID like any other.
    """
    if sheet.reading.missing_values is not None:
        return _without(sheet, name, keys, keys.is_in(listed(sheet, numbers=False)))
    is_marker = _usual_markers(keys) | keys.is_in(["N/A", "n/a", "None", "-", "?"])
    return _without(sheet, name, keys, is_marker)


def without_codes(sheet: Sheet, name: str, values: pl.Series) -> pl.Series:
    """Numbers, with null for those that the user has listed as missing."""
    cells = pl.Series(sheet.reading.missing_values or [], dtype=pl.String)
    codes = cells.cast(pl.Float64, strict=False)
    found = [(cell, code) for cell, code in zip(cells, codes, strict=True) if code is not None]
    for cell, code in found:
        if (is_code := (values == code).fill_null(False)).any():
            sheet.account.missing_markers.setdefault(name, set()).add(cell)
            values = values.set(is_code, None)
    return values


def listed(sheet: Sheet, numbers: bool) -> list[str]:
    """What the user has listed as missing. Whole `numbers` also count as a float is written."""
    cells = sheet.reading.missing_values or []
    whole = [cell for cell in cells if cell.removeprefix("-").isdigit()]
    if numbers:
        return [*cells, *(f"{cell}{zeros}" for cell in whole for zeros in (".0", ".00"))]
    return [cell for cell in cells if cell not in whole]


def _usual_markers(levels: pl.Series) -> pl.Series:
    is_marker = levels.is_in(MARKERS)
    others = levels.filter(~is_marker & (levels != ""))
    if is_marker.any() and len(others):
        for shape in _SHAPES_OF_LEVELS:
            if others.str.contains(shape).all():
                is_marker &= ~levels.str.contains(shape)
    return is_marker


def _note_what_stays(sheet: Sheet, name: str, levels: pl.Series) -> None:
    # "None" is a common grade of pain or of damage, and uncertain only among codes.
    are_codes = levels.cast(pl.Float64, strict=False).null_count() == 1 < len(levels)
    uncertain = [*MARKERS, "N/A", "n/a", *(["None", "none", "-", "?"] if are_codes else [])]
    if found := set(levels.filter(levels.is_in(uncertain))):
        sheet.account.doubtful_levels[name] = found


def require_certain_levels(sheet: Sheet) -> None:
    """Refuse a level that may mean "missing", for a fit that would drop its episodes if it did."""
    for name, levels in sheet.account.doubtful_levels.items():
        raise InputError(
            f"{sheet.name}, column '{name}': {quoted(sorted(levels))} may be a level or mean "
            "missing. If it means missing, list it in --missing-values; if not, give "
            "--missing-values ''."
        )


def _without(sheet: Sheet, name: str, text: pl.Series, is_marker: pl.Series) -> pl.Series:
    is_marker = is_marker.fill_null(False)
    if is_marker.any():
        found = text.filter(is_marker).unique()
        sheet.account.missing_markers.setdefault(name, set()).update(found)
    is_missing = is_marker | (text == "").fill_null(False)
    return text.set(is_missing, None) if is_missing.any() else text
