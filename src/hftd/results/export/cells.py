"""A table's cells as numbers and as codes of levels, read as `predict` reads them."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from hftd.logs import spellings
from hftd.logs.columns import MISSING_LEVEL, UNSEEN_LEVEL
from hftd.logs.states import missing_markers
from hftd.results.export.expressions import Sql, cast, equal, first_of, is_null, real, whole
from hftd.results.export.statement import Helpers
from hftd.results.model import Model

INFINITIES = ["inf", "-inf", "infinity", "-infinity"]
FLAGS = {"true": 1.0, "false": 0.0}
# These write a number with all its digits. From text, a column of any type can be cast.
EXACT_AS_TEXT = ("duckdb", "postgres")
NULL = exp.Null()


class Cells:
    """The columns of a model.

    Attributes:
        refusals: The conditions under which `predict` would refuse a row.
    """

    def __init__(self, helpers: Helpers, model: Model, refuses_unseen: bool) -> None:
        self.refusals: list[Sql] = []
        self._helpers = helpers
        self._model = model
        self._refuses_unseen = refuses_unseen

    def number(self, column: str, gap: float | None = None) -> Sql:
        """Return a number, which is `gap` where it is missing. Without that, it must be there."""
        text = self._text(column)
        lowered = exp.Lower(this=text)
        listed = self._model.missing_values or []
        recoded = (self._model.recode or {}).get(column, {})
        cases = [(_is_cell(text, old), _as_number(new)) for old, new in recoded.items()]
        words = [cell for cell in listed if not spellings.is_number(cell)]
        cases.append((_among(lowered, missing_markers(numeric=True)), NULL))
        cases += [(_among(text, words), NULL)] * bool(words)
        cases += [(_among(lowered, [word]), real(flag)) for word, flag in FLAGS.items()]
        is_exact = self._helpers.dialect in EXACT_AS_TEXT
        value = first_of(cases, cast(text if is_exact else self._helpers.column(column), "double"))
        for code in filter(spellings.is_number, listed):
            value = exp.Nullif(this=value, expression=_as_number(code))
        value = value if gap is None else exp.Coalesce(this=value, expressions=[real(gap)])
        number = self._helpers.named(value)
        self.refusals += [is_null(number), _among(lowered, INFINITIES)]
        return number

    def code(self, column: str, levels: list[str]) -> Sql:
        """Return the position of each row's level, or NULL if it has none."""
        codes = {level: whole(code) for code, level in enumerate(levels)}
        text = self._text(column)
        if recoded := (self._model.recode or {}).get(column):
            cases = ((_is_cell(text, old), exp.Literal.string(new)) for old, new in recoded.items())
            text = self._helpers.named(first_of(cases, text))
        listed = self._model.missing_values
        markers = missing_markers(numeric=False) if listed is None else ["", *listed]
        is_missing = _among(text, [marker for marker in markers if marker not in codes])
        if not self._model.imputes:
            self.refusals.append(is_missing)

        has_numbers = any(map(spellings.is_number, levels))
        gist = self._helpers.named(_gist(text, has_numbers))
        unseen = codes.get(UNSEEN_LEVEL, NULL)
        respelled = _by_text(
            gist, {k: codes[v] for k, v in _gists(levels, has_numbers).items()}, unseen
        )
        missing = [(is_missing, codes.get(MISSING_LEVEL, unseen))]
        code = self._helpers.named(
            cast(first_of(missing, _by_text(text, codes, respelled)), "bigint")
        )
        if self._refuses_unseen:
            self.refusals.append(is_null(code))
        return code

    def _text(self, column: str) -> Sql:
        trimmed = exp.Trim(this=cast(self._helpers.column(column), "text"))
        return self._helpers.named(exp.Coalesce(this=trimmed, expressions=[exp.Literal.string("")]))


def _gists(levels: list[str], has_numbers: bool) -> dict[str, str]:
    """Return the level that each `_gist` means, where only one does."""
    meanings = spellings.meanings(level for level in levels if level != UNSEEN_LEVEL)
    for twins in spellings.twins(meanings):
        meanings = {level: meaning for level, meaning in meanings.items() if level not in twins}
    gists = {meaning: level for level, meaning in meanings.items()}
    if spellings.is_yes_or_no(meanings.values()):
        gists |= {word: gists[flag] for word, flag in spellings.YES_AND_NO.items() if flag in gists}
    return {_without_zeros(gist) if has_numbers else gist: level for gist, level in gists.items()}


def _gist(text: Sql, has_numbers: bool) -> Sql:
    """Return the text in lower case. A number loses the zeros that its type may have added."""
    lowered = exp.Lower(this=text)
    if not has_numbers:
        return lowered
    has_point = exp.Like(this=text, expression=exp.Literal.string("%.%"))
    shortened = first_of([(has_point, _trimmed(_trimmed(lowered, "0"), "."))], lowered)
    return _trimmed(shortened, "0", "LEADING")


def _without_zeros(text: str) -> str:
    return (text.rstrip("0").rstrip(".") if "." in text else text).lstrip("0")


def _trimmed(text: Sql, characters: str, side: str = "TRAILING") -> Sql:
    return exp.Trim(this=text, expression=exp.Literal.string(characters), position=side)


def _is_cell(text: Sql, cell: str) -> Sql:
    """Tell whether the text is this cell, or the same number."""
    if not spellings.is_number(cell):
        return equal(text, exp.Literal.string(cell))
    is_filled = exp.NEQ(this=text, expression=exp.Literal.string(""))
    gist = exp.Literal.string(_without_zeros(spellings.by_value(cell)))
    return exp.And(this=is_filled, expression=equal(_gist(text, has_numbers=True), gist))


def _as_number(cell: str) -> Sql:
    return real(float(spellings.by_value(cell))) if spellings.is_number(cell) else NULL


def _among(text: Sql, cells: Iterable[str]) -> Sql:
    return exp.In(this=text, expressions=list(map(exp.Literal.string, cells)))


def _by_text(text: Sql, results: Mapping[str, Sql], otherwise: Sql) -> Sql:
    cases = ((exp.Literal.string(cell), result) for cell, result in results.items())
    return first_of(cases, otherwise, of=text)
