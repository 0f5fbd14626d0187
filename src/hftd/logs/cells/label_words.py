"""What the words of a value label say: yes or no, that an episode ended, or nothing known."""

import re

from hftd.logs.cells.missing import MARKERS

_YES = "yes|y|true|t|1|ja|oui|s[ií]|sim|tak"
_NO = "no|n|false|f|0|nein|non|não|nee|nej|nie"
_ENDED = (
    "dead|died|death|deceased|event|fail(ed|ure)|churn(ed)?|relapsed?|terminal|terminated|done|"
    "end(ed)?|finished|completed?|closed|cancell?ed|discharged"
)
_GOES_ON = (
    "alive|living|surviv(ed|or)|censored|truncated|cut off|lost to follow.up|ongoing|active|open|"
    "running|continu(es|ing|ed)|retained|none"
)
_NO_ANSWER = (
    "missing|unknown|refus(ed|al)|declined|(don.?t|do not|does not|doesn.t) know|dk|n/?a|"
    "no (answer|response|data)|not (applicable|available|known|recorded|answered|stated|asked)"
)
_NUMBER = r"-?\d+(?:\.\d+)?"


def without_code(code: str, label: str) -> str:
    """Return the label without the code that Stata's `numlabel` puts first, as in `1. Yes`."""
    return re.sub(rf"^\[?{re.escape(code)}([.:)\]]| ?=| -) +", "", label.strip())


def yes_or_no(label: str) -> bool | None:
    """Return what `Yes` says, or `No, still alive`."""
    answer = label.partition(",")[0].strip()
    return True if _is(_YES, answer) else False if _is(_NO, answer) else None


def as_flag(label: str, means_ended: bool | None) -> bool | None:
    """Return whether a label raises a flag, if it is one of the usual ones.

    `means_ended` says whether the flag is for episodes that ended, or for those that did not.
    """
    if (answer := yes_or_no(label)) is not None:
        return answer
    negation, word = re.findall(r"(?is)^(not? |non-)?(?:still )?(.*)", label)[0]
    if means_ended is not None and (_is(_ENDED, word) or _is(_GOES_ON, word)):
        has_ended = _is(_ENDED, word) != bool(negation)
        return has_ended == means_ended
    return False if negation else None


def says_missing(label: str) -> bool:
    return label in MARKERS or _is(rf"({_NO_ANSWER})(\W.*)?", label)


def number_in(label: str) -> float | None:
    """Return the number in a label like `3 months`, if it has just one."""
    numbers = re.findall(_NUMBER, label)
    return float(numbers[0]) if len(numbers) == 1 else None


def without_numbers(label: str) -> str:
    return re.sub(_NUMBER, "", label)


def _is(words: str, label: str) -> bool:
    return bool(re.fullmatch(words, label, re.IGNORECASE))
