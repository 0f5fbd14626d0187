"""Which of the point and the comma marks decimals. `1.250` alone can be read in two ways."""

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import money
from hftd.logs.cells.text import faulty_cell, unstripped
from hftd.logs.sheets import Sheet, is_text

OTHER_MARK = {".": ",", ",": "."}
# D stands for the decimal mark, and G for the mark between groups of digits.
_UNGROUPED = r"(\d+(D\d*)?|D\d+)(e[+-]?\d+)?"
_IN_THREES = r"[1-9]\d{0,2}(G\d{3})+(D\d*)?"
_AS_IN_INDIA = r"[1-9]\d?(G\d\d)+G\d{3}(D\d*)?"
WRITTEN_WITH = {
    ".": f"^[+-]?({_UNGROUPED}|{_IN_THREES}|{_AS_IN_INDIA})$".replace("G", ",").replace("D", r"\."),
    ",": f"^[+-]?({_UNGROUPED}|{_IN_THREES})$".replace("G", r"\.").replace("D", ","),
}
# Spreadsheets delimit by semicolons where decimals have a comma.
_USUAL_WITH = {",": ".", ";": ","}
# The typographer's minus, and the wide characters of East Asian keyboards.
_OTHER_GLYPHS = dict(zip("−－．，０１２３４５６７８９", "--.,0123456789", strict=True))
_PLAIN = r"^-?[0-9.,]*$"
_SAMPLE = 1000
# So many numbers in their shortest form do not all have three decimals by chance.
_TOO_MANY_FOR_CHANCE = 10


class AmbiguousMarkError(InputError):
    """A column's numbers can be read with either decimal mark."""


def tidied(text: pl.Series) -> pl.Series:
    """In lower case, with a plain minus first, and without spaces or a currency."""
    if text.str.contains(_PLAIN).all():
        return text
    text = text.str.strip_chars().str.to_lowercase().str.replace_many(_OTHER_GLYPHS)
    text = money.as_plain_numbers(text)
    # Neighbouring groups share a digit, so one pass joins only every other one.
    for _ in range(2):
        text = text.str.replace_all(r"(\d)[\s'’](\d{3})\b", "${1}${2}")
    return text


def read_with(cells: pl.Series, mark: str) -> pl.Series:
    """Read tidied numbers. What is no number with this decimal mark becomes null."""
    cells = cells.set(~cells.str.contains(WRITTEN_WITH[mark]).fill_null(True), None)
    digits = cells.str.replace_all(OTHER_MARK[mark], "", literal=True)
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def are_amounts(text: pl.Series) -> pl.Series:
    """Tell whether each cell is a number, with either decimal mark."""
    return tidied(text).str.contains("|".join(WRITTEN_WITH.values())).fill_null(False)


def decimal_mark(sheet: Sheet, name: str) -> str | None:
    """Return the decimal mark of a column of text, or None if no number in it has one."""
    cells = _telling_cells(sheet, name)
    if proven := _proven_mark(cells):
        return proven
    unclear = cells.filter(cells.str.contains(WRITTEN_WITH["."]))
    if unclear.is_empty():
        return None
    return sheet.reading.decimal or _presumed_mark(sheet, name, unclear)


def _presumed_mark(sheet: Sheet, name: str, unclear: pl.Series) -> str:
    """Return the mark that the file settles, though the `unclear` cells fit either."""
    written = "," if unclear.str.contains(",").any() else "."
    proven = mark_of_file(sheet)
    signs = {proven} if proven else _signs(sheet)
    if signs == {written}:
        is_settled = not _looks_grouped(sheet, name, unclear)
    elif signs == {OTHER_MARK[written]} and (proven or sheet.earlier_marks):
        # Another column's decimal commas alone are weak grounds to read every 5.709 as 5709.
        is_settled = written == "," or "," in _signs(sheet) or _has_small_numbers(sheet, name)
    else:
        is_settled = False
    if not is_settled:
        raise _ambiguous(sheet, name, written)
    return min(signs)


def _signs(sheet: Sheet) -> set[str]:
    """The marks that the delimiter goes with, and that a model's own files had."""
    return {*sheet.earlier_marks, *_USUAL_WITH.get(sheet.delimiter or "", "")}


def mark_of_file(sheet: Sheet) -> str | None:
    """The one that the file's numbers prove, unless they prove both."""
    if sheet.proven_marks is None:
        proven = (_proven_mark(_telling_cells(sheet, name)) for name in sheet.number_columns)
        sheet.proven_marks = set(filter(None, proven)) or _borne_out_by_any_column(sheet)
    return min(sheet.proven_marks) if len(sheet.proven_marks) == 1 else None


def _borne_out_by_any_column(sheet: Sheet) -> set[str]:
    """Unused columns count only for the likelier mark, since they may hold codes like 2.1."""
    likelier = _USUAL_WITH.get(sheet.delimiter or "") or min(sheet.earlier_marks, default=".")
    samples = (column.head(_SAMPLE) for column in sheet.frame if column.dtype == pl.String)
    is_shown = any(_proven_mark(_marked(sample)) == likelier for sample in samples)
    return {likelier} if is_shown else set()


def _telling_cells(sheet: Sheet, name: str) -> pl.Series:
    """The first cells that have a mark, if they prove which it is, or else all that have one."""
    if not is_text(sheet.column(name)):
        return pl.Series(dtype=pl.String)
    text = unstripped(sheet, name)
    sample = _marked(text.head(_SAMPLE))
    return sample if _proven_mark(sample) else _marked(text)


def _marked(text: pl.Series) -> pl.Series:
    return tidied(text.filter(text.str.contains(r"[.,]")).unique())


def _proven_mark(cells: pl.Series) -> str | None:
    """The mark with which most cells are a number that they are not with the other."""
    fits = {mark: cells.str.contains(pattern) for mark, pattern in WRITTEN_WITH.items()}
    proofs = {mark: (fits[mark] & ~fits[other]).sum() for mark, other in OTHER_MARK.items()}
    return max(proofs, key=lambda mark: proofs[mark]) if any(proofs.values()) else None


def _looks_grouped(sheet: Sheet, name: str, unclear: pl.Series) -> bool:
    """A program that writes 1.250 for a fraction would write 534.000, not 534."""
    is_padded = unclear.str.ends_with("0").any() or len(unclear) >= _TOO_MANY_FOR_CHANCE
    return is_padded and _has_small_numbers(sheet, name)


def _has_small_numbers(sheet: Sheet, name: str) -> bool:
    """Whole ones, which would need no thousands mark."""
    return tidied(unstripped(sheet, name).unique()).str.contains(r"^[+-]?[1-9]\d{0,2}$").any()


def _ambiguous(sheet: Sheet, name: str, written: str) -> InputError:
    text = tidied(unstripped(sheet, name))
    unclear = text.str.contains(written, literal=True) & text.str.contains(WRITTEN_WITH[written])
    fault = (
        f"is ambiguous, since the {'comma' if written == ',' else 'point'} may mark decimals or "
        "thousands. Give --decimal ',' or --decimal '.', for the mark that decimals have."
    )
    return AmbiguousMarkError(str(faulty_cell(sheet, name, unclear, fault)))
