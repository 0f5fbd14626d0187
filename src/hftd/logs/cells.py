"""What a column's cells mean: numbers, flags or labels. A missing value becomes null."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.columns import Labels
from hftd.logs.sheets import Sheet
from hftd.types import Floats

NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."]
MEANT_AS_MISSING = ["na", "n/a", "#n/a", "nan", "null"]
UNDECIDED = "?"
WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
LETTERS = {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}
_NUMBER = r"^[+-]?((\d+|[1-9]\d{0,2}(G\d{3})+)(D\d*)?|D\d+)(e[+-]?\d+)?$"
_WRITTEN_WITH = {
    ".": _NUMBER.replace("G", ",").replace("D", r"\."),
    ",": _NUMBER.replace("G", r"\.").replace("D", ","),
}
_WITH_UNIT = r"^[+-]?[$€£¥][+-]?[\d.,]+$|^[+-]?[\d.,]+[%$€£¥]$"


def first(flags: pl.Series) -> int:
    return int(flags.arg_true()[0])


def _text(sheet: Sheet, name: str) -> pl.Series:
    column = sheet.column(name)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(f"{sheet.name}, column '{name}' holds {column.dtype}, not single values.")
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    return column.cast(pl.String).str.strip_chars()


def _tidied(text: pl.Series) -> pl.Series:
    """Lower case, no grouping spaces, a plain minus, and null for every way to say "missing"."""
    text = text.str.to_lowercase().str.replace_all("−", "-", literal=True)
    # Neighbouring groups share a digit, so one pass joins only every other one.
    for _ in range(2):
        text = text.str.replace_all(r"(\d)[\s'’](\d{3})\b", "${1}${2}")
    return text.set(text.is_in(NO_NUMBER).fill_null(False), None)


def _proof_of_marks(text: pl.Series) -> dict[str, pl.Series]:
    """The cells that are a number with one decimal mark only."""
    fits = {mark: text.str.contains(pattern) for mark, pattern in _WRITTEN_WITH.items()}
    return {".": fits["."] & ~fits[","], ",": fits[","] & ~fits["."]}


def settle_decimal_mark(sheet: Sheet, names: Iterable[str], given: str | None) -> None:
    """1,234 alone can be read two ways. Other cells, or semicolons, may tell which."""
    sheet.decimal = given
    texts = [sheet.column(name) for name in names if sheet.column(name).dtype == pl.String]
    if given is None and any(text.str.contains(",", literal=True).any() for text in texts):
        proofs = [_proof_of_marks(_tidied(text.unique().str.strip_chars())) for text in texts]
        proven = [mark for mark in ".," if any(proof[mark].any() for proof in proofs)]
        if len(proven) == 1:
            sheet.decimal = proven[0]
        else:
            sheet.decimal = "," if sheet.delimiter == ";" and not proven else UNDECIDED


def _parsed(sheet: Sheet, name: str) -> tuple[pl.Series, pl.Series]:
    """The numbers in a column, and which cells hold something else."""
    column = sheet.column(name)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64)
    else:
        text = _text(sheet, name)
        values = text.cast(pl.Float64, strict=False)
        if values.has_nulls() or sheet.decimal == ",":
            return _parsed_as_people_write(sheet, name, _tidied(text))
    infinite = values.is_infinite().fill_null(False)
    return (values.fill_nan(None) if values.is_nan().any() else values), infinite


def _parsed_as_people_write(
    sheet: Sheet, name: str, text: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """With either decimal mark, with thousands marks, or as yes and no."""
    if text.drop_nulls().is_in([*WORDS, "0", "1"]).all():
        text = text.replace({word: str(int(value)) for word, value in WORDS.items()})
    mark = _decimal_mark(sheet, name, text)
    digits = text.str.replace_all("," if mark == "." else ".", "", literal=True)
    values = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    values = values.set(~text.str.contains(_WRITTEN_WITH[mark]).fill_null(True), None)
    unreadable = values.is_null() & text.is_not_null()
    return values, unreadable | values.is_infinite().fill_null(False)


def _decimal_mark(sheet: Sheet, name: str, text: pl.Series) -> str:
    counts = {mark: proof.sum() for mark, proof in _proof_of_marks(text).items()}
    if any(counts.values()):
        return max(counts, key=lambda mark: counts[mark])
    if sheet.decimal == UNDECIDED:
        unclear = (text.str.contains(",") & text.str.contains(_WRITTEN_WITH[","])).fill_null(False)
        if unclear.any():
            at = first(unclear)
            raise InputError(
                f"{sheet.place(at, name)}: '{text[at]}' is ambiguous, since the comma may mark "
                "decimals or thousands. Give --decimal , or --decimal ."
            )
    return "," if sheet.decimal == "," else "."


def _not_a_number(
    sheet: Sheet, name: str, bad: pl.Series, remedy: str = "Correct it."
) -> InputError:
    at = first(bad)
    others = f" Nor are {bad.sum() - 1:,} more cells." if bad.sum() > 1 else ""
    cell = _text(sheet, name)[at][:60]
    return InputError(f"{sheet.place(at, name)}: '{cell}' is not a finite number.{others} {remedy}")


def numbers(sheet: Sheet, name: str) -> pl.Series:
    values, bad = _parsed(sheet, name)
    if bad.any():
        raise _not_a_number(sheet, name, bad)
    return values


def flags(sheet: Sheet, name: str) -> pl.Series:
    if sheet.column(name).dtype.is_numeric():
        values = numbers(sheet, name)
        bad = ~values.is_in([0.0, 1.0]).fill_null(True)
    else:
        text = _tidied(_text(sheet, name)).str.replace(r"[.,]0*$", "")
        spellings = WORDS | LETTERS | {"1": 1.0, "0": 0.0}
        values = text.replace_strict(spellings, default=None, return_dtype=pl.Float64)
        bad = values.is_null() & text.is_not_null()
    if bad.any():
        at = first(bad)
        raise InputError(
            f"{sheet.place(at, name)}: '{sheet.column(name)[at]}' is not a flag. "
            "Write true or false, yes or no, or 1 or 0."
        )
    return values == 1


def labels(sheet: Sheet, name: str) -> pl.Series:
    """Names of sites, episodes and levels, spelled the same whatever program wrote them."""
    if sheet.column(name).dtype.is_integer():
        return sheet.column(name).cast(pl.String)
    text = _text(sheet, name)
    if sheet.column(name).dtype.is_float():
        text = text.set(sheet.column(name).is_nan().fill_null(False), None)
    distinct = text.drop_nulls().unique()
    tidy = distinct.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0{1,2}$", "${1}")
    if sheet.decimal == ",":
        tidy = tidy.str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}")
    if tidy.str.to_lowercase().is_in(["true", "false", ""]).all():
        tidy = tidy.str.to_lowercase()
    tidy = tidy.set(tidy == "", None)
    return text if tidy.equals(distinct) else text.replace(distinct, tidy)


def keys(sheet: Sheet, name: str) -> pl.Series:
    """Labels, as whole numbers where they all are: those sort fast, and in their natural order."""
    if (column := sheet.column(name)).dtype.is_integer() and column.dtype != pl.UInt64:
        return column.cast(pl.Int64)
    text = labels(sheet, name)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(text) else text


def numbers_or_labels(sheet: Sheet, name: str) -> pl.Series:
    """A feature. It is a category if it is text, and never because of a few bad cells."""
    if sheet.column(name).dtype in (pl.Categorical, pl.Enum):
        return labels(sheet, name)
    values, bad = _parsed(sheet, name)
    if not bad.any():
        return values
    text = labels(sheet, name)
    count = len(values) - values.null_count()
    words = text.filter(bad)
    if words.str.replace_all(" ", "").str.contains(_WITH_UNIT).all():
        raise _not_a_number(sheet, name, bad, "Remove the symbols, or list it in --categorical.")
    if count and (count >= len(words) or words.n_unique() < 2):
        raise _not_a_number(sheet, name, bad, "Correct it, or list the column in --categorical.")
    spelled = text.drop_nulls().unique().str.to_lowercase()
    doubts = {
        "it mixes text and numbers": count > 0,
        "it is mostly yes and no": spelled.is_in(list(WORDS)).sum() >= 2,
        "some levels differ in letter case only": spelled.n_unique() < len(spelled),
        "'NA' counts as a level, not as missing": spelled.is_in(MEANT_AS_MISSING).any(),
    }
    sheet.warnings += [
        f"{sheet.name}: '{name}' is read as a category, but {doubt}."
        for doubt, holds in doubts.items()
        if holds
    ]
    return text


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
