"""Which of the point and the comma marks decimals. `1.250` alone can be read in two ways."""

import polars as pl

from hftd.errors import InputError
from hftd.logs.cells.text import faulty_cell, unstripped
from hftd.logs.sheets import Sheet

OTHER_MARK = {".": ",", ",": "."}
# Groups of three digits, or India's groups of two before the last three.
_NUMBER = r"^[+-]?((\d+(D\d*)?|D\d+)(e[+-]?\d+)?|[1-9](\d{0,2}(G\d{3})+|\d?(G\d\d)+G\d{3})(D\d*)?)$"
WRITTEN_WITH = {
    ".": _NUMBER.replace("G", ",").replace("D", r"\."),
    ",": _NUMBER.replace("G", r"\.").replace("D", ",").replace(r"|\d?(\.\d\d)+\.\d{3}", ""),
}
# Spreadsheets delimit by semicolons where decimals have a comma.
_USUAL_WITH = {",": ".", ";": ","}
_SAMPLE = 1000
# So many numbers in their shortest form do not all have three decimals by chance.
_TOO_MANY_FOR_CHANCE = 10


def tidied(text: pl.Series) -> pl.Series:
    """Stripped, in lower case, with a plain minus, and without spaces between groups of digits."""
    text = text.str.strip_chars().str.to_lowercase().str.replace_all("−", "-", literal=True)
    # Neighbouring groups share a digit, so one pass joins only every other one.
    for _ in range(2):
        text = text.str.replace_all(r"(\d)[\s'’](\d{3})\b", "${1}${2}")
    return text


def decimal_mark(sheet: Sheet, name: str) -> str | None:
    """That of a column of text, or None if no number in it has a mark."""
    cells = _telling_cells(sheet, name)
    if proven := _proven_mark(cells):
        return proven
    unclear = cells.filter(cells.str.contains(WRITTEN_WITH["."]))
    if unclear.is_empty():
        return None
    written = "," if unclear.str.contains(",").any() else "."
    return sheet.reading.decimal or mark_of_file(sheet) or _presumed_mark(sheet, name, written)


def mark_of_file(sheet: Sheet) -> str | None:
    """The one that the file's numbers prove.

    Unused columns count only if they bear the delimiter out, since they may hold codes like 2.1.
    """
    proven = {_proven_mark(_telling_cells(sheet, name)) for name in sheet.number_columns} - {None}
    if proven:
        return proven.pop() if len(proven) == 1 else None
    usual = _USUAL_WITH.get(sheet.delimiter or "")
    samples = (own.head(_SAMPLE) for own in sheet.frame if own.dtype == pl.String)
    return usual if any(_proven_mark(_marked(own)) == usual for own in samples) else None


def _telling_cells(sheet: Sheet, name: str) -> pl.Series:
    """The first cells that have a mark, if they prove which it is, or else all that have one."""
    if sheet.column(name).dtype not in (pl.String, pl.Categorical, pl.Enum):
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


def _presumed_mark(sheet: Sheet, name: str, written: str) -> str:
    """For a column in which every mark is the `written` one, with three digits after it."""
    usual = _USUAL_WITH.get(sheet.delimiter or "")
    # Without any sign, a point marks decimals.
    signs = {*sheet.earlier_marks, usual} - {None} or {"."}
    is_borne_out = signs == {written} or (len(signs) == 1 and bool(sheet.earlier_marks))
    if not is_borne_out:
        raise _ambiguous(sheet, name, written)
    if signs == {written} and _looks_grouped(tidied(unstripped(sheet, name).unique())):
        sheet.account.doubt(
            name,
            f"'{written}' is taken to mark decimals, but it always has three digits after it, and "
            f"some numbers have none. If it marks thousands, give --decimal {OTHER_MARK[written]}",
        )
    return str(signs.pop())


def _looks_grouped(cells: pl.Series) -> bool:
    """A program that writes 1.250 for a fraction would write 534.000, not 534."""
    marked = cells.filter(cells.str.contains(r"\d[.,]\d"))
    is_padded = marked.str.ends_with("0").any() or len(marked) >= _TOO_MANY_FOR_CHANCE
    return is_padded and cells.str.contains(r"^[+-]?[1-9]\d{0,2}$").any()


def _ambiguous(sheet: Sheet, name: str, written: str) -> InputError:
    text = tidied(unstripped(sheet, name))
    unclear = text.str.contains(written, literal=True) & text.str.contains(WRITTEN_WITH[written])
    fault = (
        f"is ambiguous, since the {'comma' if written == ',' else 'point'} may mark decimals or "
        "thousands. Give --decimal , or --decimal ."
    )
    return faulty_cell(sheet, name, unclear, fault)
