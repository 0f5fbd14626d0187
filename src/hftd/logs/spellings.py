"""Levels that are spelled differently but mean the same, like `1` and `001`, or `Y` and `Yes`.

It needs only the levels' names, so a coordinator can compare sites whose files it never sees.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal

from hftd.logs.columns import MISSING_LEVEL

# By column, the name of each level that goes by another.
LevelNames = dict[str, dict[str, str]]

NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)([eE][+-]\d{1,2})?$"
# A spreadsheet stores a date as its midnight.
DATE = r"^(\d{4}-\d\d-\d\d)([ T]00:00:00(\.0+)?)?$"
# Three zeros may follow a thousands mark.
ZERO_DECIMALS = r"^(-?\d+)[.,](?:0{1,2}|0{4,})$"
EXPONENT_FORM = r"^[+-]?\d[.,]?\d*[eE][+-]\d{1,2}$"
YES_AND_NO = dict.fromkeys(["1", "y", "yes", "t", "true"], "1")
YES_AND_NO |= dict.fromkeys(["0", "n", "no", "f", "false"], "0")

_NUMBER = re.compile(NUMBER, re.ASCII)
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
_DATE = re.compile(DATE, re.ASCII)
_DIGITS_OF_A_DOUBLE = 17


def is_number(level: str) -> bool:
    return bool(_NUMBER.match(level))


def by_value(level: str) -> str:
    """A number or a date in its one shortest spelling. Any other level stays as it is."""
    if level[:1].isalpha():
        return level
    if level.isascii() and level.isdigit():
        return level.lstrip("0") or "0"
    if not is_number(level):
        return date[1] if (date := _DATE.match(level)) else level
    digits = level.replace(",", "" if _WITH_THOUSANDS.fullmatch(level) else ".")
    value = Decimal(digits)
    is_whole = value == value.to_integral_value()
    if not is_whole and len(value.as_tuple().digits) >= _DIGITS_OF_A_DOUBLE:
        # These are the last digits of a binary fraction, as in 1.000000000000000056e-01.
        value = Decimal(repr(float(value)))
    text = f"{value:zf}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def plain(level: str) -> str:
    """Return a level without what a program adds to a number.

    A code like `007` or `1.50` keeps its zeros.
    """
    if level[:1].isalpha() or level.isdigit():
        return level
    if re.match(EXPONENT_FORM, level):
        return by_value(level)
    return re.sub(ZERO_DECIMALS, r"\1", level)


def meanings(levels: Iterable[str]) -> dict[str, str]:
    """Return, for each level, a text that it shares with other spellings of the same thing."""
    folded = {level: " ".join(by_value(level).casefold().split()) for level in levels}
    if is_yes_or_no(folded.values()):
        return {level: YES_AND_NO.get(gist, gist) for level, gist in folded.items()}
    return folded


def is_yes_or_no(folded: Iterable[str]) -> bool:
    return all(level in YES_AND_NO or level == MISSING_LEVEL for level in folded)


def twins(meaning_of: dict[str, str]) -> list[list[str]]:
    """The sets of two or more levels that have one meaning."""
    if len(set(meaning_of.values())) == len(meaning_of):
        return []
    spellings: dict[str, list[str]] = {}
    for level, meaning in sorted(meaning_of.items()):
        spellings.setdefault(meaning, []).append(level)
    return [same for same in spellings.values() if len(same) > 1]


def agreed_names(meaning_of: dict[str, str]) -> dict[str, str]:
    """The name of each level that is to go by another: the shortest plain one of its twins."""
    names = {level: plain(level) for level in meaning_of}
    for spellings in twins(meaning_of):
        shortest = min((names[level] for level in spellings), key=lambda name: (len(name), name))
        names |= dict.fromkeys(spellings, shortest)
    return {level: name for level, name in names.items() if name != level}


def level_names(levels: Mapping[str, Iterable[str]], kept_apart: Collection[str]) -> LevelNames:
    """`levels` are those of all sites by column, as they are written."""
    names = {
        column: agreed_names(meanings(written))
        for column, written in levels.items()
        if column not in kept_apart
    }
    return {column: dict(sorted(renamed.items())) for column, renamed in names.items() if renamed}


def are_one_for_certain(twins: Collection[str]) -> bool:
    """Tell whether twins are one even side by side, as 250.0 and 250.00, or mM and MM, may not be.

    A program that appends to a file may write 1.0 for 1, and people type Mild, mild or MILD.
    """
    words = {" ".join(level.removesuffix(".0").split()) for level in twins}
    folded = {word.casefold() for word in words}
    if is_yes_or_no(folded) and len({word[0] for word in folded}) == 1:
        return True
    typed = (
        word in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words
    )
    is_word = len(folded) == 1 and re.search(r"[^\W\d_]{3}", min(folded))
    return len(words) == 1 or bool(is_word and all(typed))


def known_spellings(levels: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Return the one known level that each level means, if it is not known as it is written."""
    strangers = set(levels).difference(known)
    if not strangers:
        return {}
    meaning_of = meanings([*known, *strangers])
    ambiguous = {
        level for same in twins({level: meaning_of[level] for level in known}) for level in same
    }
    candidates = {meaning_of[level]: level for level in known if level not in ambiguous}
    return {
        level: candidates[meaning_of[level]]
        for level in strangers
        if meaning_of[level] in candidates
    }
